// Package validate checks requests to Cloud Monitoring's timeSeries.create against
// the service's limits, before they are sent. It does no I/O and starts no goroutine.
//
// A [Validator] runs the rules that need one request alone. A [History] adds those
// that need earlier requests: order, spacing, learned descriptors and quotas. Both
// take any input without panicking, never change it, and allocate nothing for a
// valid request of series that they have seen before.
//
// Each rule has an id, such as "label-key-format". `tsgate rules` lists them.
package validate

import (
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

// Validator checks requests. Make one with [New]. It is safe for concurrent use.
type Validator struct{ handle }

type handle = check.Handle

// New returns a Validator, or says what is wrong with cfg.
func New(cfg Config) (*Validator, error) {
	disable := make([]rule.ID, len(cfg.Disable))
	for i, id := range cfg.Disable {
		disable[i] = rule.ID(id)
	}
	checker, err := check.New(check.Config{
		Now:             cfg.Now,
		Lenient:         cfg.Lenient,
		Service:         cfg.Service,
		Disable:         disable,
		Descriptors:     cfg.Descriptors,
		UnlistedMetrics: cfg.UnlistedMetrics,
		Limits:          rule.Limits(cfg.Limits),
		HistorySize:     cfg.HistorySize,
	})
	if err != nil {
		return nil, fmt.Errorf("validate: %w", err)
	}
	return &Validator{checker.Handle()}, nil
}

// Request returns what is wrong with req taken alone, or nil. Findings about the
// request itself come first, then those of each series in turn, in a stable order.
func (v *Validator) Request(req *monitoringpb.CreateTimeSeriesRequest) []Finding {
	return export(check.Of(v).Request(req))
}

// NewHistory returns an empty History that uses the validator's configuration.
func (v *Validator) NewHistory() *History {
	return &History{check.Of(v).NewHistory(check.Live)}
}

// History checks a sequence of requests. It remembers each metric's descriptor, and
// each series' last point for 24 hours, up to [Config.HistorySize] series. It is safe
// for concurrent use.
type History struct{ history *check.History }

// Apply returns all that [Validator.Request] would, and what is wrong with req after
// the requests applied before it. It then remembers the points that the service would
// store. A refused point leaves no trace, nor does any of a request refused whole.
func (h *History) Apply(req *monitoringpb.CreateTimeSeriesRequest) []Finding {
	return export(h.history.Apply(req))
}

func export(found []check.Finding) []Finding {
	if len(found) == 0 {
		return nil
	}
	findings := make([]Finding, len(found))
	for i, f := range found {
		findings[i] = Finding{Rule: Rule(f.Rule), Severity: Severity(f.Severity), Series: f.Series, Field: f.Field, Message: f.Message}
	}
	return findings
}
