package intake

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/wire"
)

// The fields of a CreateTimeSeriesRequest.
const requestSeries, requestName = 2, 3

var seriesRequest = sync.OnceValue(func() *shape {
	return newShape(new(monitoringpb.CreateTimeSeriesRequest).ProtoReflect().Descriptor(), "time_series", "points")
})

// A SeriesRequest is a CreateTimeSeriesRequest that has been measured but not decoded.
type SeriesRequest struct {
	// Name is the request's name field, and Len the number of its series.
	Name string
	Len  int

	gate *Gate
	body []byte
	cost int
}

// A Piece is some of a request's series.
type Piece struct {
	Series []*monitoringpb.TimeSeries
	// Positions holds the index of each series in the request.
	Positions []int
}

// Series measures an encoded CreateTimeSeriesRequest.
func (g *Gate) Series(body []byte) (*SeriesRequest, error) {
	total, err := seriesRequest().estimate(body, 0)
	if err = cmp.Or(err, g.checkTotal(total.cost)); err != nil {
		return nil, err
	}
	r := &SeriesRequest{gate: g, body: body, cost: total.cost}
	for f := wire.Read(body); f.Next(); {
		if f.Is(requestSeries) {
			r.Len++
		} else if f.Is(requestName) {
			r.Name = string(f.Value())
		}
	}
	return r, nil
}

// An entry is a series that has not been decoded. It is small, because the entries of a
// request are not charged.
type entry struct {
	// end is the end time of its first point, in microseconds.
	end int64
	// offset is where its field starts in the body.
	offset, position int32
}

// Decode calls store with the request's series, which are valid only during the call.
//
// A request that fits in memory is one piece. A larger one comes in several, oldest
// first, so that the writer gets the points of each series in order.
func (r *SeriesRequest) Decode(ctx context.Context, store func(Piece) error) error {
	whole := r.cost <= r.gate.PieceCost()
	entries := make([]entry, 0, r.Len)
	for f := wire.Read(r.body); f.Next(); {
		if f.Is(requestSeries) {
			e := entry{offset: int32(f.Start), position: int32(len(entries))}
			if !whole {
				e.end = firstEnd(f.Value())
			}
			entries = append(entries, e)
		}
	}
	if whole {
		return r.decodePiece(ctx, entries, r.cost, store)
	}

	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.end, b.end), cmp.Compare(a.position, b.position)) })
	shape, first, cost := seriesRequest().fields[requestSeries].message, 0, 0
	for i, e := range entries {
		size, _ := shape.estimate(r.encoded(e), 1) // Series has read it without error
		more := size.cost + pointCost + len(r.Name)
		if i > first && cost+more > r.gate.PieceCost() {
			if err := r.decodePiece(ctx, entries[first:i], cost, store); err != nil {
				return err
			}
			first, cost = i, 0
		}
		cost += more
	}
	return r.decodePiece(ctx, entries[first:], cost, store)
}

func (r *SeriesRequest) encoded(e entry) []byte {
	f := wire.Read(r.body[e.offset:])
	f.Next()
	return f.Value()
}

func (r *SeriesRequest) decodePiece(ctx context.Context, entries []entry, cost int, store func(Piece) error) error {
	return r.gate.Decoding(ctx, cost, func() error {
		d := decoders.Get().(*decoder)
		defer d.release()
		piece := Piece{make([]*monitoringpb.TimeSeries, len(entries)), make([]int, len(entries))}
		for i, e := range entries {
			ts, err := d.decode(r.encoded(e))
			if err != nil {
				return errProtobuf(err)
			}
			piece.Series[i], piece.Positions[i] = ts, int(e.position)
		}
		return store(piece)
	})
}

// firstEnd returns the end time of an encoded series' first point, in microseconds.
func firstEnd(message []byte) int64 {
	for _, number := range []protowire.Number{seriesPoints, pointInterval, intervalEnd} {
		f := wire.Read(message)
		if !f.Find(number) {
			return math.MinInt64
		}
		message = f.Value()
	}
	var end timestamppb.Timestamp
	_ = proto.Unmarshal(message, &end) // the error is reported when the series is decoded
	return end.AsTime().UnixMicro()
}
