// Package series says what makes two TimeSeries the same series, and turns one
// into text and into bytes.
package series

import (
	"slices"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/rule"
)

// Key is the 128-bit hash of a series' project, metric type, resource type and
// labels. It is stored in spools and used to partition, so it never changes.
type Key struct{ Hi, Lo uint64 }

// KeyOf returns the key of ts when written to project.
func KeyOf(project string, ts *monitoringpb.TimeSeries) Key {
	var id Identity
	id.Load(project, ts)
	return id.Key()
}

// Labels is a label map, sorted by key.
type Labels struct {
	Keys, Values []string
	// Changed is set if the keys differ from those of the map loaded before.
	Changed bool
}

// load tries the last map's keys first. Neighbouring series nearly always share
// theirs, and looking them up costs half of iterating and sorting.
func (l *Labels) load(m map[string]string) {
	l.Changed = len(m) != len(l.Keys) || !l.lookUp(m)
	if !l.Changed {
		return
	}
	l.Keys = l.Keys[:0]
	for key := range m {
		l.Keys = append(l.Keys, key)
	}
	slices.Sort(l.Keys)
	l.Values = slices.Grow(l.Values[:0], len(m))[:len(m)]
	l.lookUp(m)
}

func (l *Labels) lookUp(m map[string]string) (found bool) {
	for i, key := range l.Keys {
		if l.Values[i], found = m[key]; !found {
			return false
		}
	}
	return true
}

// Identity is a series' identity in canonical form. Loading one series after
// another into the same Identity allocates nothing.
type Identity struct {
	MetricType, ResourceType string
	Metric, Resource         Labels

	// text is the project and resource, then the metric type, then its labels.
	text                 []byte
	resourceEnd, typeEnd int
}

// Load reads ts, which may be nil or lack any part. The project may be empty.
func (id *Identity) Load(project string, ts *monitoringpb.TimeSeries) {
	id.MetricType, id.ResourceType = ts.GetMetric().GetType(), ts.GetResource().GetType()
	id.Metric.load(ts.GetMetric().GetLabels())
	id.Resource.load(ts.GetResource().GetLabels())

	text := appendString(id.text[:0], project)
	if id.ResourceType == "" {
		text = appendString(text, rule.GlobalResource)
	} else {
		text = appendString(text, id.ResourceType)
	}
	for i, key := range id.Resource.Keys {
		value := id.Resource.Values[i]
		if !rule.IsProjectLabel(key) || MatchProject(project, value) == OtherProject {
			text = appendString(appendString(text, key), value)
		}
	}
	text = append(text, endOfLabels)
	id.resourceEnd = len(text)
	text = appendString(text, id.MetricType)
	id.typeEnd = len(text)
	for i, key := range id.Metric.Keys {
		text = appendString(appendString(text, key), id.Metric.Values[i])
	}
	id.text = text
}

// Key returns the series' key.
func (id *Identity) Key() Key { return Key(xxh3.Hash128(id.text)) }

// KeyWithoutEmptyLabels returns the key that the series would have without its
// empty metric labels, and whether it has any.
func (id *Identity) KeyWithoutEmptyLabels() (Key, bool) {
	if !slices.Contains(id.Metric.Values, "") {
		return Key{}, false
	}
	size := len(id.text)
	text := append(id.text, id.text[:id.typeEnd]...) //nolint:gocritic // the spare capacity is scratch space
	for i, key := range id.Metric.Keys {
		if value := id.Metric.Values[i]; value != "" {
			text = appendString(appendString(text, key), value)
		}
	}
	id.text = text[:size]
	return Key(xxh3.Hash128(text[size:])), true
}

// ResourceHash identifies what the series counts against for cardinality: its
// resource, or on `global` its metric.
func (id *Identity) ResourceHash() uint64 {
	if id.Global() {
		return xxh3.Hash(id.text[:id.typeEnd])
	}
	return xxh3.Hash(id.text[:id.resourceEnd])
}

// Global reports whether the series is on the `global` resource.
func (id *Identity) Global() bool {
	return id.ResourceType == "" || id.ResourceType == rule.GlobalResource
}

// ValidUTF8 reports whether every string that the key covers is valid UTF-8.
func (id *Identity) ValidUTF8() bool { return utf8.Valid(id.text) }

// Size returns the identity's length in bytes, which no string in it exceeds.
func (id *Identity) Size() int { return len(id.text) }

// Lengths are written in ASCII bytes, so that the whole text is valid UTF-8
// exactly when each string is.
const (
	longString  = 0x7e
	endOfLabels = 0x7f
)

func appendString(text []byte, s string) []byte {
	if n := len(s); n < longString {
		text = append(text, byte(n))
	} else {
		text = append(text, longString, byte(n>>28&0x7f), byte(n>>21&0x7f), byte(n>>14&0x7f), byte(n>>7&0x7f), byte(n&0x7f))
	}
	return append(text, s...)
}

// ProjectMatch is how a resource's project label relates to the request's project.
type ProjectMatch int

// Project matches.
const (
	SameProject ProjectMatch = iota
	// MaybeSameProject means that one is a number and the other an id.
	MaybeSameProject
	OtherProject
)

// MatchProject compares a project label's value with the request's project.
func MatchProject(project, label string) ProjectMatch {
	label = strings.TrimPrefix(label, "projects/")
	switch {
	case label == project || label == "":
		return SameProject
	case isNumber(label) != isNumber(project) && isProjectID(label) && isProjectID(project):
		return MaybeSameProject
	}
	return OtherProject
}

// Project returns the ID of a request name of the form projects/ID.
func Project(name string) (project string, ok bool) {
	project, ok = strings.CutPrefix(name, "projects/")
	if !ok || !isProjectID(project) {
		return "", false
	}
	return project, true
}

func isNumber(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// isProjectID also takes domain-scoped ids, such as example.com:shop.
func isProjectID(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && r != '-' && r != '_' && r != '.' && r != ':'
	})
}
