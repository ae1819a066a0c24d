package emulator

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/emulator/internal/report"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
)

// A Finding is a rule that a client broke: a refusal if its Severity is
// [validate.Error], and otherwise a warning.
type Finding struct {
	validate.Finding
	// Request numbers the writes of points from 0. It is -1 for any other call, and
	// for one that could not be decoded.
	Request int
	// Time is when the request was judged, by the server's clock.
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

func (f *Finding) place() string {
	switch {
	case f.Request < 0:
		return "a request"
	case f.Series < 0:
		return fmt.Sprintf("request %d", f.Request)
	}
	return fmt.Sprintf("request %d, series %d", f.Request, f.Series)
}

// Stats count what the server has seen since its start or the last Reset.
type Stats struct {
	// Requests counts the writes of points that have arrived.
	Requests int `json:"requests"`
	// Points is Accepted + Refused + Faulted.
	Points int `json:"points"`
	// Accepted points were stored, even if a fault then told the client otherwise.
	Accepted int `json:"accepted"`
	// Refused points broke a rule, or were in a request that was refused whole.
	Refused int `json:"refused"`
	// Faulted points were not stored because of an injected fault.
	Faulted int `json:"faulted"`

	// Stored points can be read back. Accepted is Stored + Resent + Erased + Evicted.
	Stored int `json:"stored"`
	// Resent points repeated their series' last, and are stored once.
	Resent int `json:"resent"`
	// Erased points were overlapped by a reset, or their descriptor was deleted.
	Erased int `json:"erased"`
	// Evicted points were dropped, oldest first, to stay within the retention.
	Evicted int `json:"evicted"`
	// Series counts the series that have stored points.
	Series int `json:"series"`

	// Errors and Warnings count all findings, kept or not.
	Errors   int `json:"errors"`
	Warnings int `json:"warnings"`
	// FaultsApplied counts the times that a fault met a call.
	FaultsApplied int `json:"faultsApplied"`
}

// Stats returns the server's counts.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.currentStats()
}

// currentStats needs s.mu.
func (s *Server) currentStats() Stats {
	stats, held := s.stats, s.store.Counts()
	stats.Points = stats.Accepted + stats.Refused + stats.Faulted
	stats.Stored, stats.Series = held.Points, held.Series
	stats.Resent, stats.Erased, stats.Evicted = held.Resent, held.Erased, held.Evicted
	return stats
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

// A ledger is the account of a run. Its methods need s.mu.
type ledger struct {
	stats    Stats
	findings []Finding
	byRule   map[ruleAndSeverity]int
	timeline report.Timeline
	// began is the server's running time at the first request.
	began time.Duration
}

type ruleAndSeverity struct {
	rule     validate.Rule
	severity validate.Severity
}

func (s *Server) tally(points report.Tally) {
	s.stats.Accepted += points.Accepted
	s.stats.Refused += points.Refused
	s.stats.Faulted += points.Faulted
	s.timeline.Add(max(0, s.clock.elapsed()-s.began), points)
}

// note counts a finding about ts, which may be nil, and keeps it if there is room.
// It must come before the request's own points are stored.
func (s *Server) note(c *call, found check.Finding, ts *monitoringpb.TimeSeries) {
	kind := ruleAndSeverity{validate.Rule(found.Rule), validate.Severity(found.Severity)}
	if kind.severity == validate.Error {
		s.stats.Errors++
	} else {
		s.stats.Warnings++
	}
	if s.byRule == nil {
		s.byRule = map[ruleAndSeverity]int{}
	}
	if s.byRule[kind]++; len(s.findings) >= keptFindings && s.byRule[kind] > keptPerRule {
		return
	}

	f := Finding{
		Finding: validate.Finding{
			Rule: kind.rule, Severity: kind.severity, Series: found.Series, Field: clip(found.Field), Message: clip(found.Message),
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

// turnAway notes a request that was refused before it could be judged.
func (s *Server) turnAway(c *call, id rule.ID, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(c, check.Finding{Rule: id, Severity: rule.Error, Series: check.WholeRequest, Message: message}, nil)
}
