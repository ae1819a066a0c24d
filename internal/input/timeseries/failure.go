package timeseries

import (
	"encoding/base64"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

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
	rules []rule.ID
}

func (f *partialFailure) add(points []traffic.Point) {
	failed := -1
	for i := range points {
		if p := &points[i]; p.Finding != nil && p.Position.Series != failed {
			failed = p.Position.Series
			part := f.partFor(p)
			part.Series = append(part.Series, failed)
		}
	}
}

func (f *partialFailure) partFor(p *traffic.Point) *reply.Refusal {
	why := p.Finding
	for i, id := range slices.Backward(f.rules) {
		if id == why.Rule && (f.parts[i].Reason == why.Reply.Text || len(f.parts) >= distinctReasons) {
			return &f.parts[i]
		}
	}
	part := reply.Refusal{Example: example(p.Series), Code: why.Reply.Code, Reason: why.Reply.Text}
	if why.Rule == rule.InvalidUTF8 {
		part.Code = codes.InvalidArgument // gRPC's INTERNAL would invite a retry
	}
	f.parts, f.rules = append(f.parts, part), append(f.rules, why.Rule)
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
	places := map[rule.ID]int{}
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
