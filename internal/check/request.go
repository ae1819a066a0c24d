package check

import (
	"fmt"
	"slices"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Request checks one request as the service would, a series at a time, so that a
// request of any size can be streamed through it.
type Request struct {
	scanner Scanner
	// ofRequest holds the findings about the request itself.
	ofRequest []Finding
	size      int
	refused   bool
	// seen finds duplicates. seenWithoutEmpty does so for series without their empty labels.
	seen, seenWithoutEmpty series.Index
}

var requests = sync.Pool{New: func() any { return new(Request) }}

func (c *Checker) begin(target Target, history *History) *Request {
	r := requests.Get().(*Request)
	r.reset(c, target, history)
	return r
}

func (r *Request) reset(c *Checker, target Target, history *History) {
	r.seen.Reset()
	r.seenWithoutEmpty.Reset()
	r.scanner.Reset(c, target)
	r.scanner.history, r.size, r.ofRequest = history, 0, r.scanner.Take()
	r.refused = len(r.ofRequest) > 0
}

// All checks a whole request and ends it. Findings about the request itself come first.
func (r *Request) All(req *monitoringpb.CreateTimeSeriesRequest) []Finding {
	var findings []Finding
	for _, ts := range req.GetTimeSeries() {
		findings = append(findings, r.Add(ts)...)
	}
	findings = slices.Insert(findings, 0, r.End()...)
	r.Release()
	return findings
}

// Release lets another request reuse the buffers of one that has ended.
func (r *Request) Release() {
	r.scanner.Release()
	requests.Put(r)
}

// Add checks the next series. If it passes, it enters the history.
func (r *Request) Add(ts *monitoringpb.TimeSeries) []Finding {
	s := &r.scanner
	before := s.errors
	s.Series(r.size, ts)
	r.size++
	if ts.GetMetric() != nil {
		for i := range ts.Points {
			s.Point(i)
		}
		if n := len(ts.Points); n > 1 {
			s.refuse(rule.SeriesPoints, "points", fmt.Sprintf("the series has %d points; a request may hold 1", n), invalid("points", onePointEach))
		}
		r.checkAgainstHistory(r.checkDuplicate(), before)
	}
	if s.errors > before {
		r.refused = r.refused || slices.ContainsFunc(s.findings, func(f Finding) bool { return f.Reply.Scope == rule.WholeRequest })
	}
	return s.Take()
}

// checkAgainstHistory checks the series against its descriptor and its earlier points.
func (r *Request) checkAgainstHistory(first bool, errorsBefore int) {
	s := &r.scanner
	h, d := s.history, s.descriptor
	if s.errors > errorsBefore {
		if d != nil {
			s.narrowToSeries(d)
		}
		// To check these against the descriptor would report the same fault twice.
		if s.found(rule.SeriesIncomplete, rule.InvalidUTF8, rule.MetricKindUnsupported, rule.PrometheusDelta, rule.ValueTypeUnsupported,
			rule.ValueTypeMismatch, rule.StringLength, rule.LabelCount, rule.LabelKeyFormat, rule.LabelKeyLength) {
			return
		}
	}
	s.checkAgainstDescriptor(&s.sample, d, s.unlistedMetrics || h != nil && h.settings.UnlistedMetrics)
	if h == nil || !first || s.errors > errorsBefore {
		return
	}
	sample := &s.sample
	if s.completeSample(); !h.settings.OneClient {
		sample.CountAgainstResource(&s.identity)
	}
	if h.checkAgainstEarlierWrites(&s.reporter, s.project, sample, d); s.errors == errorsBefore {
		h.remember(sample, h.learn(s.project, sample, d), passed)
	}
}

// narrowToSeries corrects the replies for a metric that has a descriptor. Some faults refuse
// the whole request only because they stop a descriptor from being created. Here they
// refuse just the series.
func (s *Scanner) narrowToSeries(d *descriptor.Descriptor) {
	for i := range s.findings {
		switch f := &s.findings[i]; {
		case f.Rule == rule.LabelKeyLength:
			f.Reply.Scope = rule.OneSeries
		case f.Rule == rule.MetricKindUnsupported && f.Severity == rule.Error && d.Kind != s.ts.MetricKind:
			f.Reply.Scope, f.Reply.Text = rule.OneSeries, mismatchReply("metric kind", d.Kind, s.ts.MetricKind)
		case f.Rule == rule.ValueTypeUnsupported && d.ValueType != s.sample.ValueType:
			f.Reply.Scope, f.Reply.Text = rule.OneSeries, mismatchReply("value type", d.ValueType, s.sample.ValueType)
		}
	}
}

// checkDuplicate reports whether the series is the first with its identity.
func (r *Request) checkDuplicate() bool {
	s := &r.scanner
	key := s.sample.Key
	if earlier := r.seen.Add(key, s.index); earlier != s.index {
		s.refuse(rule.SeriesDuplicate, "metric", fmt.Sprintf("the series has the same metric, resource and labels as series %d", earlier), DuplicateReply)
		return false
	}

	withoutEmpty, hasEmpty := s.identity.KeyWithoutEmptyLabels()
	if !hasEmpty {
		withoutEmpty = key
	}
	earlier, found := r.seenWithoutEmpty.Find(withoutEmpty)
	if hasEmpty && !found {
		earlier, found = r.seen.Find(withoutEmpty)
		r.seenWithoutEmpty.Add(withoutEmpty, s.index)
	}
	if found {
		s.warn(rule.SeriesDuplicate, "metric.labels",
			fmt.Sprintf("the series differs from series %d only in labels that are empty in one and absent in the other, so the service may take them for one", earlier))
	}
	return true
}

// Skip counts a series that is not to be checked or stored.
func (r *Request) Skip() { r.size++ }

// Sample returns the point last added, which must have passed. It and its Family are
// valid until the next Add.
func (r *Request) Sample() *Sample { return &r.scanner.sample }

// Refused reports whether the service would refuse the request as a whole. It is
// final after End.
func (r *Request) Refused() bool { return r.refused }

// End returns the findings about the request itself, and releases the history. If
// the request is refused as a whole, none of its points stays there.
func (r *Request) End() []Finding { return r.end(false) }

// Undo is End for a request that is to leave no trace, refused or not.
func (r *Request) Undo() []Finding { return r.end(true) }

func (r *Request) end(undo bool) []Finding {
	s := &r.scanner
	s.index, s.subject, s.findings = WholeRequest, nil, r.ofRequest
	switch limit := s.limits.SeriesPerRequest; {
	case r.size == 0:
		s.refuse(rule.RequestEmpty, "time_series", "the request has no series; it needs at least 1", "Request was missing field timeSeries.")
	case r.size > limit:
		s.refuse(rule.RequestSize, "time_series", fmt.Sprintf("the request has %d series; the limit is %d", r.size, limit),
			invalid("timeSeries", fmt.Sprintf("A maximum of %d TimeSeries can be written in a single request.", limit)))
	}
	r.refused = r.refused || len(s.findings) > 0
	if s.history != nil {
		s.history.end(undo || r.refused)
	}
	return s.Take()
}
