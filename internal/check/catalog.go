package check

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/rule"
)

const (
	// maxDescriptors bounds a history across projects. It is several projects' quota.
	maxDescriptors = 250_000
	// maxDeclaredBytes bounds their text, on which the service states no limit.
	maxDeclaredBytes = 256 << 20
	// maxGatheredLabels bounds a descriptor when label-count is disabled.
	maxGatheredLabels = 2000
	// learnedFor is how long a client trusts what its writes taught it, since
	// someone may delete the descriptor to change it.
	learnedFor = 10 * time.Minute
)

type metricName struct{ project, metricType string }

// catalog is a history's descriptors.
type catalog struct {
	// descriptors holds nil for a configured descriptor that was deleted.
	descriptors map[metricName]*descriptor
	projects    map[string]usage
	generation  uint32
	// declaredBytes adds up the descriptors' sizes.
	declaredBytes int
}

// usage is what a project has used of its descriptor quotas.
type usage struct {
	custom, other int
	// created counts the descriptors made in the minute that began at since.
	since   int64
	created int
}

func newCatalog() catalog {
	return catalog{descriptors: map[metricName]*descriptor{}, projects: map[string]usage{}}
}

func (u *usage) of(domain rule.Domain) *int {
	if domain == rule.Custom {
		return &u.custom
	}
	return &u.other
}

func (u *usage) advance(now int64) {
	if between(u.since, now).Abs() >= time.Minute {
		u.since, u.created = now, 0
	}
}

func (h *History) usageOf(project string) usage {
	u, found := h.projects[project]
	if !found {
		for name := range h.checker.declared {
			if domain := rule.DomainOf(name); domain.UserDefined() {
				*u.of(domain)++
			}
		}
	}
	return u
}

// descriptor returns what is known of a metric, or nil.
func (h *History) descriptor(project, metricType string, now int64) *descriptor {
	d, found := h.descriptors[metricName{project, metricType}]
	if !found || h.mode == Confirmed && now-d.learned > learnedFor.Microseconds() {
		return h.checker.declared[metricType]
	}
	return d
}

// exists also counts a descriptor whose details are no longer trusted.
func (h *History) exists(name metricName) bool {
	d, found := h.descriptors[name]
	return d != nil || !found && h.checker.declared[name.metricType] != nil
}

func (h *History) creationTime(s *Sample, now int64) int64 {
	if h.mode == Replay {
		return s.End
	}
	return now
}

// checkCreation checks the quotas on making the sample's descriptor.
func (h *History) checkCreation(r *reporter, project string, s *Sample, now int64) {
	if !s.Domain.UserDefined() || h.exists(metricName{project, s.Metric}) {
		return
	}
	u := h.usageOf(project)
	u.advance(h.creationTime(s, now))
	before := r.errors
	if used, limit := *u.of(s.Domain), r.limits.DescriptorsIn(s.Domain); used >= limit {
		host, _, _ := strings.Cut(s.Metric, "/")
		r.refuse(rule.DescriptorQuota, "metric.type",
			fmt.Sprintf("the metric would be descriptor number %d against the project's quota for %s metrics; the limit is %d", used+1, s.Domain, limit),
			fmt.Sprintf("Your metric descriptor quota has been exhausted: Limit for %s/ is %d.", host, limit))
	}
	if limit := r.limits.DescriptorsPerMinute; u.created >= limit && r.errors == before && (h.mode == Live || h.mode == Replay) {
		r.refuse(rule.DescriptorRate, "metric.type",
			fmt.Sprintf("the metric would be new descriptor number %d in one minute; the limit is %d", u.created+1, limit),
			"Request throttled. You have hit the per-project limit on metric definition or label definition changes per minute.")
	}
}

// learn creates or extends the descriptor of a point that was written.
func (h *History) learn(project string, s *Sample, d *descriptor, now int64) *descriptor {
	kind := s.Kind
	if kind == unsetKind && s.Start == s.End {
		kind = metric.MetricDescriptor_GAUGE
	}
	next := descriptor{kind: kind, valueType: s.ValueType, learned: now}
	if d == nil {
		next.labels = union(nil, s.Labels[:min(len(s.Labels), maxGatheredLabels)])
		return h.replace(metricName{project, s.Metric}, next, h.creationTime(s, now))
	}
	added := d.lacks(s.Labels)
	grows := len(added) > 0 && len(d.labels)+len(added) <= maxGatheredLabels
	settles := d.kind == unsetKind && s.Kind != unsetKind
	if !grows && !settles {
		return d
	}
	next = *d
	next.learned = now
	if grows {
		next.labels = union(d.labels, added)
	}
	if settles {
		next.kind = s.Kind
	}
	return h.replace(metricName{project, s.Metric}, next, now)
}

// replace stores a descriptor, and charges the project if the metric is new. It
// returns what the history now holds for the metric.
func (h *History) replace(name metricName, d descriptor, now int64) *descriptor {
	old, found := h.descriptors[name]
	if !found && len(h.descriptors) >= maxDescriptors {
		return h.checker.declared[name.metricType]
	}
	name = metricName{strings.Clone(name.project), strings.Clone(name.metricType)}
	if h.open {
		oldUsage, known := h.projects[name.project]
		h.undo = append(h.undo, func() {
			restore(h.descriptors, name, old, found)
			restore(h.projects, name.project, oldUsage, known)
		})
	}
	if !h.exists(name) {
		h.generation++
		d.generation = h.generation
		if domain := rule.DomainOf(name.metricType); domain.UserDefined() {
			u := h.usageOf(name.project)
			u.advance(now)
			u.created++
			*u.of(domain)++
			h.projects[name.project] = u
		}
	}
	stored := d
	h.descriptors[name] = &stored
	return &stored
}

func restore[K comparable, V any](m map[K]V, key K, old V, existed bool) {
	if existed {
		m[key] = old
	} else {
		delete(m, key)
	}
}
