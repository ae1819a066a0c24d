package intake

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/wire"
)

// export is the shape of an OTLP export. MetricsData has the same encoding as
// ExportMetricsServiceRequest.
var export = sync.OnceValue(func() *shape {
	return newShape(new(metricspb.MetricsData).ProtoReflect().Descriptor(),
		"resource_metrics", "scope_metrics", "metrics",
		"gauge", "sum", "histogram", "exponential_histogram", "summary", "data_points", "quantile_values")
})

// DecodeExport calls store with the resources of an encoded OTLP export. They must not
// be changed.
//
// An export that fits in memory is one call. A larger one comes as several exports, in
// its own order, each with a copy of the resource, scope and metric of its data points.
func (g *Gate) DecodeExport(ctx context.Context, body []byte, store func([]*metricspb.ResourceMetrics) error) error {
	total, err := export().estimate(body, 0)
	if err = cmp.Or(err, g.checkTotal(total.cost)); err != nil {
		return err
	}
	decode := func(piece []byte, cost int) error {
		return g.Decoding(ctx, cost, func() error {
			resources, err := otlp.Decode(piece)
			if err != nil {
				resources, err = otlp.Decode(export().withValidText(piece))
			}
			if err != nil {
				return errProtobuf(err)
			}
			return store(resources)
		})
	}
	if total.cost <= g.PieceCost() {
		return decode(body, total.cost)
	}
	return export().split(body, g.PieceCost(), 0, func(piece []byte) error {
		size, _ := export().estimate(piece, 0) // the whole was read without error
		return decode(piece, size.cost)
	})
}

// replacement stands for invalid UTF-8, as it does in Google's exporters.
var replacement = []byte("\uFFFD")

// withValidText returns a copy of a message whose strings are valid UTF-8. A Collector
// passes on any bytes, and protobuf would refuse the whole export for one of them.
func (s *shape) withValidText(message []byte) (valid []byte) {
	for f := wire.Read(message); f.Next(); {
		switch shape := s.of(&f); {
		case shape.message != nil:
			valid = wire.Append(valid, f.Number, shape.message.withValidText(f.Value()))
		case shape.text:
			valid = wire.Append(valid, f.Number, bytes.ToValidUTF8(f.Value(), replacement))
		default:
			valid = append(valid, f.Whole()...)
		}
	}
	return valid
}

// split divides a valid message into messages that cost about limit. Each has some of
// the fields that lead to points, and all of the others. inherited is the number of
// bytes that the messages around this one add to each point.
func (s *shape) split(message []byte, limit, inherited int, emit func([]byte) error) error {
	var shared []byte
	for f := wire.Read(message); f.Next(); {
		if !s.of(&f).toPoints {
			shared = append(shared, f.Whole()...)
		}
	}
	inherited += len(shared)
	piece, cost := slices.Clone(shared), 0
	flush := func() (err error) {
		if len(piece) > len(shared) {
			err = emit(piece)
		}
		piece, cost = piece[:len(shared)], 0
		return err
	}

	for f := wire.Read(message); f.Next(); {
		child := s.of(&f)
		if !child.toPoints {
			continue
		}
		size, _ := child.message.estimate(f.Value(), 0)
		more := size.cost + max(1, size.points)*inherited
		if size.points == 0 {
			more += pointCost
		}
		if cost+more > limit {
			if err := flush(); err != nil {
				return err
			}
		}
		if more <= limit || !child.divisible || size.points <= 1 {
			piece, cost = append(piece, f.Whole()...), cost+more
			continue
		}
		err := child.message.split(f.Value(), limit, inherited, func(part []byte) error {
			piece = wire.Append(piece, f.Number, part)
			return flush()
		})
		if err != nil {
			return err
		}
	}
	return flush()
}
