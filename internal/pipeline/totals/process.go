package totals

import (
	"math"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// An SDK gives a new set of labels an old start time: the process', or the instrument's. The
// stream looks old, but if its process has exported before, then all of its counts are new.
//
// A row of the table Producers is a resource and a start time, either of which may be any. It has
// when that was last heard, and the time of its first export. The table also has the traces of
// forgotten streams.

const (
	anyStart = 0
	// never is the first export of a start time that belongs to no process.
	never = math.MaxInt64 / 2
)

func processKey(p *Point, start int64) series.Key {
	return state.Derive(series.Key{Hi: p.Producer.ID}, uint64(start))
}

func anyResourceKey(start int64) series.Key { return state.Derive(series.Key{}, uint64(start)) }

func (t *Table) firstExport(key series.Key) (first, heard int64) {
	d := state.NewDecoder(t.producers.Get(key))
	if heard, first = int64(d.Uint())*minute, d.Int(); d.Failed() {
		return never, 0
	}
	return first, heard
}

func (t *Table) heardBefore(p *Point) bool {
	first, _ := t.firstExport(processKey(p, p.Start))
	return p.Sample.End > first+exportSpread
}

// isUnheardSinceBirth reports whether the table would have seen any earlier export of the point's
// process. A Collector can change a running process' attributes, but not its start time.
func (t *Table) isUnheardSinceBirth(p *Point) bool {
	first, _ := t.firstExport(anyResourceKey(p.Start))
	return p.Start > t.origin.born && p.Sample.End <= first+exportSpread
}

// isLongKnownSDK reports whether every worker with the point's resource has had time to export.
// An SDK exports all of its streams each time, so one that is unknown is then new.
func (t *Table) isLongKnownSDK(p *Point) bool {
	first, _ := t.firstExport(processKey(p, anyStart))
	return p.Sample.End > first+youngFor
}

func (t *Table) noteProcess(p *Point) {
	if !t.noteExport(processKey(p, p.Start), p.Sample.End) {
		return
	}
	if t.noteExport(anyResourceKey(p.Start), p.Sample.End); p.Producer.SDK {
		t.noteExport(processKey(p, anyStart), p.Sample.End)
	}
}

func (t *Table) noteExport(key series.Key, end int64) (changed bool) {
	first, heard := t.firstExport(key)
	if heard == 0 {
		first = end
	}
	if changed = t.now-heard >= refreshEvery; changed {
		t.putProcess(key, first)
	}
	return changed
}

// noteJitter records that a start time which jitters is not one process' own. Otherwise its
// variants would pass for siblings. Only a variant that is off by whole seconds will come again.
func (t *Table) noteJitter(p *Point) {
	if (p.Start-t.stream.start)%second != 0 {
		return
	}
	for _, key := range [...]series.Key{processKey(p, p.Start), processKey(p, t.stream.start)} {
		if first, heard := t.firstExport(key); first != never || t.now-heard >= refreshEvery {
			t.putProcess(key, never)
		}
	}
}

func (t *Table) putProcess(key series.Key, first int64) {
	t.row = t.row[:0].Uint(uint64(t.now / minute)).Int(first)
	t.producers.Put(key, t.row)
}
