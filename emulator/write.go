package emulator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/emulator/internal/report"
	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/reply"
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
	c := newCall(ctx, method, req.GetName())
	for _, ts := range req.GetTimeSeries() {
		c.points += len(ts.GetPoints())
		c.metricType = ts.GetMetric().GetType()
	}
	p := s.plan(c, req.GetTimeSeries())
	if err := s.begin(ctx, c, p); err != nil {
		return err
	}
	v := s.commit(c, p, req)
	return p.end(ctx, c, v.reply(c, p, req.GetTimeSeries()).Err())
}

// A verdict is what the rules make of a request.
type verdict struct {
	// own has the findings about the request itself.
	own []check.Finding
	// series has each series' findings. It is nil if none has any.
	series [][]check.Finding
	// refused is set if the request is refused whole.
	refused bool
}

// refusal returns why a series is refused, or nil.
func (v *verdict) refusal(series int) *check.Finding {
	if v.series == nil {
		return nil
	}
	return check.FirstError(v.series[series])
}

// commit judges a request, stores what passes and accounts for the rest.
func (s *Server) commit(c *call, p *plan, req *monitoringpb.CreateTimeSeriesRequest) *verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := req.GetTimeSeries()
	v := s.decide(c, p, req)
	for _, f := range v.own {
		s.note(c, f, nil)
	}
	for i, findings := range v.series {
		for _, f := range findings {
			s.note(c, f, all[i])
		}
	}

	var points report.Tally
	for i, ts := range all {
		switch {
		case v.refused || v.refusal(i) != nil:
			points.Refused += len(ts.GetPoints())
		case p.withholds(i):
			points.Faulted += len(ts.GetPoints())
		}
	}
	if !v.refused {
		for i := range s.writes {
			s.store.Add(&s.writes[i])
			if ts := s.writes[i].Series; ts.GetUnit() != "" || ts.GetDescription() != "" {
				s.history.Describe(c.project, ts.GetMetric().GetType(), ts.GetUnit(), ts.GetDescription())
			}
		}
		points.Accepted = len(s.writes)
	}
	clear(s.writes)
	s.writes = s.writes[:0]
	s.tally(points)
	if s.stored != nil {
		close(s.stored)
		s.stored = nil
	}
	if s.cfg.Record != nil {
		s.record(c, p, v, req)
	}
	return v
}

// decide leaves the points to be stored in s.writes. It needs s.mu.
func (s *Server) decide(c *call, p *plan, req *monitoringpb.CreateTimeSeriesRequest) *verdict {
	if limit := s.cfg.RequestsPerMinute; limit > 0 && s.quota.spend(c.project, s.clock.elapsed()) > limit {
		return &verdict{refused: true, own: []check.Finding{{
			Rule: rule.RequestQuota, Severity: rule.Error, Series: check.WholeRequest,
			Message: fmt.Sprintf("the project has sent more than its quota of %d requests in this minute", limit),
			Reply:   check.Reply{Code: codes.ResourceExhausted, Text: reply.Wording(rule.RequestQuota, c.project)},
		}}}
	}
	if len(req.GetTimeSeries()) > s.checker.Limits().SeriesPerRequest && !s.checker.Disabled(rule.RequestSize) {
		// The service looks no further, and a huge request could hold millions of findings.
		return s.judge(c, req, func(int) bool { return true })
	}
	if p.failed == nil {
		return s.judge(c, req, func(int) bool { return false })
	}

	// A series that a fault withholds must leave no trace, yet one that is invalid
	// must be refused as such. So the request is judged twice, first for nothing.
	rehearsal := s.rehearse(c, req)
	if rehearsal.refused {
		return rehearsal
	}
	v := s.judge(c, req, func(i int) bool { return p.withholds(i) || rehearsal.refusal(i) != nil })
	for i, findings := range rehearsal.series {
		if rehearsal.refusal(i) != nil {
			v.set(i, findings, req)
		}
	}
	return v
}

func (v *verdict) set(series int, findings []check.Finding, req *monitoringpb.CreateTimeSeriesRequest) {
	if v.series == nil {
		v.series = make([][]check.Finding, len(req.GetTimeSeries()))
	}
	v.series[series] = findings
}

func (s *Server) open(c *call, req *monitoringpb.CreateTimeSeriesRequest) *check.Request {
	return s.history.Begin(check.Target{Name: req.GetName(), Service: c.method == createServiceTimeSeries})
}

// judge applies the request to the history, except for the series to skip.
func (s *Server) judge(c *call, req *monitoringpb.CreateTimeSeriesRequest, skip func(series int) bool) *verdict {
	v, r := &verdict{}, s.open(c, req)
	defer r.Release()
	for i, ts := range req.GetTimeSeries() {
		if skip(i) {
			r.Skip()
			continue
		}
		if findings := r.Add(ts); findings != nil {
			if v.set(i, findings, req); check.FirstError(findings) != nil {
				continue
			}
		}
		s.writes = appendWrites(s.writes, c, ts, r.Sample())
	}
	v.own = r.End()
	v.refused = r.Refused()
	return v
}

func appendWrites(writes []store.Write, c *call, ts *monitoringpb.TimeSeries, last *check.Sample) []store.Write {
	w := store.Write{Project: c.project, Client: c.client, Key: last.Key, Kind: last.Kind, Series: ts}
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

// rehearse judges the whole request, and changes nothing.
func (s *Server) rehearse(c *call, req *monitoringpb.CreateTimeSeriesRequest) *verdict {
	v, r := &verdict{}, s.open(c, req)
	defer r.Release()
	for i, ts := range req.GetTimeSeries() {
		if findings := r.Add(ts); findings != nil {
			v.set(i, findings, req)
		}
	}
	v.own = r.Undo()
	v.refused = r.Refused()
	return v
}

// wholeRefusal returns the reply to a request that is refused whole.
func (v *verdict) wholeRefusal() *status.Status {
	f := check.FirstError(v.own)
	if f == nil {
		all := slices.Concat(v.series...)
		f = &all[slices.IndexFunc(all, func(f check.Finding) bool { return f.Reply.Scope == rule.WholeRequest })]
	}
	return status.New(f.Reply.Code, f.Reply.Text)
}

// A quota counts each project's requests in the current minute.
type quota struct {
	minute time.Duration
	used   map[string]int
}

// spend counts a request, and returns how many that makes.
func (q *quota) spend(project string, now time.Duration) int {
	if minute := now.Truncate(time.Minute); q.used == nil || minute != q.minute {
		q.minute, q.used = minute, map[string]int{}
	}
	q.used[project]++
	return q.used[project]
}
