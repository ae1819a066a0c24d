package prometheus

import (
	"cmp"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// A histogram is one series of a histogram, as its row of state.PrometheusSeries has it.
// The row is read once and written once for each request.
type histogram struct {
	key series.Key
	// series has the family's name. It is stored only with parts, for Due.
	series Series
	// rowBytes is 0 if there is no row yet.
	rowBytes int

	// bounds are those of the last point, with +Inf. They have held since the time boundsFrom.
	bounds     []float64
	boundsFrom int64
	// doubted are the bounds of the last scrape that was given up for lack of a bucket.
	doubted []float64
	// settled is the time of the last scrape that was written or given up.
	settled int64
	// observations and split are those of the last point.
	observations float64
	split        bool
	// nativeAt is the time of the series' last native sample.
	nativeAt int64

	// scrapes are the ones that wait, in order of time.
	scrapes   []scrape
	exemplars []Exemplar
}

const (
	// maxScrapes is more than one shard of Prometheus can be ahead of another.
	maxScrapes = 4000
	// shrinkWait is how long a histogram waits for a bucket that it had before. The likeliest
	// cause is a shard that is stuck.
	shrinkWait = 5 * minute
	// nativeLife is how long a native sample keeps the classic form of its series out.
	nativeLife = 5 * minute
)

// histogramOf returns the histogram of a family that a series belongs to.
func (a *Assembler) histogramOf(family string, s *Series) *histogram {
	h := a.histogramAt(a.keyOf(family, s))
	if h.series.target == nil {
		r, first := a.request, len(a.request.labels)
		for _, l := range s.labels {
			if l.Name != boundLabel {
				r.labels = append(r.labels, l)
			}
		}
		h.series = Series{name: family, target: s.target, labels: slices.Clip(r.labels[first:])}
	}
	return h
}

func (a *Assembler) histogramAt(key series.Key) *histogram {
	h := a.open[key]
	if h == nil {
		if len(a.open) == len(a.histograms) {
			a.histograms = append(a.histograms, new(histogram))
		}
		h = a.histograms[len(a.open)]
		a.open[key] = h
		a.load(h, key)
	}
	return h
}

func (a *Assembler) addPart(n *name, s *Sample) {
	h := a.histogramOf(n.base, &s.Series)
	i, found := slices.BinarySearchFunc(h.scrapes, s.Time, func(s scrape, time int64) int { return cmp.Compare(s.time, time) })
	if !found {
		h.scrapes = slices.Insert(h.scrapes, i, scrape{time: s.Time, isNew: true, position: s.Position, buckets: make([]bucket, 0, len(h.bounds))})
	}
	to := &h.scrapes[i]
	var added bool
	switch n.suffix {
	case "_sum":
		added = to.set(hasSum, &to.sum, s.Value)
	case "_count":
		added = to.set(hasCount, &to.count, s.Value)
	default:
		bound, _ := s.number(boundLabel)
		added = to.addBucket(bucket{bound, s.Value})
	}
	switch {
	case added:
		to.heardAt, to.start = a.now, cmp.Or(to.start, s.Start)
		if !to.isNew {
			to.flags, to.position = to.flags|isSplit, s.Position
		}
	case a.whole:
		a.request.Refuse(s.Series, s.Position, s.fault(rule.SeriesDuplicate, "the page has this sample twice"))
	}
}

// A verdict is what to do with a scrape now.
type verdict uint8

const (
	// write makes it a point.
	write verdict = iota
	// hold keeps it, and all after it. It is likely whole, and may be the only sign of a reset.
	hold
	// await keeps it until its other parts come, or a later scrape is written.
	await
	// giveUp counts it as lost.
	giveUp
)

// judge decides on a scrape. next is the next one that looks whole, or nil.
//
// Nothing in a scrape says how many buckets it has. So a scrape is whole if it has the bounds
// of the last point. Other bounds are believed once two scrapes agree, and the slowest shard
// has had the time to add to the first.
func (a *Assembler) judge(h *histogram, s, next *scrape, quiet int64, final bool) verdict {
	choose := func(wait int64, before, after verdict) verdict {
		if quiet >= wait || final {
			return after
		}
		return before
	}
	if !s.looksWhole() {
		return choose(patience, await, giveUp)
	}
	restarted, sharded := s.observations() < h.observations, h.split || s.flags&isSplit != 0
	switch known := s.hasBounds(h.bounds); {
	case a.whole, known && (!restarted || !sharded):
		return write
	case known:
		// The new process may have more buckets, on their way in another shard.
		return choose(shardSkew, hold, write)
	}

	var nextBounds []float64
	if next != nil {
		nextBounds = next.appendBounds(nil)
	}
	if s.hasBounds(nextBounds) {
		s.flags, next.flags = s.flags|isAgreed, next.flags|isAgreed
	}
	agreed, shrunk := s.flags&isAgreed != 0 || s.hasBounds(h.doubted), s.isPartOf(h.bounds)
	switch {
	case agreed && shrunk && (sharded || !restarted):
		if final && quiet < shrinkWait {
			return giveUp
		}
		return choose(shrinkWait, await, write)
	case agreed && sharded:
		return choose(stallWait, hold, write)
	case agreed:
		return choose(shardSkew, hold, write)
	case shrunk || s.isPartOf(nextBounds):
		return choose(patience, await, giveUp)
	case final && quiet < shardSkew:
		return giveUp
	}
	// A target may be scraped only once, or seldom. No part comes this late.
	return choose(patience, hold, write)
}

// advance writes the scrapes that are whole, and gives up those that never will be.
func (a *Assembler) advance(h *histogram, final bool) {
	if len(h.scrapes) == 0 {
		return
	}
	undisturbed, settled := a.undisturbedSince(h.series.target.project()), h.settled
	all, kept := h.scrapes, h.scrapes[:0]
	next, holding := 0, false
	for i := range all {
		s := &all[i]
		for next <= i || next < len(all) && !all[next].looksWhole() {
			next++
		}
		var following *scrape
		if next < len(all) {
			following = &all[next]
		}
		switch {
		case h.nativeAt != 0 && s.time < h.nativeAt+nativeLife:
			// The target is scraped in both forms, which would be one series.
			continue
		case s.isNew && s.time <= settled:
			a.replayed(h, s)
			continue
		}
		decided := hold
		if len(all)-i > maxScrapes && !s.looksWhole() {
			decided = giveUp
		} else if !holding {
			decided = a.judge(h, s, following, a.now-max(s.heardAt, undisturbed), final)
		}
		switch decided {
		case write:
			a.supersede(h, kept, s)
			a.write(h, s)
			kept = kept[:0]
		case giveUp:
			a.giveUp(h, s)
		case hold, await:
			holding = decided == hold
			kept = append(kept, *s)
		}
	}
	clear(all[len(kept):])
	h.scrapes = kept
}

// replayed takes parts that are no later than a settled scrape, so that none is a loss.
func (a *Assembler) replayed(h *histogram, s *scrape) {
	if s.looksWhole() && s.hasBounds(h.bounds) {
		a.emitClassic(h, s)
		return
	}
	if len(h.bounds) == 0 || s.time < h.boundsFrom {
		return
	}
	// A bucket that comes after its point shows that the bounds were learned too soon.
	for _, b := range s.buckets {
		if i, found := slices.BinarySearch(h.bounds, b.bound); !found && len(h.bounds) < maxBuckets {
			h.bounds = slices.Insert(h.bounds, i, b.bound)
		}
	}
}

// supersede ends the earlier scrapes that still lack parts. The later one holds their
// counts, unless the target restarted in between. A bucket's samples come in order, so two
// that agree are then known to be whole.
func (a *Assembler) supersede(h *histogram, earlier []scrape, later *scrape) {
	restarted, last := false, h.observations
	for i := range earlier {
		if s := &earlier[i]; s.hasInfinity() {
			restarted, last = restarted || s.observations() < last, s.observations()
		} else {
			last = max(last, s.observations())
		}
	}
	restarted = restarted || later.observations() < last
	for i := range earlier {
		switch s := &earlier[i]; {
		case s.flags&isAgreed != 0 && restarted:
			a.write(h, s)
		case restarted:
			a.giveUp(h, s)
		}
	}
}

func (a *Assembler) write(h *histogram, s *scrape) {
	a.emitClassic(h, s)
	if !s.hasBounds(h.bounds) {
		h.bounds, h.boundsFrom = s.appendBounds(h.bounds[:0]), s.time
	}
	h.observations, h.split, h.doubted = s.observations(), s.flags&isSplit != 0, h.doubted[:0]
	a.settle(h, s)
}

func (a *Assembler) giveUp(h *histogram, s *scrape) {
	position, when := s.position, ""
	if !a.whole {
		// The fault is in the request that never came.
		position, when = NoPosition, " at "+time.UnixMilli(s.time).UTC().Format(time.RFC3339Nano)
	}
	a.request.Refuse(h.series, position, h.series.fault(rule.HistogramIncomplete, "the histogram%s is not whole: %s", when, s.lacks(h.bounds)))
	if s.looksWhole() {
		h.doubted = s.appendBounds(h.doubted[:0])
	}
	a.settle(h, s)
}

// settle ignores a time in the future, which would make every later scrape look like a replay.
func (a *Assembler) settle(h *histogram, s *scrape) {
	if !a.isFuture(s.time) {
		h.settled = max(h.settled, s.time)
	}
}

func (a *Assembler) isFuture(time int64) bool {
	return time > a.now+a.cfg.Limits.PointLead.Milliseconds()
}

// save writes the row. Past the bound on memory, a new histogram gets none. Known ones have
// as much again for their parts.
func (a *Assembler) save(h *histogram) {
	defer h.release()
	if a.whole || h.rowBytes == 0 && len(h.scrapes)+len(h.bounds) == 0 && h.nativeAt+h.settled == 0 {
		return
	}
	a.row = h.encode(a.row[:0], a.now)
	isNew := h.rowBytes == 0
	if used := a.rows.Bytes(); isNew && used > a.cfg.Memory || len(a.row) > h.rowBytes && used > 2*a.cfg.Memory {
		for i := range h.scrapes {
			a.request.Refuse(h.series, h.scrapes[i].position, h.series.fault(rule.SeriesLimit, "the relay has no memory left for the parts of histograms"))
		}
		if isNew {
			return
		}
		h.scrapes, h.exemplars = h.scrapes[:0], nil
		a.row = h.encode(a.row[:0], a.now)
	}
	a.rows.Put(h.key, a.row)
	if len(h.scrapes) == 0 {
		delete(a.wakeAt, h.key)
	} else {
		a.wakeAt[h.key], a.request.Batch.Waits = a.nextWait(h), true
	}
}

// nextWait returns the first time to come at which a scrape's verdict may change.
func (a *Assembler) nextWait(h *histogram) int64 {
	first, undisturbed := a.now+shrinkWait, a.undisturbedSince(h.series.target.project())
	for i := range h.scrapes {
		for _, wait := range [...]int64{shardSkew, stallWait, patience, shrinkWait} {
			if at := max(h.scrapes[i].heardAt, undisturbed) + wait; at > a.now {
				first = min(first, at)
			}
		}
	}
	return first
}

// release lets go of the request's strings.
func (h *histogram) release() {
	clear(h.scrapes)
	h.series, h.exemplars = Series{}, nil
}

func (h *histogram) encode(e state.Encoder, now int64) state.Encoder {
	kind, split := histogramRow, byte(0)
	if len(h.scrapes) > 0 {
		kind = partsRow
	}
	if h.split {
		split = 1
	}
	e = e.Byte(byte(kind)).Int(now).Int(h.boundsFrom).Int(h.settled).Int(h.nativeAt).Float(h.observations).Byte(split)
	e = encodeExemplars(encodeFloats(encodeFloats(e, h.bounds), h.doubted), h.exemplars)
	if kind == partsRow {
		e = h.series.encode(e, nil)
		for i := range h.scrapes {
			e = h.scrapes[i].encode(e)
		}
	}
	return e
}

func (a *Assembler) load(h *histogram, key series.Key) {
	row := a.rows.Get(key)
	d := state.NewDecoder(row)
	kind := rowKind(d.Byte())
	d.Int()
	*h = histogram{
		key: key, rowBytes: len(row), scrapes: h.scrapes[:0],
		boundsFrom: d.Int(), settled: d.Int(), nativeAt: d.Int(), observations: d.Float(), split: d.Byte() != 0,
		bounds: decodeFloats(&d, h.bounds[:0]), doubted: decodeFloats(&d, h.doubted[:0]), exemplars: decodeExemplars(&d),
	}
	if kind == partsRow {
		h.series = a.request.decodeSeries(&d, nil)
		for !d.Empty() {
			h.scrapes = append(h.scrapes, decodeScrape(&d))
		}
	}
}

func encodeFloats(e state.Encoder, floats []float64) state.Encoder {
	e = e.Uint(uint64(len(floats)))
	for _, f := range floats {
		e = e.Float(f)
	}
	return e
}

func decodeFloats(d *state.Decoder, to []float64) []float64 {
	for range d.Len() {
		to = append(to, d.Float())
	}
	return to
}
