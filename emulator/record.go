package emulator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/rule"
)

// unrecorded is what has happened since the recording's last line. The next carries it.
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
	line, err := record.Line(record.Origin{
		Service: c.method == createServiceTimeSeries, Client: c.client, Received: s.clock.now(),
		Reset: s.recorded && !s.unrecorded.continues, Descriptors: s.unrecorded.descriptors(),
	}, req)
	s.recorded, s.unrecorded = true, unrecorded{continues: true}
	if err == nil {
		_, err = s.cfg.Record.Write(line)
	}
	if err != nil && s.recordErr == nil {
		s.recordErr = fmt.Errorf("emulator: request %d is missing from the recording: %w", c.number, err)
	}
}
