package intake

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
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
	f := fields{message: encoded}
	for f.next() {
		switch {
		case f.is(pointInterval) && s.decodeInterval(f.value()):
			s.point.Interval = &s.interval
		case f.is(pointValue) && merge(f.value(), &s.value):
			s.point.Value = &s.value
		default:
			return nil
		}
	}
	if f.err != nil {
		return nil
	}
	s.list[0] = &s.point
	return s.list[:]
}

func (s *pointSlot) decodeInterval(encoded []byte) bool {
	f := fields{message: encoded}
	for f.next() {
		switch {
		case f.is(intervalEnd) && merge(f.value(), &s.end):
			s.interval.EndTime = &s.end
		case f.is(intervalStart) && merge(f.value(), &s.start):
			s.interval.StartTime = &s.start
		default:
			return false
		}
	}
	return f.err == nil
}

func merge(encoded []byte, into proto.Message) bool {
	return proto.UnmarshalOptions{Merge: true, AllowPartial: true}.Unmarshal(encoded, into) == nil
}
