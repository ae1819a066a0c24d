package pipeline

import (
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// advice names the setting of `tsgate serve` that would have saved a point that a rule refused. It
// returns "" if there is none. It tries a flag before it names it.
func (w *work) advice(why *check.Finding, point *traffic.Point) string {
	entry, ts, target := why.Rule.Rule(), point.Series, point.Target(false, w.rulesNow)
	if entry.Lenient != "" && passes(w.cfg.Checker.AsLenient(), target, ts) {
		return "the relay takes such a point without --strict"
	}
	if entry.Repair != "" && !w.cfg.Repairs[why.Rule] || why.Rule == rule.ResourceLabelMissing {
		if ids := w.repairsThatSave(why.Rule, target, ts); len(ids) > 0 {
			return "adding " + strings.Join(ids, ",") + " to --repair would save the point"
		}
	}
	switch why.Rule {
	case rule.PrometheusDelta:
		if !w.cfg.Repairs[rule.MetricKindUnsupported] {
			return "adding " + string(rule.MetricKindUnsupported) + " to --repair would save the point"
		}
	case rule.MetricDomainUnsupported, rule.MetricDomainReserved, rule.MetricTypeFormat, rule.MetricTypeLength:
		if !point.Service {
			return "a rename transform in --config can give the metric a type under custom.googleapis.com/"
		}
	case rule.ResourceLocation:
		if len(point.Producer.Attributes) > 0 && strings.Contains(why.Message, ` "" `) {
			if ts.GetResource().GetType() == "gce_instance" {
				return "--resource cloud.availability_zone=ZONE would give it one"
			}
			return "--resource cloud.region=REGION would give it one"
		}
	}
	return ""
}

// repairsThatSave returns the repairs that a series needs and that are off, if they make it pass.
func (w *work) repairsThatSave(broken rule.ID, target check.Target, ts *monitoringpb.TimeSeries) (ids []string) {
	if broken == rule.MetricKindUnsupported && ts.GetMetricKind() == metric.MetricDescriptor_DELTA {
		return []string{string(broken)}
	}
	var scanner check.Scanner
	scanner.Reset(w.cfg.Checker, target)
	repaired, changes := allRepairs.Series(&scanner, ts)
	for _, change := range changes {
		if id := string(change.Rule); !w.cfg.Repairs[change.Rule] && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if !passes(w.cfg.Checker, target, repaired) {
		return nil
	}
	return ids
}

var allRepairs = repair.All()

// passes reports whether a series with one point breaks no rule that needs no history.
func passes(c *check.Checker, target check.Target, ts *monitoringpb.TimeSeries) bool {
	var scanner check.Scanner
	scanner.Reset(c, target)
	scanner.MuteWarnings()
	return scanner.Series(0, ts) && scanner.Point(0)
}
