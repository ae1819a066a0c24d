package prometheus

import (
	"cmp"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// A waitingRoom holds the samples whose names have no type yet. When a large sender first
// connects, that is half of its samples for a minute. So the samples of one request are
// compressed together, as a row of state.PrometheusWaiting.
type waitingRoom struct {
	table *state.Table
	// blocks are in order of arrival.
	blocks []block
	last   uint64
	names  map[string]*waitingName
	// indexBytes is about the memory of blocks and names.
	indexBytes int
	samples    int

	// The block that is being filled.
	filling    block
	plain      state.Encoder
	lastTarget *target
}

// A block is a row. Its value is its number, and then its samples.
type block struct {
	number uint64
	names  []*waitingName
}

func (b *block) key() series.Key { return state.Derive(series.Key{}, b.number) }

type waitingName struct {
	// example is the first sample, without its labels.
	example Sample
	since   int64
	// blocks counts the blocks that have the name. filled is the last that it was added to.
	blocks int
	filled uint64
	ready  bool
}

const (
	waitingNameBytes = 200
	blockEntryBytes  = 8
)

func (w *waitingRoom) bytes() int { return w.table.Bytes() + w.indexBytes }

func (w *waitingRoom) add(n *name, s *Sample, now int64) {
	if len(w.plain) == 0 {
		w.last++
		w.filling = block{number: w.last}
	}
	w.index(&w.filling, n.text, s, now)
	w.encode(s)
}

func (w *waitingRoom) encode(s *Sample) {
	w.plain = s.encode(w.plain, w.lastTarget).Int(s.Time).Int(s.Start).Float(s.Value)
	w.lastTarget = s.target
}

// index notes that a block has a sample of a name.
func (w *waitingRoom) index(b *block, name string, s *Sample, now int64) {
	w.samples++
	waiting := w.names[name]
	if waiting == nil {
		waiting = &waitingName{example: Sample{Series: Series{name: name}, Value: s.Value}, since: now}
		w.names[name] = waiting
		w.indexBytes += waitingNameBytes + len(name)
	}
	if waiting.filled != b.number {
		waiting.filled = b.number
		waiting.blocks++
		b.names = append(b.names, waiting)
		w.indexBytes += blockEntryBytes
	}
}

// store ends the block that add has filled.
func (w *waitingRoom) store() {
	if len(w.plain) > 0 {
		w.put(&w.filling)
		w.blocks = append(w.blocks, w.filling)
	}
}

func (w *waitingRoom) put(b *block) {
	w.table.Put(b.key(), state.Encoder(nil).Uint(b.number).Bytes(s2.EncodeBetter(nil, w.plain)))
	w.plain, w.lastTarget = w.plain[:0], nil
}

// readBlock calls yield with each sample of a row.
func (r *Request) readBlock(row []byte, yield func(*Sample)) {
	d := state.NewDecoder(row)
	d.Uint()
	plain, _ := s2.Decode(nil, d.Bytes()) // the spool has checked the row's checksum
	var s Sample
	for d = state.NewDecoder(plain); !d.Empty(); {
		s = Sample{Series: r.decodeSeries(&d, s.target), Position: NoPosition, Time: d.Int(), Start: d.Int(), Value: d.Float()}
		yield(&s)
	}
}

func (a *Assembler) loadWaiting(table *state.Table) {
	w, scratch := &a.waiting, a.NewRequest()
	w.table, w.names = table, map[string]*waitingName{}
	for _, row := range table.All() {
		d := state.NewDecoder(row)
		b := block{number: d.Uint()}
		scratch.readBlock(row, func(s *Sample) { w.index(&b, s.name, s, a.now) })
		scratch.Reset()
		w.blocks, w.last = append(w.blocks, b), max(w.last, b.number)
	}
	slices.SortFunc(w.blocks, func(a, b block) int { return cmp.Compare(a.number, b.number) })
}

// release moves about that many samples whose wait has ended into the request, oldest first.
func (a *Assembler) release(most int, final bool) {
	w, r, c := &a.waiting, a.request, &a.catalogue
	for text, n := range w.names {
		n.ready = final || a.now-n.since >= patience || c.roleOf(c.name(text), &n.example, a.now) != unsettled
	}
	isReady := func(n *waitingName) bool { return n.ready }
	for i := 0; i < len(w.blocks) && len(r.samples) < most; i++ {
		b := &w.blocks[i]
		if !slices.ContainsFunc(b.names, isReady) {
			continue
		}
		r.readBlock(w.table.Get(b.key()), func(s *Sample) {
			if w.names[s.name].ready {
				r.samples = append(r.samples, *s)
				w.samples--
			} else {
				w.encode(s)
				r.labels = r.labels[:len(r.labels)-len(s.labels)]
			}
		})
		for _, n := range b.names {
			if n.ready {
				w.leave(n)
			}
		}
		if b.names = slices.DeleteFunc(b.names, isReady); len(b.names) > 0 {
			w.put(b)
		} else {
			w.table.Delete(b.key())
		}
	}
	w.blocks = slices.DeleteFunc(w.blocks, func(b block) bool { return len(b.names) == 0 })
}

// leave notes that one block no longer has the name.
func (w *waitingRoom) leave(n *waitingName) {
	w.indexBytes -= blockEntryBytes
	if n.blocks--; n.blocks == 0 {
		delete(w.names, n.example.name)
		w.indexBytes -= waitingNameBytes + len(n.example.name)
	}
}
