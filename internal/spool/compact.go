package spool

import (
	"errors"
	"slices"
)

const (
	// compactStepBytes bounds the copying that a commit may have to wait for.
	compactStepBytes = 1 << 20
	// fileCost is what a file counts as beside its dead bytes, if it holds state. Each run
	// leaves a segment, and this has the small ones merged.
	fileCost = 16 << 10
)

// Replacement is a new value for the entry of record ID that has the same Ordinal.
type Replacement struct {
	ID    uint64
	Entry Entry
}

// deadBytes returns how much space compacting a segment would free, or 0 if it is better
// left alone. State is soon trimmed, so it is copied only to free twice its size.
func (l *log) deadBytes(s *segment) int64 {
	dead := max(s.committed-firstRecord-s.liveBytes-s.stateBytes, 0)
	if s.stateBytes > 0 && s != l.newest {
		dead += fileCost
	}
	if s.lost || dead < 2*s.stateBytes {
		return 0
	}
	return dead
}

// mostDead returns the segment to compact, or nil while the dead bytes are within slack
// plus a quarter of the live bytes. That share bounds the copying: the segment returned
// is over a fifth dead, so freeing a byte costs at most four.
func (l *log) mostDead(slack int64) (worst *segment) {
	var live, dead int64
	var worstShare float64
	for _, s := range l.segments {
		if s.drained() && s != l.newest {
			continue // it only waits to be deleted
		}
		live, dead = live+s.liveBytes, dead+l.deadBytes(s)
		if share := float64(l.deadBytes(s)) / float64(s.committed); share > worstShare {
			worst, worstShare = s, share
		}
	}
	if dead <= slack+live/4 {
		return nil
	}
	return worst
}

// copies is records that are to be appended again. Each is a commit of its own.
type copies struct {
	records []Record
	bytes   int
}

func (c *copies) add(r Record) {
	r.header.continued = false
	c.records, c.bytes = append(c.records, r), c.bytes+r.header.recordLength()
}

// appendTo empties c.
func (c *copies) appendTo(l *log) error {
	records := c.records
	if *c = (copies{}); len(records) == 0 {
		return nil
	}
	return l.append(records)
}

// compactStep moves some live records out of a segment, which is deleted with the last.
func (l *log) compactStep(s *segment) error {
	if s == l.newest {
		l.seal()
	}
	var moved copies
	ids, state, stateBytes := s.ids, s.state, s.stateBytes
	seen := map[uint64]bool{} // Replace can put a record in a segment twice
	for ; len(ids) > 0 && moved.bytes < compactStepBytes; ids = ids[1:] {
		if id := ids[0]; l.index[id].segment == s && !seen[id] {
			seen[id] = true
			if err := l.copyRecord(&moved, id); err != nil {
				return err
			}
		}
	}
	for ; len(state) > 0 && moved.bytes < compactStepBytes; state = state[1:] {
		switch r, err := l.readState(s, state[0]); {
		case err == nil:
			moved.add(r)
		case errors.Is(err, ErrDamaged):
			l.noteGap(state[0].number)
		default:
			return err
		}
		stateBytes -= int64(state[0].length)
	}
	if err := moved.appendTo(l); err != nil {
		return err
	}
	s.ids, s.state, s.stateBytes = ids, state, stateBytes
	return l.flush()
}

// copyRecord copies a record's live entries.
func (l *log) copyRecord(to *copies, id uint64) error {
	h, body, err := l.read(l.index[id])
	if err == nil && h.live.count() == h.entries && h.matches(body) {
		to.add(Record{*h, body})
		return nil
	}
	if err == nil {
		err = l.reencode(to, h, body, nil)
	}
	switch {
	case !errors.Is(err, ErrDamaged):
		return err
	case h == nil:
		l.forget(id)
	default:
		// The header alone lets its points be counted.
		to.add(newRecord(*h, nil))
	}
	return nil
}

// replace rewrites each record that has a replacement. A record that cannot be read
// does not stop the others.
func (l *log) replace(changes []Replacement) (err error) {
	byRecord := map[uint64][]*Entry{}
	for i := range changes {
		byRecord[changes[i].ID] = append(byRecord[changes[i].ID], &changes[i].Entry)
	}
	var rewritten copies
	for id, replacements := range byRecord {
		if at, found := l.index[id]; found {
			h, body, failure := l.read(at)
			if failure == nil {
				failure = l.reencode(&rewritten, h, body, replacements)
			}
			err = errors.Join(err, failure)
		}
		// This bounds memory when the replacements touch many records.
		if rewritten.bytes >= 4*compactStepBytes {
			err = errors.Join(err, rewritten.appendTo(l))
		}
	}
	err = errors.Join(err, rewritten.appendTo(l))
	_ = l.flush() // if the old copies stay, the next run takes the later ones
	return err
}

// reencode makes a new record of a record's live entries, with some of them replaced.
func (l *log) reencode(to *copies, h *recordHeader, body []byte, replacements []*Entry) error {
	entries, err := l.codec.entries(h, body)
	if err != nil {
		return err
	}
	for _, replacement := range replacements {
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Ordinal == replacement.Ordinal }); i >= 0 {
			unsure := entries[i].Unsure || replacement.Unsure
			entries[i] = *replacement
			entries[i].Unsure = unsure
		}
	}
	r, err := l.codec.encode(*h, entries)
	if err == nil {
		to.add(r)
	}
	return err
}
