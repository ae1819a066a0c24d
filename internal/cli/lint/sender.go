package lint

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A Sender says what stands between the files and the service. Their points then go through the
// pipeline, and what leaves it is checked. A point that would be lost gives an error, and one that
// would be repaired gives a warning.
type Sender struct {
	Repairs    repair.Rules
	Transforms *transform.Set
	// Relay makes an error name the flag of `tsgate serve` that would save the point.
	Relay bool
}

// sending is the state of the current file's sender.
type sending struct {
	pipeline *pipeline.Pipeline
	// copies is that of the current request.
	copies traffic.Copies
}

// send takes a batch through the pipeline. Each finding's Series is the index of a point of the
// batch, or check.WholeRequest if the point came earlier.
func (l *linter) send(b *traffic.Batch) (findings []check.Finding) {
	if l.sending.pipeline == nil {
		s := l.Sender
		l.sending.pipeline = pipeline.New(pipeline.Config{Checker: l.Checker, Repairs: s.Repairs, Transforms: s.Transforms, Advise: s.Relay})
	}
	b.Received, b.Copies, b.Unmapped = l.target.Received, l.sending.copies, nil
	for i := range b.Points {
		b.Points[i].Service = l.target.Service
		l.noteAge(b.Points[i].Series)
	}
	findings = l.checkOutputs(b, l.sending.pipeline.Run(b))
	for i := range b.Points {
		p := &b.Points[i]
		var own []check.Finding
		if p.Finding != nil {
			own = append(own, *p.Finding)
		} else if p.Warning != nil {
			own = append(own, *p.Warning)
		}
		for _, change := range p.Repairs {
			if p.Finding == nil && change.Rule != rule.SamplingPeriod {
				own = append(own, check.Finding{Rule: change.Rule, Severity: rule.Warning, Message: series.Describe(p.Series) + ": repaired: " + change.Message})
			}
		}
		for _, f := range own {
			f.Series = i
			findings = append(findings, f)
		}
	}
	return findings
}

// checkOutputs checks each point as a request of its own, because the writer makes legal requests.
// It refuses the batch's points that fail, and returns the other findings.
func (l *linter) checkOutputs(b *traffic.Batch, outputs []traffic.Output) (findings []check.Finding) {
	type pointID struct {
		key series.Key
		end int64
	}
	taken := map[pointID]bool{}
	for _, out := range outputs {
		req := l.history.Begin(out.Target(false, l.target.Received))
		found := slices.Clone(req.Add(out.Series))
		sample := *req.Sample()
		req.End()
		req.Release()
		id, first := pointID{sample.Key, sample.End}, check.FirstError(found)
		if first == nil {
			taken[id] = true
		} else if first.Rule == rule.PointOrder && taken[id] {
			first.Rule, first.Message = rule.SeriesDuplicate, series.Describe(out.Series)+": the series has two points at this time, and only one is kept"
		}
		for _, f := range found {
			switch f.Series = out.Index; {
			case f.Rule == rule.SamplingPeriod && l.Sender.Repairs[f.Rule]:
				// The writer thins these, which is no loss.
			case (f.Rule == rule.PointOrder || f.Rule == rule.SeriesDuplicate) && l.history.Repeats(&sample):
				// The writer drops a copy of the series' last point.
			case f.Severity == rule.Error && out.Index >= 0 && b.Points[out.Index].Finding == nil:
				b.Points[out.Index].Refuse(&f)
			default:
				findings = append(findings, f)
			}
		}
	}
	for _, lost := range b.Unmapped {
		f := *lost.Finding
		f.Series = check.WholeRequest
		findings = append(findings, f)
	}
	return findings
}

// drain checks the points that the pipeline still holds at the end of a file. They have no position.
func (l *linter) drain(file string) {
	if l.sending.pipeline == nil {
		return
	}
	var rest traffic.Batch
	for _, f := range l.checkOutputs(&rest, l.sending.pipeline.Drain(&rest)) {
		if l.count(&f) {
			l.pending = append(l.pending, report.Finding{File: file, Request: l.lastRequest, Series: check.WholeRequest, Rule: f.Rule, Severity: f.Severity, Message: f.Message})
		}
	}
	l.sending.pipeline = nil
}

// sendSeries takes a chunk of TimeSeries.
func (l *linter) sendSeries(in input) {
	chunk := in.chunk
	if chunk.First {
		l.begin(chunk)
		l.summary.Requests++
		req := l.history.Begin(l.target)
		// Of the rules on a whole request, a sender keeps those on its name and on its being empty.
		found := slices.DeleteFunc(req.End(), func(f check.Finding) bool {
			return f.Rule == rule.RequestEmpty && (!chunk.Last || len(chunk.Series)+len(chunk.Faults) > 0)
		})
		l.addFindings(in, found)
		req.Release()
	}
	l.summary.Series += len(chunk.Series)
	project, isNamed := series.Project(l.target.Name)
	var b traffic.Batch
	for i := range chunk.Series {
		if s := &chunk.Series[i]; s.Fault != nil {
			l.addFault(in, s.Index, s.Fault)
		} else if isNamed || l.target.Unnamed {
			b.AppendSeries(traffic.Destination{Project: project}, s.Index, s.Value)
		}
	}
	findings := l.send(&b)
	for i := range findings {
		if f := &findings[i]; f.Series != check.WholeRequest {
			at := b.Points[f.Series].Position
			f.Series, f.Field = at.Series, strings.Replace(f.Field, "points[0]", "points["+strconv.Itoa(at.Point)+"]", 1)
		}
	}
	l.addFindings(in, findings)
}

// sendExport takes a mapped chunk of OTLP. A fault of a resource or a metric gives one finding.
func (l *linter) sendExport(result *otlp.Result) []otlp.Finding {
	type fault struct {
		rule     rule.ID
		severity rule.Severity
		at       otlp.Location
	}
	findings, seen := slices.Clone(result.Findings), map[fault]bool{}
	for _, found := range l.send(&result.Batch) {
		f := result.Restate(found)
		if key := (fault{f.Rule, f.Severity, f.At}); !seen[key] {
			findings, seen[key] = append(findings, f), true
		}
	}
	result.Settle()
	return findings
}

// sendSamples takes a mapped chunk of a Prometheus page.
func (l *linter) sendSamples(in input, b *traffic.Batch) {
	type fault struct {
		rule   rule.ID
		sample int
	}
	// An untyped sample gives two points, with the same faults.
	seen := map[fault]bool{}
	for _, f := range l.send(b) {
		if f.Series == check.WholeRequest {
			l.addFindings(in, []check.Finding{f})
			continue
		}
		p := &b.Points[f.Series]
		if f.Series = p.Position.Series; !seen[fault{f.Rule, f.Series}] {
			seen[fault{f.Rule, f.Series}] = true
			l.addSampleFinding(in, prometheus.Restate(p, &f))
		}
	}
}
