package relay

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// noSeries has the service's wording.
var noSeries = grpcstatus.New(codes.InvalidArgument, "Request was missing field timeSeries.")

// WriteSeries takes a CreateTimeSeries or CreateServiceTimeSeries call.
func (r *Relay) WriteSeries(ctx context.Context, name string, service bool, unread server.Body) error {
	failure, err := r.writeSeries(ctx, name, service, unread)
	if err != nil {
		return r.refuseWrite(ctx, err)
	}
	return failure.Err()
}

// writeSeries returns the partial failure, if any, of a request that was taken.
func (r *Relay) writeSeries(ctx context.Context, name string, service bool, unread server.Body) (*grpcstatus.Status, error) {
	body, err := r.gate.Receive(ctx, unread, intake.TimeSeries)
	if err != nil {
		return nil, err
	}
	defer body.Release()
	req, err := r.gate.Series(body.Bytes)
	if err != nil {
		return nil, err
	}
	if name == "" {
		name = req.Name
	}
	if err := r.checkName(name); err != nil {
		return nil, err
	}
	if req.Len == 0 {
		return noSeries, nil
	}

	client := callerOf(ctx)
	options := []writer.WriteOption{writer.WithSource(client)}
	if service {
		options = append(options, writer.WithService())
	}
	var failure partialFailure
	err = req.Decode(ctx, func(piece intake.Piece) error {
		r.descriptors.fillKinds(name, piece.Series)
		losses, err := r.store(ctx, &monitoringpb.CreateTimeSeriesRequest{Name: name, TimeSeries: piece.Series}, options...)
		if err == nil {
			failure.add(piece, losses)
			r.tracker.Received(client, pointsIn(piece.Series))
		}
		return err
	})
	return failure.status(req.Len), err
}

// checkName returns an error unless a name is projects/ID, and callers may use that project.
func (r *Relay) checkName(name string) error {
	project, ok := series.Project(name)
	if !ok {
		return errors.New("name must begin with '{resource_container_type}/{resource_container_id}', got: " + series.Truncate(name, exampleText))
	}
	return r.access.checkProject(project)
}

func pointsIn(all []*monitoringpb.TimeSeries) (points int) {
	for _, ts := range all {
		points += max(1, len(ts.GetPoints()))
	}
	return points
}

const (
	// A reply travels in gRPC's headers. Java and the C core take 8 KiB of them by default,
	// and turn more into another error. maxReplyBytes leaves room for the other headers.
	maxReplyBytes = 7 << 10
	// After distinctReasons parts, a series joins the last part of its rule.
	distinctReasons = 16
	exampleLabels   = 40
	exampleText     = 200
)

// A partialFailure gathers the series of one request that broke a rule. Like the
// service, it counts series: one fails if any of its points did.
type partialFailure struct {
	parts []reply.Refusal
	rules []validate.Rule
}

func (f *partialFailure) add(piece intake.Piece, losses []writer.Loss) {
	for _, loss := range slices.CompactFunc(losses, func(a, b writer.Loss) bool { return a.Series == b.Series }) {
		part := f.partFor(loss, piece.Series[loss.Series])
		part.Series = append(part.Series, piece.Positions[loss.Series])
	}
}

func (f *partialFailure) partFor(loss writer.Loss, ts *monitoringpb.TimeSeries) *reply.Refusal {
	st := loss.Status()
	for i, id := range slices.Backward(f.rules) {
		if id == loss.Rule && (f.parts[i].Reason == st.Message() || len(f.parts) >= distinctReasons) {
			return &f.parts[i]
		}
	}
	part := reply.Refusal{Example: example(ts), Code: st.Code(), Reason: st.Message()}
	f.parts, f.rules = append(f.parts, part), append(f.rules, loss.Rule)
	return &f.parts[len(f.parts)-1]
}

// status returns nil if no series failed. A reply that is too long gives up its detail
// first, and the indexes of its series last. It always keeps its summary.
func (f *partialFailure) status(total int) *grpcstatus.Status {
	if st := reply.PartialFailure(total, f.parts); headerBytes(st) <= maxReplyBytes {
		return st
	}
	parts := f.oneForEachRule()
	if st := reply.PartialFailure(total, parts); headerBytes(st) <= maxReplyBytes {
		return st
	}
	for i := range parts {
		parts[i].Example = nil
	}
	st := reply.PartialFailure(total, parts)
	for keep := maxReplyBytes / 2; headerBytes(st) > maxReplyBytes; keep -= keep / 8 {
		cut := st.Proto()
		cut.Message = series.Truncate(cut.Message, keep) + "..."
		st = grpcstatus.FromProto(cut)
	}
	return st
}

// oneForEachRule returns the first part of each rule, with all of that rule's series.
func (f *partialFailure) oneForEachRule() (parts []reply.Refusal) {
	places := map[validate.Rule]int{}
	for i, part := range f.parts {
		if at, seen := places[f.rules[i]]; seen {
			parts[at].Series = slices.Concat(parts[at].Series, part.Series)
		} else {
			places[f.rules[i]], parts = len(parts), append(parts, part)
		}
	}
	return parts
}

// headerBytes returns the size of a status in gRPC's headers. They have it whole in
// base64, and its message again with percent escapes.
func headerBytes(st *grpcstatus.Status) int {
	size := base64.RawStdEncoding.EncodedLen(proto.Size(st.Proto())) + len(st.Message())
	for _, b := range []byte(st.Message()) {
		if b < ' ' || b > '~' || b == '%' {
			size += 2
		}
	}
	return size
}

// example copies as much of a series as a reply shows. The series itself is reused.
func example(ts *monitoringpb.TimeSeries) *monitoringpb.TimeSeries {
	short := func(labels map[string]string) map[string]string {
		copied := map[string]string{}
		for key, value := range labels {
			if len(copied) < exampleLabels {
				copied[series.Truncate(key, exampleText)] = series.Truncate(value, exampleText)
			}
		}
		return copied
	}
	m, resource := ts.GetMetric(), ts.GetResource()
	return &monitoringpb.TimeSeries{
		Metric:   &metric.Metric{Type: series.Truncate(m.GetType(), exampleText), Labels: short(m.GetLabels())},
		Resource: &monitoredres.MonitoredResource{Type: series.Truncate(resource.GetType(), exampleText), Labels: short(resource.GetLabels())},
	}
}
