package emulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	otlpfile "github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/rule"
)

// unrecorded is what has happened since the recording's last line. It goes into the
// header of the next line.
type unrecorded struct {
	// continues is set unless the server has been reset since.
	continues bool
	changes   map[store.MetricID]record.Change
}

func (u *unrecorded) descriptors() []record.Change {
	return slices.SortedFunc(maps.Values(u.changes), func(a, b record.Change) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Type, b.Type))
	})
}

// recordDescriptor notes what a metric's descriptor now is: nil if it was deleted.
// It needs s.mu.
func (s *Server) recordDescriptor(id store.MetricID, md *metric.MetricDescriptor) {
	if s.cfg.Record == nil {
		return
	}
	change := record.Change{Project: id.Project, Type: id.Type, Deleted: md == nil || s.unrecorded.changes[id].Deleted}
	if md != nil {
		change.Declare(md)
	}
	if s.unrecorded.changes == nil {
		s.unrecorded.changes = map[store.MetricID]record.Change{}
	}
	s.unrecorded.changes[id] = change
}

// recordWrite needs s.mu, so that lines come in the order in which they were checked.
func (s *Server) recordWrite(c *call, p *faultPlan, result *checkResult, req *monitoringpb.CreateTimeSeriesRequest) {
	if slices.ContainsFunc(result.request, func(f check.Finding) bool { return f.Rule == rule.RequestQuota }) {
		return // not checked, and likely to be sent again
	}
	if p.failed != nil && !result.refused {
		checked := &monitoringpb.CreateTimeSeriesRequest{Name: req.GetName()}
		for i, ts := range req.GetTimeSeries() {
			if !p.failsBeforeCommit(i) || result.refusal(i) != nil {
				checked.TimeSeries = append(checked.TimeSeries, ts)
			}
		}
		if req = checked; req.TimeSeries == nil {
			return
		}
	}
	line, err := record.Line(s.nextOrigin(c), req)
	s.writeLine(c, line, err)
}

// recordExport records an export without the data points that a fault failed. It needs s.mu.
func (s *Server) recordExport(c *call, export []*metricspb.ResourceMetrics, failed map[otlp.Location]bool) {
	if len(failed) > 0 {
		export = withoutPoints(export, failed)
	}
	line, err := record.ExportLine(s.nextOrigin(c), otlpfile.EncodeJSON(&metricspb.MetricsData{ResourceMetrics: export}))
	s.writeLine(c, line, err)
}

// withoutPoints returns a copy of an export without the data points at the given locations.
func withoutPoints(export []*metricspb.ResourceMetrics, points map[otlp.Location]bool) []*metricspb.ResourceMetrics {
	export = proto.CloneOf(&metricspb.MetricsData{ResourceMetrics: export}).GetResourceMetrics()
	for r, resource := range export {
		for s, scope := range resource.GetScopeMetrics() {
			for m, metric := range scope.GetMetrics() {
				removePoints(metric, func(p int) bool {
					return points[otlp.Location{Resource: r, Scope: s, Metric: m, Point: p, Attribute: otlp.None}]
				})
			}
		}
	}
	return export
}

// removePoints uses reflection because each of a metric's five types has its own list.
func removePoints(metric *metricspb.Metric, remove func(index int) bool) {
	m := metric.ProtoReflect()
	field := m.WhichOneof(m.Descriptor().Oneofs().ByName("data"))
	if field == nil {
		return
	}
	list, kept := m.Mutable(field).Message().Mutable(field.Message().Fields().ByName("data_points")).List(), 0
	for i := range list.Len() {
		if !remove(i) {
			list.Set(kept, list.Get(i))
			kept++
		}
	}
	list.Truncate(kept)
}

// nextOrigin returns the header of the next line, which takes over s.unrecorded.
func (s *Server) nextOrigin(c *call) record.Origin {
	origin := record.Origin{
		Service: c.method == createServiceTimeSeries, Client: c.client, Received: s.clock.now(),
		Reset: s.recorded && !s.unrecorded.continues, Descriptors: s.unrecorded.descriptors(),
	}
	s.recorded, s.unrecorded = true, unrecorded{continues: true}
	return origin
}

// writeLine writes a line, unless err says that it could not be encoded.
func (s *Server) writeLine(c *call, line []byte, err error) {
	if err == nil {
		_, err = s.cfg.Record.Write(line)
	}
	if err != nil && s.recordErr == nil {
		s.recordErr = fmt.Errorf("emulator: request %d is missing from the recording: %w", c.number, err)
	}
}
