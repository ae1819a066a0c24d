// Package prometheus turns Prometheus' samples into the series of Google's Managed Service
// for Prometheus.
//
// The service needs a type, and a whole histogram in one point. A sender gives samples one
// by one, in requests that divide a scrape at will, and gives the types later or never. An
// [Assembler] bridges the two, and keeps what it knows in the pipeline's store:
//
//	family.go      the types of each metric family, and the role that they give a sample
//	waiting.go     the samples that wait for a type
//	histogram.go   the parts of classic histograms
//	created.go     the start times that _created gives
//
// It keeps nothing for a plain gauge or counter. Baselines, resets and replays are left to
// the totals table.
package prometheus

import (
	"math"
	"strconv"
)

// A Label is a name and a value.
type Label = struct{ Name, Value string }

// Type is the type of a metric family. The numbers are those of remote write, and are stored.
type Type uint8

// The types. NoType means that none was given. Untyped is the one that is given as "unknown".
const (
	NoType Type = iota
	Counter
	Gauge
	Histogram
	GaugeHistogram
	Summary
	Info
	StateSet
	Untyped
)

// Metadata gives the type of a family, such as "hits" or "hits_total".
type Metadata struct {
	Family string
	Type   Type
}

// A Series is the identity of some samples. [Request.Series] makes one.
type Series struct {
	name string
	// labels are sorted, and have none of the target's.
	labels []Label
	target *target
	// declared is the family's type, if it came with the series.
	declared Type
}

// NoPosition is that of a sample from an earlier request.
const NoPosition = -1

// A Sample is one value of a series.
type Sample struct {
	Series
	// Position is the sample's index in the input. Its points and findings carry it.
	Position int
	// Time and Start are in milliseconds. Start is 0 if it is not known.
	Time, Start int64
	Value       float64
	// Native, if set, replaces Value.
	Native *Native
}

// An Exemplar is one observation of a histogram.
type Exemplar struct {
	Labels []Label
	// Time is in milliseconds, or 0.
	Time  int64
	Value float64
}

// staleMarker is the NaN with which a sender says that a series has ended.
const staleMarker = 0x7ff0000000000002

func (s *Sample) isStale() bool {
	if s.Native != nil {
		return math.Float64bits(s.Native.Sum) == staleMarker
	}
	return math.Float64bits(s.Value) == staleMarker
}

// The labels whose values are numbers.
const (
	boundLabel    = "le"
	quantileLabel = "quantile"
)

// number returns the value of a label that holds a number.
func (s *Series) number(label string) (float64, bool) {
	for i := range s.labels {
		if s.labels[i].Name == label {
			f, err := strconv.ParseFloat(s.labels[i].Value, 64)
			return f, err == nil && !math.IsNaN(f)
		}
	}
	return 0, false
}

// respell gives a number one spelling. Prometheus writes "1.0" where vmagent writes "1".
func respell(text string) string {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return text
	}
	format := byte('f')
	if size := math.Abs(f); size >= 1e21 || size > 0 && size < 1e-21 {
		format = 'g'
	}
	var buffer [48]byte
	if spelled := strconv.AppendFloat(buffer[:0], f, format, -1, 64); string(spelled) != text {
		return string(spelled)
	}
	return text
}

// ParseType returns the type that a page or the label __type__ names, or NoType.
func ParseType(word string) Type { return typesByWord[word] }

var typesByWord = map[string]Type{
	"counter": Counter, "gauge": Gauge, "histogram": Histogram, "gaugehistogram": GaugeHistogram,
	"summary": Summary, "info": Info, "stateset": StateSet, "unknown": Untyped, "untyped": Untyped,
}
