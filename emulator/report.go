package emulator

import (
	"cmp"
	"io"
	"net/http"
	"slices"

	"github.com/tsgate/tsgate/emulator/internal/report"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// How much the report lists.
const (
	reportedExamples = 3
	reportedMetrics  = 200
)

// WriteReport writes the run so far as one self-contained HTML page: points over
// time, findings by rule with examples and fixes, counters' totals, and series per metric.
func (s *Server) WriteReport(w io.Writer) error { return report.Page.Write(w, s.report()) }

func (s *Server) serveReport(w http.ResponseWriter, _ *http.Request) {
	report.Page.Serve(w, s.report())
}

func (s *Server) report() *report.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.currentStats()
	r := &report.Report{
		Time: s.clock.now(), Lenient: s.cfg.Validate.Lenient,
		Tally:    report.Tally{Accepted: stats.Accepted, Refused: stats.Refused, Faulted: stats.Faulted},
		Requests: stats.Requests, Series: stats.Series, Evicted: stats.Evicted, Erased: stats.Erased,
		Lost: stats.Lost, Losses: s.lost.byMetric(),
		Timeline: s.timeline.Clone(),
		Errors:   s.brokenRules(validate.Error), Warnings: s.brokenRules(validate.Warning),
	}
	r.Losses = r.Losses[:min(len(r.Losses), reportedMetrics)]
	r.Totals = map[string]string{}
	for metricType, total := range s.store.Totals() {
		r.Totals[metricType] = formatTotal(total)
	}
	for _, m := range s.store.Metrics() {
		r.Metrics = append(r.Metrics, report.Metric{Project: m.Project, Type: m.Type, Series: m.Series, Points: m.Points})
	}
	slices.SortStableFunc(r.Metrics, func(a, b report.Metric) int { return cmp.Compare(b.Series, a.Series) })
	if len(r.Metrics) > reportedMetrics {
		r.Metrics, r.MoreMetrics = r.Metrics[:reportedMetrics], len(r.Metrics)-reportedMetrics
	}
	return r
}

// brokenRules returns the rules with findings of a severity, the most broken first.
func (l *findingLog) brokenRules(severity validate.Severity) []report.Rule {
	var all []report.Rule
	for kind, count := range l.byRule {
		if kind.severity != severity {
			continue
		}
		broken := report.Rule{Rule: rule.ID(kind.rule).Rule(), Count: count}
		for _, f := range l.findings {
			if f.Rule == kind.rule && f.Severity == severity && len(broken.Examples) < reportedExamples {
				if broken.Examples == nil {
					broken.Fix = f.Fix()
				}
				broken.Examples = append(broken.Examples, report.Example{Place: f.place(), Resource: f.Resource, Message: f.Message, Client: f.Client})
			}
		}
		all = append(all, broken)
	}
	slices.SortFunc(all, func(a, b report.Rule) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID)) })
	return all
}
