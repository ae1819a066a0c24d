package check

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/internal/rule"
)

// Family is what the series of one metric with the same label keys have in common.
//
// The invariant: the Family of a sample from [Scanner.Sample] never changes, so a history
// can cache results by its address. Its strings are copies, because the caller's may be
// slices of a much larger buffer.
type Family struct {
	Metric string
	// Labels are the label keys, sorted.
	Labels []string
	Domain rule.Domain
}

const (
	// maxFamilies is above the number of metrics that one process usually has.
	maxFamilies = 4096
	// maxFamilyText bounds the types and label keys of the families that one scanner keeps.
	maxFamilyText = 256 * maxFamilies
)

// families holds the metric types that gave no finding, and the families that were shared.
// A process writes the same ones again and again, so they are kept between requests.
type families struct {
	checker *Checker
	service bool
	// byType has the latest Family of each type that gave no finding.
	byType map[string]*Family
	// current is the entry of the type last found or added, or nil.
	current *Family

	// byText has each Family by its type and label keys together. It serves the metrics whose
	// series differ in their keys, and those that are not in byType.
	byText    map[string]*Family
	textBytes int
	scratch   []byte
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
		f.current = &Family{Metric: strings.Clone(metricType), Domain: domain}
		f.byType[f.current.Metric] = f.current
	}
}

// share returns a Family that equals scanned and never changes. scanned must be of the
// type last given to find.
func (f *families) share(scanned *Family) *Family {
	if f.current != nil && slices.Equal(f.current.Labels, scanned.Labels) {
		return f.current
	}
	shared := f.intern(scanned)
	if f.current != nil {
		f.byType[shared.Metric], f.current = shared, shared
	}
	return shared
}

// intern returns the copy of scanned that is in byText, and makes it if there is none.
func (f *families) intern(scanned *Family) *Family {
	text := protowire.AppendString(f.scratch[:0], scanned.Metric)
	for _, key := range scanned.Labels {
		text = protowire.AppendString(text, key)
	}
	f.scratch = text
	if shared := f.byText[string(text)]; shared != nil {
		return shared
	}
	if f.byText == nil || len(f.byText) >= maxFamilies || f.textBytes >= maxFamilyText {
		f.byText, f.textBytes = map[string]*Family{}, 0
	}
	if !slices.Equal(f.labels, scanned.Labels) {
		f.labels = make([]string, len(scanned.Labels))
		for i, key := range scanned.Labels {
			f.labels[i] = strings.Clone(key)
		}
	}
	shared := &Family{strings.Clone(scanned.Metric), f.labels, scanned.Domain}
	f.byText[string(text)] = shared
	f.textBytes += len(text)
	return shared
}
