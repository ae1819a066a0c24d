package cost

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/rule"
)

// An Owner says whether a label belongs to the metric or to the resource.
type Owner string

// Owners.
const (
	OfMetric   Owner = "metric"
	OfResource Owner = "resource"
)

// A Multiplier is a label, and how many values it has among a metric's series.
type Multiplier struct {
	Of     Owner  `json:"of"`
	Key    string `json:"key"`
	Values int    `json:"values"`
}

// CompareMultipliers puts the label with the most values first. A tie goes to a metric label.
func CompareMultipliers(a, b Multiplier) int {
	return cmp.Or(cmp.Compare(b.Values, a.Values), cmp.Compare(a.Of, b.Of), cmp.Compare(a.Key, b.Key))
}

// A labelName is one of a metric's labels.
type labelName struct {
	key        string
	onResource bool
}

const (
	// maxLabels bounds the labels that are followed for one metric.
	maxLabels = 64
	// A digest has four bytes for each label of a series: its index in metric.labels, and a
	// hash of its value.
	digestBytes = 4
	indexBits   = 6
)

// digest returns a series' labels in short. It leaves out the project and the location, which no
// transform removes.
func (m *metric) digest(ts *monitoringpb.TimeSeries) string {
	digest := make([]byte, 0, digestBytes*maxLabels)
	add := func(name labelName, value string) {
		i := slices.Index(m.labels, name)
		if i < 0 {
			if i = len(m.labels); i == maxLabels {
				return
			}
			m.labels = append(m.labels, labelName{strings.Clone(name.key), name.onResource})
		}
		digest = binary.LittleEndian.AppendUint32(digest, uint32(xxh3.HashString(value))<<indexBits|uint32(i))
	}
	for key, value := range ts.GetMetric().GetLabels() {
		add(labelName{key, false}, value)
	}
	for key, value := range ts.GetResource().GetLabels() {
		if !rule.IsProjectLabel(key) && !rule.IsLocationLabel(key) {
			add(labelName{key, true}, value)
		}
	}
	return string(digest)
}

// multipliers returns the labels that vary among some digests, with the most values first.
func (m *metric) multipliers(digests []string) []Multiplier {
	seriesOf := map[uint32]int{}
	for _, digest := range digests {
		for ; digest != ""; digest = digest[digestBytes:] {
			seriesOf[binary.LittleEndian.Uint32([]byte(digest[:digestBytes]))]++
		}
	}
	var values, once, twice [maxLabels]float64
	for label, n := range seriesOf {
		i := label & (1<<indexBits - 1)
		if values[i]++; n == 1 {
			once[i]++
		} else if n == 2 {
			twice[i]++
		}
	}
	var list []Multiplier
	for i, name := range m.labels {
		if m.counted > 0 && once[i] > 0 {
			// This is Chao and Lin's estimate of the values that a sample has missed.
			values[i] += once[i] * once[i] / (2*twice[i] + once[i]/(m.weight()-1))
		}
		if values[i] < 2 {
			continue
		}
		multiplier := Multiplier{OfMetric, name.key, int(math.Round(values[i]))}
		if name.onResource {
			multiplier.Of = OfResource
		}
		list = append(list, multiplier)
	}
	slices.SortFunc(list, CompareMultipliers)
	return list
}
