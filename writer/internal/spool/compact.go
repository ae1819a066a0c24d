package spool

import (
	"errors"
	"slices"
)

// compactStepBytes bounds the copying that an Append may have to wait for.
const compactStepBytes = 1 << 20

// Replacement is a new value for the entry of record ID that has the same Ordinal.
type Replacement struct {
	ID    uint64
	Entry Entry
}

// mostDead returns the segment to compact, or nil while the dead bytes are within slack
// plus a quarter of the live bytes. That share bounds the copying: the segment returned
// is over a fifth dead, so freeing a byte costs at most four.
func (l *log) mostDead(slack int64) (worst *segment) {
	var live, dead int64
	var worstShare float64
	for _, s := range l.segments {
		if s.points == 0 && s != l.newest {
			continue // it only waits to be deleted
		}
		live, dead = live+s.liveBytes, dead+s.deadBytes()
		if share := float64(s.deadBytes()) / float64(s.committed); share > worstShare {
			worst, worstShare = s, share
		}
	}
	if dead <= slack+live/4 {
		return nil
	}
	return worst
}

// compactStep moves some live records out of a segment, which is deleted with the last.
func (l *log) compactStep(s *segment) error {
	if s == l.newest {
		l.seal()
	}
	var moved batch
	rest := s.ids
	seen := map[uint64]bool{} // Replace can put a record in a segment twice
	for ; len(rest) > 0 && len(moved.data) < compactStepBytes; rest = rest[1:] {
		if id := rest[0]; l.index[id].segment == s && !seen[id] {
			seen[id] = true
			if err := l.copyRecord(&moved, id); err != nil {
				return err
			}
		}
	}
	if len(moved.headers) > 0 {
		if err := l.append(&moved); err != nil {
			return err
		}
	}
	s.ids = rest
	return l.flush()
}

// copyRecord adds a record's live entries to a batch.
func (l *log) copyRecord(to *batch, id uint64) error {
	h, entries, err := l.entries(l.index[id])
	switch {
	case err == nil:
		return to.add(*h, entries)
	case !errors.Is(err, ErrDamaged):
		return err
	case h == nil:
		l.forget(id)
	default:
		to.addDamaged(*h)
	}
	return nil
}

// entries returns a record's live entries, and its header if that much can be read.
func (l *log) entries(at location) (*recordHeader, []Entry, error) {
	h, body, err := l.read(at)
	if err != nil {
		return h, nil, err
	}
	entries, err := h.liveEntries(body)
	return h, entries, err
}

// replace rewrites each record that has a replacement. A record that cannot be read
// does not stop the others.
func (l *log) replace(changes []Replacement) (err error) {
	byRecord := map[uint64][]*Entry{}
	for i := range changes {
		byRecord[changes[i].ID] = append(byRecord[changes[i].ID], &changes[i].Entry)
	}
	var rewritten batch
	for id, replacements := range byRecord {
		if at, found := l.index[id]; found {
			err = errors.Join(err, l.copyReplaced(&rewritten, at, replacements))
		}
		// This bounds memory when the replacements touch many records.
		if len(rewritten.data) >= 4*compactStepBytes {
			err, rewritten = errors.Join(err, l.append(&rewritten)), batch{}
		}
	}
	if len(rewritten.headers) > 0 {
		err = errors.Join(err, l.append(&rewritten))
	}
	_ = l.flush() // if the old copies stay, the next run takes the later ones
	return err
}

func (l *log) copyReplaced(to *batch, at location, replacements []*Entry) error {
	h, entries, err := l.entries(at)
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
	return to.add(*h, entries)
}
