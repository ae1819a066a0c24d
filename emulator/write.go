package emulator

import (
	"cmp"
	"context"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/emulator/internal/report"
	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

// service keeps MetricService's methods out of Server's own.
type service struct {
	*Server
	monitoringpb.UnimplementedMetricServiceServer
}

func (s service) CreateTimeSeries(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.write(ctx, createTimeSeries, req)
}

func (s service) CreateServiceTimeSeries(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.write(ctx, createServiceTimeSeries, req)
}

func (s *Server) write(ctx context.Context, method string, req *monitoringpb.CreateTimeSeriesRequest) error {
	c, all := newCall(ctx, method, req.GetName()), req.GetTimeSeries()
	if len(all) > 0 {
		c.metricType = all[len(all)-1].GetMetric().GetType()
	}
	p := s.planFaults(c, all)
	if err := p.beforeCommit(ctx, c, func() { s.failWrite(c, all) }); err != nil {
		return err
	}
	result := s.commit(c, p, req)
	return p.afterCommit(ctx, c, result.reply(c, p, all).Err())
}

// failWrite counts the points of a request that a fault fails as a whole.
func (s *Server) failWrite(c *call, all []*monitoringpb.TimeSeries) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var points report.Tally
	for _, ts := range all {
		points.Faulted += len(ts.GetPoints())
		s.noteFailed(c.project, ts)
	}
	s.countPoints(points)
}

// A checkResult has the findings about one request.
type checkResult struct {
	// request has the findings about the request itself.
	request []check.Finding
	// series has each series' findings. It is nil if none has any.
	series [][]check.Finding
	// refused is set if the request is refused as a whole.
	refused bool
}

// refusal returns why a series is refused, or nil.
func (r *checkResult) refusal(series int) *check.Finding {
	if r.series == nil {
		return nil
	}
	return check.FirstError(r.series[series])
}

func (r *checkResult) set(series int, findings []check.Finding, req *monitoringpb.CreateTimeSeriesRequest) {
	if r.series == nil {
		r.series = make([][]check.Finding, len(req.GetTimeSeries()))
	}
	r.series[series] = findings
}

// wholeRefusal returns the reply to a request that is refused as a whole.
func (r *checkResult) wholeRefusal() *status.Status {
	f := check.FirstError(r.request)
	if f == nil {
		all := slices.Concat(r.series...)
		f = &all[slices.IndexFunc(all, func(f check.Finding) bool { return f.Reply.Scope == rule.WholeRequest })]
	}
	return status.New(f.Reply.Code, f.Reply.Text)
}

// commit checks a request, stores the points that pass, and counts the rest.
func (s *Server) commit(c *call, p *faultPlan, req *monitoringpb.CreateTimeSeriesRequest) *checkResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := req.GetTimeSeries()
	result := s.checkWrite(c, p, req)
	for _, f := range result.request {
		s.addFinding(c, f, nil)
	}
	for i, findings := range result.series {
		for _, f := range findings {
			s.addFinding(c, f, all[i])
		}
	}

	var points report.Tally
	if !result.refused {
		for i := range s.writes {
			if s.storePoint(&s.writes[i]) {
				s.distinct++
			}
		}
		points.Accepted = len(s.writes)
	}
	s.clearWrites()
	for i, ts := range all {
		switch {
		case result.refused || result.refusal(i) != nil:
			points.Refused += len(ts.GetPoints())
		case p.failsBeforeCommit(i):
			points.Faulted += len(ts.GetPoints())
			s.noteFailed(c.project, ts)
		}
	}
	s.countPoints(points)
	if s.cfg.Record != nil {
		s.recordWrite(c, p, result, req)
	}
	return result
}

func (s *Server) clearWrites() {
	clear(s.writes)
	s.writes = s.writes[:0]
}

// checkWrite leaves the points to be stored in s.writes. It needs s.mu.
func (s *Server) checkWrite(c *call, p *faultPlan, req *monitoringpb.CreateTimeSeriesRequest) *checkResult {
	if over := s.spendQuota(c); over != nil {
		return &checkResult{refused: true, request: []check.Finding{*over}}
	}
	if len(req.GetTimeSeries()) > s.checker.Limits().SeriesPerRequest && !s.checker.Disabled(rule.RequestSize) {
		// The service looks no further, and a huge request could hold millions of findings.
		return s.apply(c, req, func(int) bool { return true })
	}
	if p.failed == nil {
		return s.apply(c, req, func(int) bool { return false })
	}

	// A series that a fault fails must stay out of the history, but an invalid one must
	// still be refused as invalid. So a dry run finds the invalid series first.
	dry := s.dryRun(c, req)
	if dry.refused {
		return dry
	}
	result := s.apply(c, req, func(i int) bool { return p.failsBeforeCommit(i) || dry.refusal(i) != nil })
	for i, findings := range dry.series {
		if dry.refusal(i) != nil {
			result.set(i, findings, req)
		}
	}
	return result
}

func (s *Server) beginCheck(c *call, req *monitoringpb.CreateTimeSeriesRequest) *check.Request {
	return s.history.Begin(check.Target{Name: req.GetName(), Service: c.method == createServiceTimeSeries})
}

// apply checks the series that are not skipped, and adds those that pass to the history.
func (s *Server) apply(c *call, req *monitoringpb.CreateTimeSeriesRequest, skip func(series int) bool) *checkResult {
	result, r := &checkResult{}, s.beginCheck(c, req)
	defer r.Release()
	for i, ts := range req.GetTimeSeries() {
		if skip(i) {
			r.Skip()
			continue
		}
		if findings := r.Add(ts); findings != nil {
			if result.set(i, findings, req); check.FirstError(findings) != nil {
				continue
			}
		}
		s.writes = appendWrites(s.writes, c.project, c.client, ts, r.Sample())
	}
	result.request = r.End()
	result.refused = r.Refused()
	return result
}

func appendWrites(writes []store.Write, project, client string, ts *monitoringpb.TimeSeries, last *check.Sample) []store.Write {
	w := store.Write{Project: project, Client: client, Key: last.Key, Kind: last.Kind, Series: ts}
	// There are earlier points only if series-points is disabled.
	for _, point := range ts.Points[:len(ts.Points)-1] {
		interval := point.GetInterval()
		w.Start = cmp.Or(interval.GetStartTime(), interval.GetEndTime()).AsTime().UnixMicro()
		w.End, w.Value = interval.GetEndTime().AsTime().UnixMicro(), point.GetValue()
		writes = append(writes, w)
	}
	w.Start, w.End, w.Value = last.Start, last.End, ts.Points[len(ts.Points)-1].GetValue()
	return append(writes, w)
}

// dryRun checks the whole request, and changes nothing.
func (s *Server) dryRun(c *call, req *monitoringpb.CreateTimeSeriesRequest) *checkResult {
	result, r := &checkResult{}, s.beginCheck(c, req)
	defer r.Release()
	for i, ts := range req.GetTimeSeries() {
		if findings := r.Add(ts); findings != nil {
			result.set(i, findings, req)
		}
	}
	result.request = r.Undo()
	result.refused = r.Refused()
	return result
}
