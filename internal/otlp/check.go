package otlp

import (
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Check applies the rules for TimeSeries to what a pipeline made of the batch, and returns
// their findings together with r.Findings, in the order of the export. A fault of a resource
// or a metric gives one finding. Check counts each data point's outcome, so it is called once,
// in place of Settle.
//
// Of target, it reads Received and Service. It calls stored, unless that is nil, for each
// series that passes and enters the history. The history is locked during the call.
func (r *Result) Check(outputs []traffic.Output, h *check.History, target check.Target, stored func(project string, ts *monitoringpb.TimeSeries, s *check.Sample)) []Finding {
	c := checker{
		Result: r, history: h, stored: stored, findings: slices.Clone(r.Findings),
		reported: map[fault]int{}, ends: map[series.Key]int64{}, lastRefused: wholeExport,
	}
	sent := make([]*monitoringpb.TimeSeries, len(r.Origins))
	for _, out := range outputs {
		if out.Index >= 0 {
			sent[out.Index] = out.Series
		}
	}
	target.Telemetry = r.mapper.cfg.Mapping == Telemetry
	// Info series come last, so that a fault that they share with data points is known.
	for _, infos := range []bool{false, true} {
		for i, origin := range r.Origins {
			if (origin.Point == None) == infos {
				c.checkPoint(target, i, sent[i])
			}
		}
	}
	r.Settle()
	slices.SortStableFunc(c.findings, func(a, b Finding) int { return a.At.compare(b.At) })
	return c.findings
}

type checker struct {
	*Result
	history  *check.History
	stored   func(project string, ts *monitoringpb.TimeSeries, s *check.Sample)
	findings []Finding
	// reported holds the index of each fault's finding.
	reported map[fault]int
	// broken holds the rules that each resource's data points have broken.
	broken map[fault]bool
	// ends holds the end time of each series that the export has stored.
	ends map[series.Key]int64
	// lastRefused is the last data point that was counted as refused.
	lastRefused Location
}

type fault struct {
	rule     rule.ID
	severity rule.Severity
	at       Location
}

// checkPoint checks a series as a request of its own, because an export has none of a
// request's limits: it may hold any number of series, and several points of one.
func (c *checker) checkPoint(target check.Target, index int, ts *monitoringpb.TimeSeries) {
	p := &c.Batch.Points[index]
	switch {
	case p.Finding != nil && p.Finding.Field == "":
		// This is the pipeline's own reason, which no rule here would give.
		f := *p.Finding
		f.Series = index
		c.add(c.Restate(f), c.Origins[index])
		return
	case p.Finding != nil:
		// The pipeline stopped at the first fault, and knew no descriptor.
		ts, p.Outcome, p.Finding = p.Series, traffic.Taken, nil
	case ts == nil:
		return
	}
	if target.Name, target.Unnamed = "projects/"+p.Project, p.Project == ""; target.Unnamed {
		target.Name = ""
	}
	req := c.history.Begin(target)
	findings := req.Add(ts)
	sample := req.Sample()
	if f := check.FirstError(findings); f == nil {
		c.ends[sample.Key] = sample.End
		if c.stored != nil {
			c.stored(p.Project, ts, sample)
		}
	} else if end, found := c.ends[sample.Key]; found && end == sample.End && f.Rule == rule.PointOrder {
		f.Rule, f.Reply.Code, f.Reply.Text = rule.SeriesDuplicate, rule.SeriesDuplicate.Rule().Code, duplicateMessage
		f.Message = duplicateMessage
	}
	if f := check.FirstError(findings); f != nil {
		p.Refuse(new(*f))
	}
	req.End()
	req.Release()
	for _, f := range findings {
		f.Series = index
		c.add(c.Restate(f), c.Origins[index])
	}
}

const duplicateMessage = "an earlier data point of the export gives the same series at the same time"

func (c *checker) add(f Finding, origin Location) {
	inResource := fault{rule: f.Rule, at: origin.resource()}
	switch {
	case origin.Point != None:
		if c.broken == nil {
			c.broken = map[fault]bool{}
		}
		c.broken[inResource] = true
	case c.broken[inResource]:
		return
	case f.Rule == rule.PointOrder || f.Rule == rule.SamplingPeriod:
		// Each piece of a split export brings an info series. Splitting is the fix for a
		// large export, and costs no data point.
		f.Severity, f.Reply = rule.Warning, check.Reply{}
	}

	if origin == c.lastRefused {
		f.Points = 0
	} else if f.Points > 0 {
		c.lastRefused = origin
	}
	key := fault{f.Rule, f.Severity, f.At}
	if i, found := c.reported[key]; found {
		c.findings[i].Points += f.Points
		return
	}
	c.reported[key] = len(c.findings)
	c.findings = append(c.findings, f)
}
