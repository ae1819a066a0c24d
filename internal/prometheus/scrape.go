package prometheus

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/state"
)

// A scrape holds the parts of a classic histogram that have one timestamp.
type scrape struct {
	time, start int64
	// heardAt is when its last new part came, by our clock.
	heardAt int64
	flags   scrapeFlags
	sum     float64
	count   float64
	// buckets are sorted by bound. Their counts are cumulative.
	buckets []bucket

	// These are not stored. isNew is set if the first part is in the current request.
	isNew    bool
	position int
}

type bucket struct{ bound, count float64 }

type scrapeFlags byte

const (
	hasSum scrapeFlags = 1 << iota
	hasCount
	// isSplit is set if the parts came in several requests.
	isSplit
	// isAgreed is set if the scrape before or after it has the same bounds.
	isAgreed
)

// maxBuckets is twenty times what the service takes. A scrape with more is never whole.
const maxBuckets = 4000

// addBucket reports false for a bound that the scrape has.
func (s *scrape) addBucket(b bucket) bool {
	i := len(s.buckets)
	if i > 0 && s.buckets[i-1].bound >= b.bound {
		var found bool
		if i, found = slices.BinarySearchFunc(s.buckets, b.bound, func(b bucket, bound float64) int { return cmp.Compare(b.bound, bound) }); found {
			return false
		}
	}
	if len(s.buckets) <= maxBuckets {
		s.buckets, s.flags = slices.Insert(s.buckets, i, b), s.flags&^isAgreed
	}
	return true
}

// set sets the sum or the count, and reports false if the scrape has it.
func (s *scrape) set(flag scrapeFlags, field *float64, value float64) bool {
	if s.flags&flag != 0 {
		return false
	}
	s.flags, *field = s.flags|flag, value
	return true
}

func (s *scrape) hasInfinity() bool {
	return len(s.buckets) > 0 && math.IsInf(s.buckets[len(s.buckets)-1].bound, 1)
}

// looksWhole reports whether the scrape has the parts that every histogram has. It may still
// lack a bucket.
func (s *scrape) looksWhole() bool {
	return s.flags&hasSum != 0 && s.flags&hasCount != 0 && s.hasInfinity() && len(s.buckets) <= maxBuckets
}

// observations returns the highest count among the parts.
func (s *scrape) observations() float64 {
	if s.hasInfinity() {
		return s.buckets[len(s.buckets)-1].count
	}
	most := s.count
	for _, b := range s.buckets {
		most = max(most, b.count)
	}
	return most
}

func (s *scrape) hasBounds(bounds []float64) bool {
	return slices.EqualFunc(s.buckets, bounds, func(b bucket, bound float64) bool { return b.bound == bound })
}

// isPartOf reports whether the scrape has some of the sorted bounds, and no others.
func (s *scrape) isPartOf(bounds []float64) bool {
	return len(s.buckets) < len(bounds) && !slices.ContainsFunc(s.buckets, func(b bucket) bool {
		_, found := slices.BinarySearch(bounds, b.bound)
		return !found
	})
}

func (s *scrape) appendBounds(to []float64) []float64 {
	for _, b := range s.buckets {
		to = append(to, b.bound)
	}
	return to
}

// lacks words what is missing, given the bounds that the histogram is known to have.
func (s *scrape) lacks(bounds []float64) string {
	var missing []string
	switch {
	case len(s.buckets) > maxBuckets:
		return fmt.Sprintf("it has over %d buckets, which is the limit", maxBuckets)
	case len(s.buckets) == 0:
		missing = append(missing, "buckets")
	case !s.hasInfinity():
		missing = append(missing, `bucket le="+Inf"`)
	case s.isPartOf(bounds):
		i := 0
		for s.buckets[i].bound == bounds[i] && i < len(s.buckets)-1 {
			i++
		}
		missing = append(missing, fmt.Sprintf(`bucket le="%g"`, bounds[i]))
	}
	if s.flags&hasSum == 0 {
		missing = append(missing, "_sum")
	}
	if s.flags&hasCount == 0 {
		missing = append(missing, "_count")
	}
	if len(missing) == 0 {
		return "no second scrape confirmed its buckets"
	}
	return "it has no " + strings.Join(missing, " and no ")
}

func (s *scrape) encode(e state.Encoder) state.Encoder {
	e = e.Int(s.time).Int(s.start).Int(s.heardAt).Byte(byte(s.flags)).Float(s.sum).Float(s.count).Uint(uint64(len(s.buckets)))
	for _, b := range s.buckets {
		e = e.Float(b.bound).Float(b.count)
	}
	return e
}

func decodeScrape(d *state.Decoder) scrape {
	s := scrape{position: NoPosition, time: d.Int(), start: d.Int(), heardAt: d.Int(), flags: scrapeFlags(d.Byte()), sum: d.Float(), count: d.Float()}
	s.buckets = make([]bucket, d.Len())
	for i := range s.buckets {
		s.buckets[i] = bucket{d.Float(), d.Float()}
	}
	return s
}
