package writer

import (
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// A record is read back whole, outside the bound on memory, so it is kept small.
const (
	recordPoints = 200
	recordBytes  = 1 << 20
)

// encode cuts points into records, in order. It sets each point's ordinal.
func (s *spooler) encode(w *pendingWrite, points []*point) (records []spool.Record, err error) {
	entries, bytes := make([]spool.Entry, 0, min(len(points), recordPoints)), 0
	for i, p := range points {
		p.Storage.Ordinal = int32(len(entries))
		entries, bytes = append(entries, entryOf(p)), bytes+p.Encoded.Size()
		if len(entries) == recordPoints || bytes >= recordBytes || i+1 == len(points) {
			record, err := s.spool.Encode(w.Project, w.Service, entries)
			if err != nil {
				return nil, err
			}
			records, entries, bytes = append(records, record), entries[:0], 0
		}
	}
	return records, nil
}

func entryOf(p *point) spool.Entry {
	return spool.Entry{
		Ordinal: int(p.Storage.Ordinal), Position: p.Position, Encoded: p.Encoded, Sample: p.Checked,
		Followed: p.Followed, ConflictsWithFirst: p.ConflictsWithFirst, Tracked: p.Tracked, Unsure: p.MaybeStored,
	}
}

func pointsOf(entries []spool.Entry, rec *scheduler.Record) []*point {
	points := make([]*point, len(entries))
	for i := range entries {
		e := &entries[i]
		// The entries share one buffer, which a point that waits for long must not keep in memory.
		own := e.Encoded.CopyTo(nil)
		points[i] = &point{
			Checked: e.Sample, Encoded: own, Position: e.Position, Write: rec.Write,
			Flags: scheduler.Flags{Followed: e.Followed, ConflictsWithFirst: e.ConflictsWithFirst, Tracked: e.Tracked, MaybeStored: e.Unsure},
			// A point that was read back may have its own copy of its metric's type and label keys.
			Storage: scheduler.Storage{Record: rec, Ordinal: int32(e.Ordinal), Memory: int32(len(own.Head) + own.Size() + pointOverhead)},
		}
	}
	return points
}

func diskLoad(h spool.Header) budget.Load { return budget.Load{Items: 1, Bytes: h.Bytes} }
