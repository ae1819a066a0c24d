package check

import (
	"slices"

	"github.com/tsgate/tsgate/internal/rule"
)

// Family is what the series of one metric with the same label keys have in common.
//
// The invariant: the Family of a sample from [Scanner.Sample] never changes. So what was
// found of one of its points can be looked up by its address for the next.
type Family struct {
	Metric string
	// Labels are the label keys, sorted.
	Labels []string
	Domain rule.Domain
}

// maxFamilies is above the number of metrics that one process usually has.
const maxFamilies = 4096

// families holds the metric types that gave no finding, each with its latest Family. A
// process writes the same ones again and again, so they are kept between requests.
type families struct {
	checker *Checker
	service bool
	byType  map[string]*Family
	// current is the entry of the type last found or added, or nil.
	current *Family
	// labels is the last copy of any label keys. Neighbouring metrics often have the same.
	labels []string
}

// keepFor forgets the types unless they passed under the same rules.
func (f *families) keepFor(c *Checker, service bool) {
	if f.checker != c || f.service != service {
		clear(f.byType)
		f.checker, f.service = c, service
	}
}

// find returns a type's domain, and whether the type has passed before.
func (f *families) find(metricType string) (domain rule.Domain, passed bool) {
	if f.current = f.byType[metricType]; f.current != nil {
		return f.current.Domain, true
	}
	return rule.DomainOf(metricType), false
}

// add notes that the type last given to find has passed.
func (f *families) add(metricType string, domain rule.Domain) {
	if f.byType == nil {
		f.byType = map[string]*Family{}
	}
	if len(f.byType) < maxFamilies {
		f.current = &Family{Metric: metricType, Domain: domain}
		f.byType[metricType] = f.current
	}
}

// share returns a Family that equals scanned and never changes. scanned must be of the
// type last given to find.
func (f *families) share(scanned *Family) *Family {
	if f.current != nil && slices.Equal(f.current.Labels, scanned.Labels) {
		return f.current
	}
	if !slices.Equal(f.labels, scanned.Labels) {
		f.labels = slices.Clone(scanned.Labels)
	}
	shared := &Family{scanned.Metric, f.labels, scanned.Domain}
	if f.current != nil {
		f.byType[shared.Metric], f.current = shared, shared
	}
	return shared
}
