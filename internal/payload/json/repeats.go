package json

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

// longestRepeat bounds the text of a message that is remembered.
const longestRepeat = 1024

// repeats holds messages by their text. A file gives the same resource for every
// series of a pod, and the same buckets for every series of a metric, and these
// are a third of its tokens. The size is fixed: a new message replaces the one in its slot.
type repeats[M any] [2048]struct {
	text    []byte // a whole object, so any input that starts with it holds the same one
	message *M
}

// read returns the message of an earlier series that spelled it the same, or else decodes it.
func (r *repeats[M]) read(d *decoder, decode func(*decoder) *M) *M {
	start := d.nextOffset()
	text := d.text()[start:]
	// The first closing brace needs no parsing to find.
	head, _, _ := bytes.Cut(text[:min(len(text), longestRepeat)], []byte{'}'})
	slot := &r[xxh3.Hash(head)%uint64(len(r))]
	if slot.message != nil && bytes.HasPrefix(text, slot.text) {
		d.raw()
		return slot.message
	}
	message := decode(d)
	if d.err == nil && d.dialect == "" && d.offset()-start <= longestRepeat {
		slot.text, slot.message = append(slot.text[:0], d.text()[start:d.offset()]...), message
	}
	return message
}
