package stats

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// A Look is a kind of value that has no bound on its number.
type Look string

// Looks.
const (
	LikeID        Look = "id"
	LikeTimestamp Look = "timestamp"
	LikeAddress   Look = "address"
)

// A Label is one key of one metric type or resource type.
type Label struct {
	Of        cost.Owner `json:"of"`
	Type      string     `json:"type"`
	Key       string     `json:"key"`
	Values    int        `json:"values"`
	Example   string     `json:"example"`
	LooksLike Look       `json:"looks_like,omitempty"`
}

// compareLabels puts flagged labels first, so that --top never shows a harmless label in place of one.
func compareLabels(a, b *Label) int {
	return cmp.Or(
		cmp.Compare(min(len(b.LooksLike), 1), min(len(a.LooksLike), 1)), cmp.Compare(b.Values, a.Values),
		cmp.Compare(a.Of, b.Of), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Key, b.Key))
}

const (
	// sampleSize is how many of a label's values are examined.
	sampleSize = 100
	// fewestToDrop is how many values a flagged label has before dropping it is worth advising.
	// A few addresses or ids may be a fixed set of peers.
	fewestToDrop = 10
	// agreement is the share of them that must look alike.
	agreement = 0.8
	// manyNumbers is more than there are status codes, ports or shards in most systems.
	manyNumbers = 100
)

type labelKey struct {
	of       cost.Owner
	typ, key string
}

type labelValues struct {
	hashes map[uint64]struct{}
	sample []string // the first distinct values
}

func addLabels(to map[labelKey]*labelValues, of cost.Owner, typ string, labels *series.Labels) {
	for i, name := range labels.Keys {
		key, value := labelKey{of, typ, name}, labels.Values[i]
		values := to[key]
		if values == nil {
			values = &labelValues{hashes: map[uint64]struct{}{}}
			to[key] = values
		}
		before := len(values.hashes)
		values.hashes[xxh3.HashString(value)] = struct{}{}
		if len(values.hashes) > before && before < sampleSize {
			values.sample = append(values.sample, value)
		}
	}
}

func (c *counter) labelRows() []*Label {
	rows := make([]*Label, 0, len(c.labels))
	for key, values := range c.labels {
		row := &Label{Of: key.of, Type: key.typ, Key: key.key, Values: len(values.hashes), Example: values.sample[0]}
		// A resource's labels are meant to identify it, and each resource has its own limit.
		if look, example := values.look(key.key); look == LikeTimestamp && !rule.IsProjectLabel(key.key) || look != "" && key.of == cost.OfMetric {
			row.LooksLike, row.Example = look, example
		}
		rows = append(rows, row)
	}
	return rows
}

// look returns what most of the values look like, with one of them. One value alone is a constant.
func (v *labelValues) look(key string) (look Look, example string) {
	if len(v.sample) < 2 {
		return "", ""
	}
	counts, examples := map[Look]int{}, map[Look]string{}
	for _, value := range v.sample {
		look := lookOf(value)
		if look == "" && len(v.hashes) > manyNumbers && (number.MatchString(value) || idKey.MatchString(key)) {
			look = LikeID
		}
		counts[look]++
		examples[look] = cmp.Or(examples[look], value)
	}
	for look, count := range counts {
		if share(count, len(v.sample)) >= agreement {
			return look, examples[look]
		}
	}
	return "", ""
}

var (
	// A date, a time of day, or a Unix time from 2001 to 2033 in any unit.
	timestamp = regexp.MustCompile(`\b(19|20)\d\d[-/][01]\d[-/][0-3]\d|^[0-2]\d:[0-5]\d:[0-5]\d(\.\d+)?$|^1\d{9}(\d{3}){0,3}(\.\d+)?$`)
	// A UUID, a long run of hex digits, or a long number that is not part of a decimal fraction.
	identifier = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-|(^|[^.0-9a-f])([0-9a-f]{12,}|\d{5,}($|[^.\d]))`)
	// Bucket bounds and sizes are long but round.
	roundNumber = regexp.MustCompile(`^\d{1,3}0{2,}$`)
	number      = regexp.MustCompile(`(^|/)\d+($|/)`)
	idKey       = regexp.MustCompile(`(?i:(^|[_.])(id|uid|uuid|guid))$|[a-z](Id|ID)$`)
)

func lookOf(value string) Look {
	const longest = 256
	value = series.Truncate(value, longest)
	switch {
	case roundNumber.MatchString(value):
		return ""
	case timestamp.MatchString(value):
		return LikeTimestamp
	case isAddress(value):
		return LikeAddress
	case identifier.MatchString(value) && strings.ContainsAny(value, "0123456789"):
		return LikeID
	}
	return ""
}

func isAddress(value string) bool {
	_, bare := netip.ParseAddr(value)
	_, withPort := netip.ParseAddrPort(value)
	return bare == nil || withPort == nil
}
