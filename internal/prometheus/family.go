package prometheus

import (
	"strings"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// A typeSet has a bit for each Type. Metadata names no job, so one name may have several.
type typeSet uint16

func setOf(t Type) typeSet        { return 1 << t }
func (s typeSet) has(t Type) bool { return s&setOf(t) != 0 }

// signs are what a family's samples have shown of it.
type signs uint8

const (
	hasTotal signs = 1 << iota
	hasBuckets
	hasQuantiles
	hasCreated
	// hasWaited is set once a sample has waited for a type in vain.
	hasWaited
)

// A family is what is known of one name. It is a row of state.PrometheusTypes.
type family struct {
	key series.Key
	// recent has the types that were declared since the time turned, and earlier those of the
	// period before. So a type that is no longer declared lapses.
	recent, earlier typeSet
	turned          int64
	signs           signs

	// counterSince is when the family became a counter. It is not stored.
	counterSince int64
}

// typePeriod is many times the minute after which Prometheus repeats its metadata.
const typePeriod = 10 * minute

func (f *family) types() typeSet { return f.recent | f.earlier }

// A name is a sample's name, with the families that it may belong to.
type name struct {
	text string
	// base is text without suffix, which is empty unless it is one of suffixes.
	base, suffix string
	// own is the family of that text, parent that of base, and total that of text with _total.
	own, parent, total *family
	// metricTypes are made on first use.
	metricTypes [metricFormCount]string
}

var suffixes = []string{"_total", "_bucket", "_count", "_sum", "_created", "_info", "_gcount", "_gsum"}

// SplitName returns a sample's name without the suffix that a type may give it, and that suffix.
func SplitName(text string) (base, suffix string) {
	for _, suffix := range suffixes {
		if base, ok := strings.CutSuffix(text, suffix); ok && base != "" {
			return base, suffix
		}
	}
	return text, ""
}

// Gives reports whether a family of this type has samples with the suffix.
func (t Type) Gives(suffix string) bool {
	switch suffix {
	case "_total":
		return t == Counter
	case "_bucket":
		return t == Histogram || t == GaugeHistogram
	case "_count", "_sum":
		return t == Histogram || t == GaugeHistogram || t == Summary
	case "_created":
		return t == Counter || t == Histogram || t == Summary
	case "_info":
		return t == Info
	case "_gcount", "_gsum":
		return t == GaugeHistogram
	}
	return false
}

// A catalogue is the table of families, with a cache that may be emptied between requests.
type catalogue struct {
	table    *state.Table
	names    map[string]*name
	families map[string]*family
	// cached is about the memory that the two maps hold.
	cached int
	evict  state.Cursor
	row    state.Encoder
}

const (
	// maxFamilies is four times a project's quota of descriptors.
	maxFamilies    = 100_000
	maxCachedBytes = 16 << 20
)

func (c *catalogue) trimCache() {
	if c.names == nil || c.cached > maxCachedBytes {
		c.names, c.families, c.cached = map[string]*name{}, map[string]*family{}, 0
	}
}

func (c *catalogue) name(text string) *name {
	if n := c.names[text]; n != nil {
		return n
	}
	n := &name{text: strings.Clone(text)}
	n.base, n.suffix = SplitName(n.text)
	n.own, n.parent = c.family(n.text), c.family(n.base)
	c.names[n.text] = n
	c.cached += 300 + 2*len(text)
	return n
}

func (c *catalogue) family(text string) *family {
	if f := c.families[text]; f != nil {
		return f
	}
	f := &family{key: state.KeyOf(text)}
	d := state.NewDecoder(c.table.Get(f.key))
	f.recent, f.earlier, f.turned, f.signs = typeSet(d.Uint()), typeSet(d.Uint()), d.Int(), signs(d.Byte())
	c.families[strings.Clone(text)] = f
	c.cached += 100 + len(text)
	return f
}

// save makes room by forgetting another family. That one's metadata soon comes again.
func (c *catalogue) save(f *family) {
	for c.table.Len() >= maxFamilies && c.table.Get(f.key) == nil {
		if key, value := c.table.Next(&c.evict); value != nil {
			c.table.Delete(key)
		} else {
			c.evict = state.Cursor{}
		}
	}
	c.row = c.row[:0].Uint(uint64(f.recent)).Uint(uint64(f.earlier)).Int(f.turned).Byte(byte(f.signs))
	c.table.Put(f.key, c.row)
}

func (c *catalogue) declare(f *family, t Type, now int64) {
	turns := now-f.turned > typePeriod
	if !turns && f.recent.has(t) {
		return
	}
	if t == Counter && !f.types().has(Counter) {
		f.counterSince = now
	}
	if turns {
		f.recent, f.earlier, f.turned = 0, f.recent, now
	}
	f.recent |= setOf(t)
	c.save(f)
}

func (c *catalogue) note(f *family, sign signs) {
	if f.signs&sign == 0 {
		f.signs |= sign
		c.save(f)
	}
}

// learn notes what a sample shows of its family, for the sake of the family's other samples.
func (c *catalogue) learn(n *name, s *Sample, now int64) {
	if declaresParent(n, s) {
		c.declare(n.parent, s.declared, now)
	} else if s.declared != NoType {
		c.declare(n.own, s.declared, now)
	}
	switch {
	case n.suffix == "_total":
		c.note(n.parent, hasTotal)
	case n.suffix == "_bucket" && n.parent.signs&hasBuckets == 0 && c.roleOf(n, s, now) == asBucket:
		c.note(n.parent, hasBuckets)
	case n.own.signs&hasQuantiles == 0 && hasNumber(s, quantileLabel) && c.roleOf(n, s, now) == asQuantile:
		c.note(n.own, hasQuantiles)
	}
}
