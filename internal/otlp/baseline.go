package otlp

import "github.com/tsgate/tsgate/internal/series"

// run is what a baseline's entry knows of the points measured from it.
type run struct {
	// since is the end of the point that began the run.
	since int64
	// last is the newest point's value before the baseline was subtracted, without buckets.
	last value
}

// placement is what became of a cumulative point.
type placement int

const (
	// placed means that the point has a start time and can be written.
	placed placement = iota
	// becameBaseline means that later points are measured from this one.
	becameBaseline
	// beforeBaseline means that the point is older than the series' baseline.
	beforeBaseline
)

func (p *point) hasStart() bool { return p.start != 0 && p.start < p.end }

// place gives a cumulative point its start time, and subtracts the series' baseline if
// it has one. It follows the Collector's normalisation, whose steps docs/otlp.md lists.
//
// Only a point newer than all before it changes the state. So a point that is sent
// again is placed as it was the first time, and is never taken for a reset.
func (s *state) place(key series.Key, p *point, now int64) placement {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.get(key)
	switch {
	case e == nil || e.run == nil:
		if p.hasStart() {
			return placed
		}
		return s.setBaseline(key, p, now)
	case p.hasStart() && p.start > e.run.since:
		// The program has restarted, and this time says when.
		s.forget(key)
		return placed
	case p.end <= e.end:
		return e.placeOld(p)
	case !p.value.sameLayout(e.value):
		return s.setBaseline(key, p, now)
	case p.start >= p.end, p.start == 0 && p.value.fellFrom(e.run.last), !p.value.covers(e.value):
		e.start, e.value, e.run.since = p.end-resetGap, p.value.zero(), p.end
	}
	e.end, e.run.last = p.end, value{integer: p.value.integer, double: p.value.double}
	s.put(key, e, now)
	e.measure(p)
	return placed
}

func (v value) fellFrom(last value) bool { return v.integer < last.integer || v.double < last.double }

func (s *state) setBaseline(key series.Key, p *point, now int64) placement {
	s.hasBaselines.Store(true)
	last := value{integer: p.value.integer, double: p.value.double}
	s.put(key, &entry{start: p.end, end: p.end, value: p.value.clone(), run: &run{p.end, last}}, now)
	return becameBaseline
}

// placeOld places a point that is not the series' newest.
func (e *entry) placeOld(p *point) placement {
	switch {
	case p.end == e.start:
		return becameBaseline
	case p.end < e.start || !p.value.sameLayout(e.value) || !p.value.covers(e.value):
		return beforeBaseline
	}
	e.measure(p)
	return placed
}

func (e *entry) measure(p *point) {
	p.start = e.start
	p.value.subtract(e.value)
}
