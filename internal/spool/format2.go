package spool

import (
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/series"
)

// decodeFormat2 is decodeEntries for a record that format 2 wrote. It also gives the end
// times, which such a record's header lacks.
//
// An entry is its flags, five varints, six 64-bit numbers, and then its head, body, metric
// and label keys, each after its length.
func decodeFormat2(body []byte, count int) ([]Entry, error) {
	const (
		followedBit   = 1 << 1
		conflictsBit  = 1 << 2
		sameMetricBit = 1 << 3 // the metric is left out
		sameLabelsBit = 1 << 4 // the label keys are left out
	)
	d := decoder{rest: body}
	entries := make([]Entry, count)
	for i := range entries {
		e := &entries[i]
		flags := d.uint8()
		e.Followed, e.ConflictsWithFirst = flags&followedBit != 0, flags&conflictsBit != 0
		e.Ordinal, e.Position = d.varint(), prepare.Position{Series: d.varint(), Point: d.varint()}
		d.varint()    // the kind
		d.varint()    // the value type
		d.take(5 * 8) // the key's halves, the resource's hash, the digest and the start time
		e.Sample.End = int64(d.uint64())
		e.Encoded = series.Encoded{Head: d.bytes(), Body: d.bytes()}
		if flags&sameMetricBit == 0 {
			d.bytes()
		}
		if flags&sameLabelsBit == 0 {
			for range d.length() {
				d.bytes()
			}
		}
	}
	if d.failed || len(d.rest) > 0 {
		return nil, ErrDamaged
	}
	return entries, nil
}
