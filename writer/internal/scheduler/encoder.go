package scheduler

import (
	"bytes"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/series"
)

// maxBundleBytes ends a bundle of large points early, so that an Encoder stays small.
const maxBundleBytes = 1 << 20

// Encoder makes the points of one Write after another. It is not safe for concurrent use.
// The zero value is ready for Begin.
type Encoder struct {
	pool pool
	// series counts the Write's series, and fullRequest those of a bundle.
	series, fullRequest int
	// head is the Head of the last point, which is of series headOf.
	head   []byte
	headOf int

	// These hold the bundle that is being filled.
	wire   []byte
	points []*Point
	spans  []series.Span
}

// Begin starts a Write of that many series.
func (e *Encoder) Begin(series, fullRequest int) { e.series, e.fullRequest = series, fullRequest }

// Encode returns a new point, and how many bytes it may hold. ts is the Write's series at
// index. The point's Encoded is complete only after End.
func (e *Encoder) Encode(index int, id *series.Identity, ts *monitoringpb.TimeSeries, point int) (p *Point, size int, err error) {
	sharesHead := e.head != nil && e.headOf == index
	if sharesHead {
		id = nil
	}
	wire, span, err := series.Encode(e.wire, id, ts, point)
	if err != nil {
		return nil, 0, err
	}
	p = e.pool.get()
	p.reusable = len(ts.Points) == 1

	// A bundle starts only if the Write has the series to fill it.
	if len(ts.Points) == 1 && (len(e.points) > 0 || e.series-index >= e.fullRequest) {
		if len(e.points) == 0 {
			wire = slices.Grow(wire, min(e.fullRequest*len(wire), maxBundleBytes))
		}
		e.wire, e.points, e.spans = wire, append(e.points, p), append(e.spans, span)
		if len(e.points) == e.fullRequest || len(wire) >= maxBundleBytes {
			e.closeBundle()
		}
		// The point may leave the bundle, for an allocation that is rounded up.
		return p, span.Size() + span.Size()/5, nil
	}
	e.wire, p.Encoded = wire[:len(e.wire)], span.In(wire).CopyTo(p.Encoded.Head)
	if sharesHead {
		p.Encoded.Head = e.head
	}
	e.head, e.headOf = p.Encoded.Head, index
	return p, len(p.Encoded.Head) + cap(p.Encoded.Body), nil
}

// End completes the Write's points.
func (e *Encoder) End() {
	if e.head = nil; len(e.points) > 0 {
		e.closeBundle()
	}
}

func (e *Encoder) closeBundle() {
	b := &bundle{wire: bytes.Clone(e.wire), points: slices.Clone(e.points)}
	for i, p := range b.points {
		p.bundle, p.Encoded = b, e.spans[i].In(b.wire)
	}
	clear(e.points)
	e.wire, e.points, e.spans = e.wire[:0], e.points[:0], e.spans[:0]
}
