package intake

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/wire"
)

// The cost of a request estimates the memory that it takes from the time it is decoded
// until the writer has stored or rejected its points.
const (
	// byteCost counts a byte as decoded, as encoded again, and in a spool record.
	byteCost = 3
	// packedCost is for a list of numbers, where one byte can become eight.
	packedCost = 16
	// stringCost is the header of a string in a list.
	stringCost  = 32
	messageCost = 128
	// pointCost is the writer's record of a point or of its loss.
	pointCost = 768

	maxDepth = 64
)

// A shape is what the estimate needs to know of a message type.
type shape struct {
	// fields is indexed by field number.
	fields []fieldShape
}

type fieldShape struct {
	message *shape
	list    bool
	numbers bool
	text    bool
	// label is set for a map of strings. An entry's cost follows from its length alone.
	label bool
	// toPoints is set if the field holds points, or messages that hold them.
	toPoints bool
	// divisible is set if one of its messages may be given as several, each with some of
	// the points, and mean the same.
	divisible bool
}

// indivisible names the fields whose messages are never divided: a reply counts series
// by their position, and a data point is one value.
var indivisible = []protoreflect.Name{"time_series", "points", "data_points", "quantile_values"}

// newShape describes a message type, in which the fields with the given names lead to points.
func newShape(root protoreflect.MessageDescriptor, toPoints ...protoreflect.Name) *shape {
	known := map[protoreflect.FullName]*shape{}
	var build func(protoreflect.MessageDescriptor) *shape
	build = func(message protoreflect.MessageDescriptor) *shape {
		if s := known[message.FullName()]; s != nil {
			return s
		}
		s := &shape{}
		known[message.FullName()] = s
		for i := range message.Fields().Len() {
			d := message.Fields().Get(i)
			f := fieldShape{list: d.IsList(), numbers: d.IsPacked(), text: d.Kind() == protoreflect.StringKind}
			if d.Message() != nil {
				f.label = d.IsMap() && d.MapValue().Kind() == protoreflect.StringKind
				f.message, f.toPoints = build(d.Message()), slices.Contains(toPoints, d.Name())
				f.divisible = f.toPoints && !slices.Contains(indivisible, d.Name())
			}
			s.fields = append(s.fields, make([]fieldShape, max(0, int(d.Number())+1-len(s.fields)))...)
			s.fields[d.Number()] = f
		}
		return s
	}
	return build(root)
}

// of returns the zero shape for an unknown field.
func (s *shape) of(f *wire.Reader) fieldShape {
	if int(f.Number) >= len(s.fields) {
		return fieldShape{}
	}
	shape := s.fields[f.Number]
	if f.Type != protowire.BytesType {
		return fieldShape{list: shape.list}
	}
	return shape
}

// An estimate is the cost of a message, and how many points it can give.
type estimate struct{ cost, points int }

// estimate reads an encoded message without decoding it. Each point is also charged for
// the fields that it shares with others, such as a resource, because it is encoded with them.
func (s *shape) estimate(message []byte, depth int) (estimate, error) {
	if depth > maxDepth {
		return estimate{}, fmt.Errorf("the body's messages are nested more than %d deep", maxDepth)
	}
	total, shared := estimate{cost: messageCost}, 0
	f := wire.Read(message)
	for f.Next() {
		shape := s.of(&f)
		if !shape.toPoints {
			shared += len(f.Whole())
		}
		switch {
		case shape.label:
			total.cost += messageCost + byteCost*len(f.Value())
		case shape.message != nil:
			inner, err := shape.message.estimate(f.Value(), depth+1)
			if err != nil {
				return estimate{}, err
			}
			if shape.toPoints && inner.points == 0 {
				inner = estimate{inner.cost + pointCost, 1}
			}
			total.cost, total.points = total.cost+inner.cost, total.points+inner.points
		case shape.numbers:
			total.cost += packedCost * len(f.Whole())
		case shape.list:
			total.cost += stringCost + byteCost*len(f.Whole())
		default:
			total.cost += byteCost * len(f.Whole())
		}
	}
	if f.Err != nil {
		return estimate{}, errProtobuf(f.Err)
	}
	total.cost += total.points * shared
	return total, nil
}

func errProtobuf(err error) error { return fmt.Errorf("the body is not valid protobuf: %w", err) }
