// Package filter reads and applies Cloud Monitoring's filter language.
package filter

import (
	"slices"
	"strings"
)

// Subject is what a filter is asked about: a series or a descriptor.
type Subject struct {
	Project, MetricType, ResourceType string
	MetricLabels, ResourceLabels      map[string]string
}

// Selector is the part of a subject that a comparison reads.
type Selector string

// The selectors that are supported.
const (
	Project        Selector = "project"
	MetricType     Selector = "metric.type"
	MetricLabels   Selector = "metric.labels"
	ResourceType   Selector = "resource.type"
	ResourceLabels Selector = "resource.labels"
)

// UnsupportedError is a part of the language that the service has and this
// package lacks. Any other error from Parse means that the filter is malformed.
type UnsupportedError struct{ What string }

func (e *UnsupportedError) Error() string { return e.What + " is not supported" }

// Filter is a parsed filter.
type Filter struct {
	root        node
	selectors   []Selector
	metricTypes []string
}

// Match reports whether the filter selects s. A label that s lacks is empty.
func (f *Filter) Match(s *Subject) bool { return f.root(s, true) == yes }

// MayMatch reports whether the filter could select a series of the metric,
// whatever its resource and labels.
func (f *Filter) MayMatch(project, metricType string) bool {
	return f.root(&Subject{Project: project, MetricType: metricType}, false) != no
}

// Selectors returns the selectors that the filter uses, each once.
func (f *Filter) Selectors() []Selector { return slices.Clone(f.selectors) }

// MetricTypes returns the whole metric types that the filter names. It leaves out prefixes and patterns.
func (f *Filter) MetricTypes() []string { return slices.Clone(f.metricTypes) }

// A truth is three-valued, so that a filter can be tried on a metric type alone.
// In this order, AND is min and OR is max.
type truth int

const (
	no truth = iota
	maybe
	yes
)

// A node tests a subject. Unless whole is set, only its project and metric type are known.
type node func(s *Subject, whole bool) truth

func allOf(nodes []node) node {
	return func(s *Subject, whole bool) truth {
		v := yes
		for i := 0; i < len(nodes) && v != no; i++ {
			v = min(v, nodes[i](s, whole))
		}
		return v
	}
}

func anyOf(nodes []node) node {
	return func(s *Subject, whole bool) truth {
		v := no
		for i := 0; i < len(nodes) && v != yes; i++ {
			v = max(v, nodes[i](s, whole))
		}
		return v
	}
}

func not(n node) node {
	return func(s *Subject, whole bool) truth { return yes - n(s, whole) }
}

// A field is a selector and, for a label, its key.
type field struct {
	selector Selector
	key      string
}

func (f field) isLabels() bool { return strings.HasSuffix(string(f.selector), ".labels") }

func (f field) read(s *Subject) (value string, present bool) {
	switch f.selector {
	case Project:
		return s.Project, true
	case MetricType:
		return s.MetricType, true
	case ResourceType:
		return s.ResourceType, true
	case MetricLabels:
		value, present = s.MetricLabels[f.key]
	case ResourceLabels:
		value, present = s.ResourceLabels[f.key]
	}
	return value, present
}

func (f field) satisfies(test func(value string, present bool) bool) node {
	return func(s *Subject, whole bool) truth {
		switch {
		case !whole && f.selector != Project && f.selector != MetricType:
			return maybe
		case test(f.read(s)):
			return yes
		}
		return no
	}
}
