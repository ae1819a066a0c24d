package lint

import (
	"cmp"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// maxPending bounds the findings held back for sorting. Those about a request as
// a whole are found last but are listed first, so a request's findings wait for its end.
const maxPending = 10_000

// A linter checks chunks in the order that they were read.
type linter struct {
	Config
	out     Reporter
	summary report.Summary
	ends    span

	history  *check.History     // of the current file
	mapper   *otlp.Mapper       // of the current file, once it has an export
	pipeline *pipeline.Pipeline // of the same file
	target   check.Target       // of the current request or export
	request  *check.Request
	export   export
	page     page
	sending  sending
	// lastRequest is the number of the file's latest request.
	lastRequest int
	// malformed is set if the current request has a syntax fault outside its series.
	malformed bool
	pending   []report.Finding
}

func newLinter(cfg Config, out Reporter) *linter {
	cfg.OTLP.Checker, cfg.OTLP.ProjectOptional = cfg.Checker, cfg.OTLP.Mapping.Delivers()
	return &linter{Config: cfg, out: out, ends: newSpan(cfg.Checker)}
}

func (l *linter) take(in input) error {
	if in.chunk == nil {
		return l.endFile(in)
	}
	for i := range in.chunk.Faults {
		l.addFault(in, check.WholeRequest, &in.chunk.Faults[i])
	}
	switch {
	case in.chunk.Export != nil:
		if err := l.checkExport(in); err != nil {
			return err
		}
	case in.chunk.Page != nil:
		l.checkPage(in)
	case in.chunk.IsRequest && l.Sender != nil:
		l.sendSeries(in)
	case in.chunk.IsRequest:
		l.check(in)
	}
	if in.chunk.IsRequest && !in.chunk.Last && len(l.pending) < maxPending {
		return nil
	}
	return l.flush()
}

func (l *linter) check(in input) {
	chunk := in.chunk
	if chunk.First {
		l.begin(chunk)
		l.request, l.malformed = l.history.Begin(l.target), false
		l.summary.Requests++
	}
	l.malformed = l.malformed || slices.ContainsFunc(chunk.Faults, func(f payload.Fault) bool { return f.Rule == rule.PayloadSyntax })
	l.summary.Series += len(chunk.Series)
	for i := range chunk.Series {
		s := &chunk.Series[i]
		if s.Fault != nil {
			l.request.Skip()
			l.addFault(in, s.Index, s.Fault)
			continue
		}
		l.noteAge(s.Value)
		l.addFindings(in, l.request.Add(s.Value))
	}
	if chunk.Last {
		// The series of a malformed request may be there, under a misspelled name.
		l.addFindings(in, slices.DeleteFunc(l.request.End(), func(f check.Finding) bool {
			return l.malformed && f.Rule == rule.RequestEmpty
		}))
		l.request.Release()
		l.request = nil
	}
}

// noteAge gathers the times for the hint about --now. A recording is checked as of
// its arrival, and needs no hint.
func (l *linter) noteAge(ts *monitoringpb.TimeSeries) {
	if l.target.Received.IsZero() {
		l.ends.add(ts)
	}
}

// begin sets the target and the history for a request or an export.
func (l *linter) begin(chunk *payload.Chunk) {
	name := cmp.Or(chunk.Name, l.Name)
	target, mode := check.Target{Name: name, Unnamed: name == "", Service: chunk.Service || l.Service}, check.Replay
	var origin record.Origin
	if chunk.Origin != nil {
		origin = *chunk.Origin
		target.Name, target.Unnamed = chunk.Name, false // as it was sent, even if empty
		if !l.FixedNow {
			target.Received, mode = origin.Received, check.Live
		}
	}
	if l.history == nil || origin.Reset {
		l.history, l.mapper, l.sending.pipeline = l.Checker.NewHistory(mode), nil, nil
	}
	l.replay(origin.Descriptors)
	l.target, l.lastRequest = target, chunk.Request
	if l.Sender != nil {
		l.sending.copies = traffic.Copies{}
	}
}

// replay repeats descriptor calls. The emulator took them, so there is nothing to report.
func (l *linter) replay(changes []record.Change) {
	for _, c := range changes {
		if c.Deleted {
			l.history.Delete(c.Project, c.Type)
		}
		if md := c.Declared(); md != nil {
			l.history.Assume(c.Project, md)
		}
	}
}

// checkDescriptors reports the descriptors that the service would refuse to create. Their
// file counts as a checked one if it has findings, or if alone says that there is no other.
func (l *linter) checkDescriptors(alone bool) error {
	file := l.Descriptors
	if file == nil {
		return nil
	}
	for i, md := range file.Descriptors {
		for _, f := range l.Checker.ListedDescriptor(md) {
			if l.count(&f) {
				l.pending = append(l.pending, report.Finding{
					File: file.Name, Line: file.Positions[i].Line, Column: file.Positions[i].Column, Kind: report.Descriptor,
					Request: i, Series: check.WholeRequest, Rule: f.Rule, Severity: f.Severity, Field: f.Field, Message: f.Message,
				})
			}
		}
	}
	if len(l.pending) == 0 && !alone {
		return nil
	}
	return l.endFile(input{file: file.Name})
}

func (l *linter) endFile(in input) error {
	if in.err != nil {
		l.summary.Unread++
	} else {
		l.summary.Files++
	}
	l.drain(in.file)
	l.history, l.mapper, l.request = nil, nil, nil
	if err := l.flush(); err != nil {
		return err
	}
	return l.out.EndFile(in.file, in.err)
}

func (l *linter) addFault(in input, series int, fault *payload.Fault) {
	f := check.Finding{Rule: fault.Rule, Severity: rule.Error, Series: series, Field: fault.Field, Message: fault.Message}
	if f.Rule.Rule().Advisory {
		f.Severity = rule.Warning
	}
	if !l.Checker.Disabled(f.Rule) && l.count(&f) {
		l.hold(in, &f, fault.Position).Fix = fault.Fix
	}
}

func (l *linter) addFindings(in input, findings []check.Finding) {
	for i := range findings {
		// Locating reads the series again, so only findings that are shown are located.
		if f := &findings[i]; l.count(f) {
			l.hold(in, f, in.chunk.Locate(f.Series, f.Field))
		}
	}
}

// count tallies a finding, and reports whether it is to be shown.
func (l *linter) count(f *check.Finding) bool {
	i := slices.IndexFunc(l.summary.Tallies, func(t report.Tally) bool { return t.Rule == f.Rule && t.Severity == f.Severity })
	if i < 0 {
		i = len(l.summary.Tallies)
		l.summary.Tallies = append(l.summary.Tallies, report.Tally{Rule: f.Rule, Severity: f.Severity})
	}
	tally := &l.summary.Tallies[i]
	tally.Found++
	if l.Examples > 0 && tally.Found > l.Examples {
		tally.Folded++
		return false
	}
	return true
}

// hold adds a finding to those that are pending, and returns it.
func (l *linter) hold(in input, f *check.Finding, at payload.Position) *report.Finding {
	found := report.Finding{
		File: in.file, Line: at.Line, Column: at.Column, Kind: kindOf(in), Request: in.chunk.Request, Series: f.Series,
		Rule: f.Rule, Severity: f.Severity, Field: f.Field, Message: f.Message,
	}
	if l.Excerpts {
		line, caret := in.chunk.Excerpt(at)
		found.Before, found.After = line[:caret], line[caret:]
	}
	l.pending = append(l.pending, found)
	return &l.pending[len(l.pending)-1]
}

func (l *linter) flush() error {
	if len(l.pending) == 0 {
		return nil
	}
	slices.SortStableFunc(l.pending, func(a, b report.Finding) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Series, b.Series))
	})
	err := l.out.Write(l.pending)
	l.pending = l.pending[:0]
	return err
}

func (l *linter) summarize() *report.Summary {
	if slices.ContainsFunc(l.summary.Tallies, func(t report.Tally) bool { return t.Rule == rule.PointPast }) {
		l.summary.Hint = l.ends.hint()
	}
	return &l.summary
}
