package intake

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/wire"
)

// A pointSlot holds the messages of a series' first point, for reuse.
type pointSlot struct {
	list       [1]*monitoringpb.Point
	point      monitoringpb.Point
	interval   monitoringpb.TimeInterval
	start, end timestamppb.Timestamp
	value      monitoringpb.TypedValue
}

// decode returns a list of that one point, or nil if its encoding is unusual or invalid.
// The slot must be empty.
func (s *pointSlot) decode(encoded []byte) []*monitoringpb.Point {
	f := wire.Read(encoded)
	for f.Next() {
		switch {
		case f.Is(pointInterval) && s.decodeInterval(f.Value()):
			s.point.Interval = &s.interval
		case f.Is(pointValue) && merge(f.Value(), &s.value):
			s.point.Value = &s.value
		default:
			return nil
		}
	}
	if f.Err != nil {
		return nil
	}
	s.list[0] = &s.point
	return s.list[:]
}

func (s *pointSlot) decodeInterval(encoded []byte) bool {
	f := wire.Read(encoded)
	for f.Next() {
		switch {
		case f.Is(intervalEnd) && merge(f.Value(), &s.end):
			s.interval.EndTime = &s.end
		case f.Is(intervalStart) && merge(f.Value(), &s.start):
			s.interval.StartTime = &s.start
		default:
			return false
		}
	}
	return f.Err == nil
}

func merge(encoded []byte, into proto.Message) bool {
	return proto.UnmarshalOptions{Merge: true, AllowPartial: true}.Unmarshal(encoded, into) == nil
}
