package pipeline

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// This file takes what the service says of a metric, which outranks what its points have shown.

const (
	// Someone may replace a descriptor at any time. It is asked for again after trustMinutes, or
	// after doubtMinutes if the service did not give it or the metric's points disagree with it.
	trustMinutes, doubtMinutes = 60, 10
	// maxAsked bounds the descriptors that one batch asks for.
	maxAsked = 256
)

// askAfter puts a metric among those to ask about next, unless it was in the last minutes.
func (t *metricTable) askAfter(minutes int64, row *metricRow) {
	if age := t.now - row.asked; (age >= minutes || age < 0) && len(t.doubted) < maxAsked {
		t.doubted, row.asked = append(t.doubted, row.name), t.now
		t.save(row)
	}
}

// Unconfirmed returns the metrics whose descriptors the caller should now get, for [Pipeline.Declare].
// If urgent is set, it should wait for them before it pushes the batch.
//
// The service takes a point in the wrong unit with no complaint, and a point with no kind does not
// say whether it adds up. Only the descriptor shows either.
func (p *Pipeline) Unconfirmed(b *traffic.Batch) (names []descriptor.Name, urgent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, converts := &p.metrics, p.cfg.Repairs[rule.UnitMismatch]
	t.begin(time.Now())
	var unit string
	var convertible bool
	for i := range b.Points {
		point := &b.Points[i]
		if ts := point.Series; ts.GetUnit() != unit {
			unit, convertible = ts.GetUnit(), converts && repair.IsConvertible(ts.GetUnit())
		}
		if !convertible && !needsKind(point) || p.cfg.Allow != nil && p.cfg.Allow(point.Project) != nil {
			continue
		}
		switch row := t.row(point.Project, point.Series.GetMetric().GetType()); {
		case row == nil:
		case row.confirmed:
			t.askAfter(trustMinutes, row)
		default:
			urgent = urgent || row.asked == 0
			t.askAfter(doubtMinutes, row)
		}
	}
	names, t.doubted = t.doubted, nil
	return names, urgent
}

// Declare takes a descriptor that the service has, or is about to be given. It is committed at once.
func (p *Pipeline) Declare(project string, md *metric.MetricDescriptor) {
	p.mu.Lock()
	p.begin(time.Time{}, nil)
	row := p.metrics.row(project, md.GetType())
	if row == nil || p.closed {
		p.mu.Unlock()
		return
	}
	shape := descriptor.ShapeOf(md)
	// Keys that are new may be on points that wait to be sent. Older ones went with a deleted descriptor.
	all, limits := slices.Compact(slices.Sorted(slices.Values(slices.Concat(shape.Labels, row.Labels)))), p.cfg.Checker.Limits()
	if p.metrics.now-row.grew < doubtMinutes && len(all) <= limits.LabelsIn(rule.DomainOf(md.GetType())) {
		shape.Labels = all
	}
	row.Shape, row.fits, row.typedIn, row.asked, row.confirmed = shape, nil, 0, p.metrics.now, true
	if unit := cmp.Or(md.GetUnit(), row.unit); unit != row.unit && len(unit) <= maxUnit {
		row.unit, row.scaled, row.warned = unit, false, false
	}
	p.metrics.save(row)
	wait := p.commit()
	p.mu.Unlock()
	wait()
}

// Repaired implements [commit.Owner]. What it changes is committed with the next work.
func (p *Pipeline) Repaired(project string, s *check.Sample, change repair.Change) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.countRepair(change.Rule, change.Message); change.Rule != rule.ValueTypeMismatch {
		return
	}
	if row := p.metrics.row(project, s.Metric); row != nil && row.ValueType != s.ValueType {
		row.ValueType = s.ValueType
		p.metrics.save(row)
	}
}

// learnFromRefusal needs p.mu.
func (p *Pipeline) learnFromRefusal(u *commit.Undelivered) {
	if u.Rule != rule.ValueTypeMismatch && u.Rule != rule.MetricKindMismatch && u.Rule != rule.LabelCount || u.Sample.Family == nil {
		return
	}
	row := p.metrics.row(u.Project, u.Sample.Metric)
	switch {
	case row == nil:
		return
	case u.Rule == rule.ValueTypeMismatch:
		row.ValueType = cmp.Or(reply.WantedValueType(u.Message), row.ValueType)
	case u.Rule == rule.MetricKindMismatch:
		row.Kind = cmp.Or(reply.WantedKind(u.Message), row.Kind)
	default:
		// The metric has labels from other writers.
		row.grew = 0
		p.metrics.askAfter(1, row)
	}
	p.metrics.save(row)
}
