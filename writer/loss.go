package writer

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// Loss is a point that was rejected or dropped, or that may or may not have been stored.
type Loss struct {
	// Series and Point are indexes into the request. Point is -1 for a series that has
	// no points. Both are -1 for a point that an earlier writer left in the spool, or
	// that could not be read back from it.
	Series, Point int
	State         State
	Rule          validate.Rule
	// Message is for people, and its words may change.
	Message string
	// Redundant is set if the very same point was kept, so that no data is lost.
	Redundant bool
	// Superseded is set if a later point of the series stands in for this one, so that only
	// resolution is lost. Either the point came too soon and was thinned, or it is cumulative
	// and a later point with the same start time is waiting or written.
	Superseded bool
	// Project is the id of the request's project. It is empty if the name was invalid.
	Project string
	// Source is what [WithSource] was given. It is not kept in the spool across a restart.
	Source string
	// Service is set if the point was for CreateServiceTimeSeries.
	Service bool

	name    string
	encoded series.Encoded
	cause   *scheduler.Cause
}

// Request returns a new request that holds the lost point alone, to inspect, save or
// write again. It has no series if the point could not be read from the spool.
func (l Loss) Request() *monitoringpb.CreateTimeSeriesRequest {
	req := &monitoringpb.CreateTimeSeriesRequest{Name: l.name}
	if l.cause != nil && l.cause.Refused != nil {
		req.TimeSeries = append(req.TimeSeries, proto.CloneOf(l.cause.Refused))
	} else if ts, err := l.encoded.Decode(); err == nil && l.encoded.Size() > 0 {
		req.TimeSeries = append(req.TimeSeries, ts)
	}
	return req
}

// Status returns the code and the words with which the service refused the point, or would have.
func (l Loss) Status() *status.Status {
	if l.cause == nil {
		return status.New(codes.Unknown, l.Message)
	}
	return status.New(l.code(), l.cause.Text)
}

func (l Loss) code() codes.Code {
	if l.cause.Rule == rule.InvalidUTF8 {
		return codes.InvalidArgument // gRPC's INTERNAL would invite a retry
	}
	return l.cause.Code
}

// LostData reports whether the loss cost data. It did unless it is Redundant or Superseded.
func (l Loss) LostData() bool { return !l.Redundant && !l.Superseded }
