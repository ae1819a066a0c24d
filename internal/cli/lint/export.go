package lint

import (
	"slices"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/rule"
)

// An export is what the linter knows of the current OTLP export, which may span chunks.
type export struct {
	points int
	// earlier holds the findings on resources, scopes and metrics of the chunk before.
	// One of those may go on in this chunk, and its fault is still one finding.
	earlier map[containerFinding]bool
}

type containerFinding struct {
	rule     rule.ID
	severity rule.Severity
	field    string
}

func (l *linter) checkExport(in input) (err error) {
	chunk := in.chunk
	if chunk.First {
		l.begin(chunk)
		l.export = export{}
		l.summary.Exports++
	}
	if l.mapper == nil {
		if l.mapper, err = otlp.New(l.OTLP); err != nil {
			return err
		}
		l.pipeline = pipeline.New(pipeline.Config{Checker: l.Checker, Plain: true})
	}
	for _, s := range chunk.Series {
		l.addFault(in, s.Index, s.Fault)
		l.summary.DataPoints.Add(otlp.Counts{Points: s.Points, Refused: s.Points})
	}

	result := l.mapper.Map(chunk.Export.Resources)
	defer result.Release()
	if l.export.points += chunk.Export.Points; l.isTooLarge() {
		// The last chunk may be small enough for the mapper, but is refused with the others.
		result.RefuseAll()
	}
	var findings []otlp.Finding
	if l.Sender != nil {
		findings = l.sendExport(result)
	} else {
		findings = l.checkMapped(result)
	}
	l.summary.DataPoints.Add(result.Counts)
	if !chunk.First || !chunk.Last {
		findings = l.acrossChunks(chunk, findings)
	}
	for _, f := range findings {
		found := check.Finding{Rule: f.Rule, Severity: f.Severity, Message: f.Message}
		if f.Rule == rule.ProjectMissing {
			found.Message += "; if the file is for `tsgate serve`, check it with --as serve"
		}
		if l.count(&found) {
			site := chunk.SiteOf(payload.Location(f.At))
			found.Series, found.Field = site.Point, site.Field
			l.hold(in, &found, site.Position).Fix = otlp.Fix(f.Rule)
		}
	}
	return nil
}

// checkMapped checks the series as Google's endpoint or exporter would write them.
func (l *linter) checkMapped(result *otlp.Result) []otlp.Finding {
	result.Batch.Received = l.target.Received
	for i := range result.Batch.Points {
		result.Batch.Points[i].Service = l.target.Service
		l.noteAge(result.Batch.Points[i].Series)
	}
	return result.Check(l.pipeline.Run(&result.Batch), l.history, l.target, nil)
}

// isTooLarge reports whether the Telemetry API refuses the current export for its size.
func (l *linter) isTooLarge() bool {
	return !l.OTLP.Mapping.Delivers() && l.export.points > l.Checker.Limits().SeriesPerRequest && !l.Checker.Disabled(rule.RequestSize)
}

// acrossChunks corrects the findings on one chunk of a large export, which the mapper
// took for a whole export.
func (l *linter) acrossChunks(chunk *payload.Chunk, findings []otlp.Finding) []otlp.Finding {
	earlier := l.export.earlier
	l.export.earlier = map[containerFinding]bool{}
	findings = slices.DeleteFunc(findings, func(f otlp.Finding) bool {
		if f.Rule == rule.RequestSize || f.At.Point != otlp.None {
			return f.Rule == rule.RequestSize
		}
		key := containerFinding{f.Rule, f.Severity, chunk.SiteOf(payload.Location(f.At)).Field}
		l.export.earlier[key] = true
		return earlier[key]
	})
	if !chunk.Last || !l.isTooLarge() {
		return findings
	}
	return append(findings, otlp.Finding{
		Rule: rule.RequestSize, Severity: rule.Error, Message: otlp.TooManyPoints(l.export.points, l.Checker.Limits().SeriesPerRequest),
		At: otlp.Location{Resource: otlp.None, Scope: otlp.None, Metric: otlp.None, Point: otlp.None, Attribute: otlp.None},
	})
}
