// Package transform is the step of the pipeline that applies the configuration's transforms.
//
// A transform decides which series a point belongs to, or leaves the point out. It does no
// arithmetic: the totals table merges the streams that end up in one series. The table knows
// a stream by its key from before any change, so a reload neither loses nor repeats a count.
package transform

import (
	"regexp"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A Set is the entries of one configuration. It belongs to one pipeline, and is not safe for
// concurrent use. A nil Set has no entries.
type Set struct {
	entries []*entry
	// plans remembers which entries match each metric type.
	plans map[string][]step
	edit  editor
}

// Env is what the transforms need of the pipeline.
type Env struct {
	// Store has the series that each max_series has let in.
	Store *state.Store
	Now   time.Time
	// RelayID replaces a required resource label that is removed. It is empty in a command
	// that reads files.
	RelayID string
	// Warn logs a message, and may be nil. A Set gives each message once.
	Warn func(message string)
}

// An entry is one item of the list of transforms.
type entry struct {
	line int
	// pattern is the text of metric.
	pattern    string
	metric     *regexp.Regexp
	conditions []condition

	drop bool
	// removes is set by without and by. With by, labels are those to keep.
	removes, keeps bool
	labels         []labelName
	merge          traffic.Merge
	rename         string
	promote        []labelName
	interval       time.Duration
	maxSeries      int

	// matched is set by the first point that the entry matches, and found[i] by the first
	// that has labels[i].
	matched bool
	found   []bool
	// warning says why the entry has left a metric unmerged.
	warning string
}

// A condition is a regular expression for one label. A missing label is empty.
type condition struct {
	label labelName
	value *regexp.Regexp
}

// A step is an entry whose metric matches one metric type.
type step struct {
	*entry
	index int
	// renamed is the type that the entry's rename gives.
	renamed string
	// scope names the set of series that the entry's max_series counts.
	scope uint64
}

// Len returns the number of entries.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return len(s.entries)
}

// Apply transforms each point that has no outcome yet. It also forgets the series of a cap
// that have long been silent, which a nil Set does too.
func (s *Set) Apply(batch *traffic.Batch, env Env) {
	caps{env.Store.Table(state.Caps)}.expire(env.Now)
	if s.Len() == 0 {
		return
	}
	// Neighbouring points nearly always have the same type.
	var metricType string
	var plan []step
	for i := range batch.Points {
		p := &batch.Points[i]
		next := p.Series.GetMetric().GetType()
		if p.Outcome != traffic.Undecided || next == "" {
			continue
		}
		if next != metricType {
			metricType, plan = next, s.plan(next)
		}
		if len(plan) > 0 {
			s.apply(p, plan, &env)
		}
	}
	s.edit.begin(nil)
}

func (s *Set) apply(p *traffic.Point, plan []step, env *Env) {
	edit := &s.edit
	edit.begin(p)
	for len(plan) > 0 {
		step := &plan[0]
		if plan = plan[1:]; !step.matches(p) {
			continue
		}
		if step.matched = true; step.drop {
			p.Outcome = traffic.Filtered
			return
		}
		if step.merge != traffic.NoMerge && canMerge(p, step.merge) {
			p.Shaping.Merge = step.merge
		}
		if step.removes {
			edit.removeLabels(step.entry, plan, env)
		}
		for _, attribute := range step.promote {
			edit.promote(attribute)
		}
		if step.rename != "" {
			edit.rename(step.renamed)
			for plan = s.plan(step.renamed); len(plan) > 0 && plan[0].index <= step.index; {
				plan = plan[1:]
			}
		}
		p.Shaping.Interval = max(p.Shaping.Interval, step.interval.Microseconds())
		if step.maxSeries > 0 && !edit.limit(step, env) {
			p.Outcome = traffic.Filtered
			return
		}
	}
}

func (e *entry) matches(p *traffic.Point) bool {
	for _, c := range e.conditions {
		labels := p.Series.GetMetric().GetLabels()
		key, found := c.label.find(labels)
		if !found {
			labels = p.Series.GetResource().GetLabels()
			key, _ = c.label.find(labels)
		}
		if !c.value.MatchString(labels[key]) {
			return false
		}
	}
	return true
}

const (
	// maxPlans is above the number of metrics that a project may have.
	maxPlans = 40_000
	// maxPlannedType is above the length of any type that the service takes.
	maxPlannedType = 1024
)

// plan returns the entries that match a metric type, in order.
func (s *Set) plan(metricType string) []step {
	plan, known := s.plans[metricType]
	if known {
		return plan
	}
	for i, e := range s.entries {
		groups := e.metric.FindStringSubmatchIndex(metricType)
		if groups == nil {
			continue
		}
		next := step{entry: e, index: i, renamed: string(e.metric.ExpandString(nil, e.rename, metricType, groups))}
		if e.maxSeries > 0 {
			next.scope = scopeOf(metricType, e, plan)
		}
		plan = append(plan, next)
	}
	if len(metricType) <= maxPlannedType {
		if s.plans == nil || len(s.plans) == maxPlans {
			s.plans = map[string][]step{}
		}
		// The type may be a slice of a much larger buffer.
		s.plans[strings.Clone(metricType)] = plan
	}
	return plan
}

// Warnings returns the messages that have been given to Env.Warn, in the order of the file.
func (s *Set) Warnings() (warnings []string) {
	for i := range s.Len() {
		if warning := s.entries[i].warning; warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// Unused is an entry, or a part of one, that has had no effect so far.
type Unused struct {
	Line int
	// Metric is the entry's regular expression.
	Metric string
	// Label is empty if the entry matched nothing. Otherwise it is a key in without or by that
	// no matching series had.
	Label string
}

// Unused returns what has had no effect, in the order of the file.
func (s *Set) Unused() (unused []Unused) {
	if s == nil {
		return nil
	}
	for _, e := range s.entries {
		if !e.matched {
			unused = append(unused, Unused{Line: e.line, Metric: e.pattern})
			continue
		}
		for i, label := range e.labels {
			if !e.found[i] {
				unused = append(unused, Unused{Line: e.line, Metric: e.pattern, Label: label.written})
			}
		}
	}
	return unused
}
