package emulator

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
)

// A Finding is a rule that a client broke: a refusal if its Severity is
// [validate.Error], and otherwise a warning. In a finding about OTLP, Series is -1,
// and Field is the path of the resource, metric or data point in the export.
type Finding struct {
	validate.Finding
	// Request numbers the writes of points from 0. It is -1 for any other call, and
	// for one that could not be decoded.
	Request int
	// Time is when the request was checked, by the server's clock.
	Time    time.Time
	Project string
	// Resource describes the series' monitored resource, for people.
	Resource string
	// Client is the caller's address and user agent.
	Client string
	// OtherClient is set if the point collides with one from another connection.
	OtherClient string
}

// String returns the finding on one line.
func (f Finding) String() string {
	return fmt.Sprintf("%s: %s: %s (%s)", f.place(), f.Severity, f.Message, f.Rule)
}

// Fix says how to correct the fault. It is the rule's fix, in OTLP's terms if the
// finding is about an OTLP export.
func (f Finding) Fix() string {
	if strings.HasPrefix(f.Field, "resourceMetrics") {
		return otlp.Fix(rule.ID(f.Rule))
	}
	return f.Rule.Fix()
}

func (f *Finding) place() string {
	switch {
	case f.Request < 0:
		return "a request"
	case f.Series < 0:
		return fmt.Sprintf("request %d", f.Request)
	}
	return fmt.Sprintf("request %d, series %d", f.Request, f.Series)
}

// Findings returns the findings in order of arrival. The first 1,000 are kept, and
// the first 10 of each rule and severity; [Stats] counts them all.
func (s *Server) Findings() []Finding {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.findings)
}

// Bounds on the findings that are kept, and on each piece of text in one.
const (
	keptFindings = 1000
	keptPerRule  = 10
	keptBytes    = 2000
)

// A findingLog holds the findings that are kept, and counts them all.
type findingLog struct {
	findings []Finding
	byRule   map[ruleAndSeverity]int
}

type ruleAndSeverity struct {
	rule     validate.Rule
	severity validate.Severity
}

// addFinding counts a finding about ts, which may be nil, and keeps it if there is room.
// It must come before the request's own points are stored. It needs s.mu.
func (s *Server) addFinding(c *call, found check.Finding, ts *monitoringpb.TimeSeries) {
	if s.countFinding(found.Rule, found.Severity) {
		s.keepFinding(c, found, ts)
	}
}

// countFinding counts a finding, and reports whether there is room to keep it.
func (s *Server) countFinding(id rule.ID, severity rule.Severity) bool {
	kind := ruleAndSeverity{validate.Rule(id), validate.Severity(severity)}
	if kind.severity == validate.Error {
		s.stats.Errors++
	} else {
		s.stats.Warnings++
	}
	if s.byRule == nil {
		s.byRule = map[ruleAndSeverity]int{}
	}
	s.byRule[kind]++
	return len(s.findings) < keptFindings || s.byRule[kind] <= keptPerRule
}

func (s *Server) keepFinding(c *call, found check.Finding, ts *monitoringpb.TimeSeries) {
	f := Finding{
		Finding: validate.Finding{
			Rule: validate.Rule(found.Rule), Severity: validate.Severity(found.Severity),
			Series: found.Series, Field: clip(found.Field), Message: clip(found.Message),
		},
		Request: c.number, Time: s.clock.now(), Project: clip(c.project), Client: c.client,
	}
	if r := ts.GetResource(); r.GetType() != "" {
		f.Resource = series.Describe(&monitoringpb.TimeSeries{Metric: &metric.Metric{Type: r.GetType(), Labels: r.GetLabels()}})
	}
	if slices.Contains(collisions, found.Rule) {
		if other := s.store.LastClient(series.KeyOf(c.project, ts)); other != "" && other != c.client {
			f.OtherClient = other
			f.Message += fmt.Sprintf("; the last point came from %s, and this one from %s", other, c.client)
		}
	}
	s.findings = append(s.findings, f)
}

// collisions are the rules that two writers of one series break.
var collisions = []rule.ID{rule.PointOrder, rule.StartOrder, rule.SamplingPeriod, rule.IntervalOverlap}

func clip(text string) string {
	if len(text) > keptBytes {
		return series.Truncate(text, keptBytes) + "…"
	}
	return strings.Clone(text)
}

// addRefusal adds the finding for a request that was refused before it could be checked.
func (s *Server) addRefusal(c *call, id rule.ID, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addFinding(c, check.Finding{Rule: id, Severity: rule.Error, Series: check.WholeRequest, Message: message}, nil)
}
