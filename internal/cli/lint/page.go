package lint

import (
	"maps"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/report"
	pages "github.com/tsgate/tsgate/internal/payload/prometheus"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A page is what the linter knows of the current Prometheus page, which may span chunks.
type page struct {
	mapper *pages.Mapper
	// ends holds the time of each series' last sample.
	ends map[series.Key]int64
}

// standIns are for the labels that a page leaves to whoever scrapes it. The location has the
// key that every other one wins over.
var standIns = map[string]string{"cloud.region": "us-central1", "job": "job", "instance": "instance"}

func (l *linter) checkPage(in input) {
	chunk := in.chunk
	if chunk.First {
		l.begin(chunk)
		cfg := prometheus.Config{Project: l.OTLP.Project, Resource: maps.Clone(standIns), Limits: l.Checker.Limits()}
		maps.Copy(cfg.Resource, l.OTLP.Resource)
		l.page = page{mapper: pages.NewMapper(cfg, l.Checker.Now()), ends: map[series.Key]int64{}}
		l.summary.Pages++
	}
	l.summary.Samples += len(chunk.Series) + len(chunk.Page.Samples)
	for _, s := range chunk.Series {
		l.addFault(in, s.Index, s.Fault)
	}
	batch := l.page.mapper.Map(chunk.Page)
	for _, lost := range batch.Unmapped {
		if !l.Checker.Disabled(lost.Finding.Rule) {
			l.addSampleFinding(in, *lost.Finding)
		}
	}
	if l.Sender != nil {
		l.sendSamples(in, batch)
		return
	}
	reported := prometheus.NoPosition
	for i := range batch.Points {
		// An untyped sample gives two points, with the same faults.
		if p := &batch.Points[i]; p.Position.Series != reported {
			for _, f := range l.checkSample(p) {
				f.Series, reported = p.Position.Series, p.Position.Series
				l.addSampleFinding(in, prometheus.Restate(p, &f))
			}
		}
	}
}

// checkSample checks a point as a request of its own, because a page has none of a request's limits.
func (l *linter) checkSample(p *traffic.Point) (findings []check.Finding) {
	l.noteAge(p.Series)
	req := l.history.Begin(traffic.Destination{Project: p.Project, Service: l.Service}.Target(false, time.Time{}))
	defer req.Release()
	defer req.End()
	findings = append(findings, req.Add(p.Series)...)
	sample, first := req.Sample(), check.FirstError(findings)
	if end, seen := l.page.ends[sample.Key]; seen && end == sample.End && (first == nil || first.Rule == rule.PointOrder) {
		if l.Checker.Disabled(rule.SeriesDuplicate) {
			return nil
		}
		return []check.Finding{{Rule: rule.SeriesDuplicate, Severity: rule.Error, Message: "the page has this sample twice"}}
	}
	if first == nil {
		l.page.ends[sample.Key] = sample.End
	}
	return findings
}

func (l *linter) addSampleFinding(in input, f check.Finding) {
	if !l.count(&f) {
		return
	}
	found := l.hold(in, &f, in.chunk.LocateSample(f.Series, f.Field))
	found.Fix = prometheus.Fix(f.Rule)
	switch _, label, isLabel := f.Label(); {
	case isLabel:
		found.Field = "labels[" + series.Quote(label) + "]"
	case strings.Contains(f.Field, "interval"):
		found.Field = "timestamp"
	case strings.HasPrefix(f.Field, "points"):
		found.Field = "value"
	default:
		found.Field = map[string]string{"metric.type": "name", "metric.labels": "labels"}[f.Field]
	}
}

func kindOf(in input) report.Kind {
	switch {
	case in.chunk.Export != nil:
		return report.OTLP
	case in.chunk.Page != nil:
		return report.Page
	}
	return report.TimeSeries
}
