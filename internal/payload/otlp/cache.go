package otlp

import (
	"bytes"
	"slices"

	"github.com/zeebo/xxh3"
)

// A cache holds decoded values by their text. Attributes and bucket bounds are most of an
// export, and few of them differ. A new value replaces the one in its slot.
type cache[T any] [2048]struct {
	// text is a whole object or array, so any input that starts with it holds the same value.
	text  []byte
	value T
}

const longestCached = 1024

// read returns the value at the scanner's next byte, from the cache or else from decode.
// prefix picks the slot. It is the start of the value, as much as is cheap to find.
func (c *cache[T]) read(d *decoder, prefix []byte, decode func() T) T {
	slot, start := &c[xxh3.Hash(prefix)%uint64(len(c))], d.next
	if len(slot.text) > 0 && bytes.HasPrefix(d.text[start:], slot.text) {
		d.next += len(slot.text)
		return slot.value
	}
	value := decode()
	if d.err == nil && d.invalid == nil && d.next-start <= longestCached {
		slot.text, slot.value = append(slot.text[:0], d.text[start:d.next]...), value
	}
	return value
}

func (d *decoder) bounds() []float64 {
	decode := func() []float64 { return slices.Clip(list(d, (*decoder).double)) }
	if d.peek() != '[' {
		return decode()
	}
	text := d.text[d.next:min(len(d.text), d.next+longestCached)]
	return d.boundsCache.read(d, text[:bytes.IndexByte(text, ']')+1], decode)
}
