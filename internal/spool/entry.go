package spool

import (
	"encoding/binary"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/series"
)

// Entry is one point on disk.
type Entry struct {
	// Ordinal is the entry's place in its record when that was appended.
	Ordinal int
	// Position is its place in the request that it came in.
	Position prepare.Position
	Encoded  series.Encoded
	// Sample is not stored, because hashes do not compress. It is computed again from Encoded.
	Sample check.Sample

	// Followed is set if the same request held a later point of the series.
	Followed bool
	// ConflictsWithFirst is set if an earlier point of the request gave its metric
	// another kind or type.
	ConflictsWithFirst bool
	// Tracked is set if the totals table chose the point's times.
	Tracked bool
	// Unsure is set if the point may have been stored already.
	Unsure bool
}

// The bits of an entry's first byte. Unsure is in the record's header, since it changes.
const (
	followedBit = 1 << iota
	conflictsBit
	trackedBit
)

// appendEntries encodes a record's entries, before compression. Like is kept with like, which
// compresses best: first each entry's flags and numbers, then each head, then each body.
// The ordinal and the series' index are differences from those of the entry before.
func appendEntries(b []byte, entries []Entry) []byte {
	previous := &Entry{}
	for i := range entries {
		e := &entries[i]
		b = append(b, bitIf(e.Followed, followedBit)|bitIf(e.ConflictsWithFirst, conflictsBit)|bitIf(e.Tracked, trackedBit))
		for _, n := range [...]int{e.Ordinal - previous.Ordinal, e.Position.Series - previous.Position.Series, e.Position.Point} {
			b = binary.AppendVarint(b, int64(n))
		}
		previous = e
	}
	for i := range entries {
		b = appendBytes(b, entries[i].Encoded.Head)
	}
	for i := range entries {
		b = appendBytes(b, entries[i].Encoded.Body)
	}
	return b
}

// decodeEntries returns entries whose bytes point into b. They have no samples.
func decodeEntries(b []byte, count int) ([]Entry, error) {
	d := decoder{rest: b}
	entries := make([]Entry, count)
	previous := &Entry{}
	for i := range entries {
		e := &entries[i]
		flags := d.uint8()
		e.Followed, e.ConflictsWithFirst, e.Tracked = flags&followedBit != 0, flags&conflictsBit != 0, flags&trackedBit != 0
		e.Ordinal = previous.Ordinal + d.varint()
		e.Position = prepare.Position{Series: previous.Position.Series + d.varint(), Point: d.varint()}
		previous = e
	}
	for i := range entries {
		entries[i].Encoded.Head = d.bytes()
	}
	for i := range entries {
		entries[i].Encoded.Body = d.bytes()
	}
	if d.failed || len(d.rest) > 0 {
		return nil, ErrDamaged
	}
	return entries, nil
}

func addSamples(project string, entries []Entry) (err error) {
	var sampler check.Sampler
	for i := range entries {
		if entries[i].Sample, err = sampler.Sample(project, entries[i].Encoded); err != nil {
			return ErrDamaged
		}
	}
	return nil
}

// endTimes returns the oldest and the newest end time of some entries, of which there is at least one.
func endTimes(entries []Entry) (oldest, newest int64) {
	oldest, newest = entries[0].Sample.End, entries[0].Sample.End
	for i := range entries {
		oldest, newest = min(oldest, entries[i].Sample.End), max(newest, entries[i].Sample.End)
	}
	return oldest, newest
}
