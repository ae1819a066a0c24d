package emulator

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tsgate/tsgate/internal/server"
)

// An activeFault is a Fault with its progress. Each has its own random source,
// so adding one does not change what the others do.
type activeFault struct {
	Fault
	random        *rand.Rand
	seen, applied int
	began         time.Duration
}

// A faultPlan is what the faults will do to one call.
type faultPlan struct {
	// The delays come before and after the commit.
	delayBefore, delayAfter time.Duration
	// whole fails the whole call.
	whole *Fault
	// failed has the fault, or nil, for each series. It is nil if none fails.
	failed              []*Fault
	overName, noSummary bool
	retryAfter          time.Duration
}

// planFaults counts a call in the stats and in each fault's schedule, and returns what
// the faults that are due will do to it.
func (s *Server) planFaults(c *call, series []*monitoringpb.TimeSeries) *faultPlan {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, now := &faultPlan{}, s.clock.elapsed()
	if isWrite(c.method) {
		if c.number = s.stats.Requests; c.number == 0 {
			s.began = now
		}
		s.stats.Requests++
	}
	for _, f := range s.faults {
		if !f.matches(c.method) || f.Project != "" && !c.names(f.Project) || !f.hasTarget(series) {
			continue
		}
		if f.due(now) && p.add(f, series) {
			f.applied++
			s.stats.FaultsApplied++
		}
	}
	return p
}

func (f *activeFault) targets(ts *monitoringpb.TimeSeries) bool {
	return f.MetricType == "" || f.MetricType == ts.GetMetric().GetType()
}

func (f *activeFault) hasTarget(series []*monitoringpb.TimeSeries) bool {
	return f.MetricType == "" || slices.ContainsFunc(series, f.targets)
}

// due counts a matching call, and reports whether the fault's schedule includes it.
func (f *activeFault) due(now time.Duration) bool {
	f.seen++
	n := f.seen - f.Skip
	if n == 1 {
		f.began = now
	}
	age := now - f.began
	if f.Period > 0 {
		age %= f.Period
	}
	return n > 0 &&
		(f.Count == 0 || f.applied < f.Count) &&
		(f.For == 0 || age < f.For) &&
		(f.Every == 0 || n%f.Every == 0) &&
		(f.Rate == 0 || f.random.Float64() < f.Rate)
}

// add adds a fault to the plan. It returns false if the fault has no effect, given
// those that are in the plan already.
func (p *faultPlan) add(f *activeFault, series []*monitoringpb.TimeSeries) bool {
	switch fails := f.hasError() || f.Hang || f.Drop; {
	case !fails:
	case p.whole != nil:
		return false
	case f.partial() && len(series) > 0:
		if !p.pick(f, series) {
			return false
		}
	case p.failed != nil:
		return false
	default:
		p.whole = &f.Fault
	}
	if f.AfterCommit {
		p.delayAfter += f.Latency
	} else {
		p.delayBefore += f.Latency
	}
	p.overName = p.overName || f.OverName
	p.noSummary = p.noSummary || f.NoSummary
	p.retryAfter = max(p.retryAfter, f.RetryAfter)
	return true
}

// pick chooses the series that a partial fault fails, and reports whether there are any.
func (p *faultPlan) pick(f *activeFault, series []*monitoringpb.TimeSeries) bool {
	var chosen []int
	for i, ts := range series {
		if f.targets(ts) && (p.failed == nil || p.failed[i] == nil) {
			chosen = append(chosen, i)
		}
	}
	if f.Fraction > 0 {
		// Always rounding up would fail a lone resent series for ever.
		n := min(len(chosen), int(f.Fraction*float64(len(chosen))+f.random.Float64()))
		f.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		chosen = chosen[:n]
	}
	if len(chosen) > 0 && p.failed == nil {
		p.failed = make([]*Fault, len(series))
	}
	for _, i := range chosen {
		p.failed[i] = &f.Fault
	}
	return len(chosen) > 0
}

// faultOf returns the fault that fails a series, or nil.
func (p *faultPlan) faultOf(series int) *Fault {
	if p.failed == nil {
		return p.whole
	}
	return p.failed[series]
}

// failsBeforeCommit reports whether a partial fault keeps a series from being stored.
func (p *faultPlan) failsBeforeCommit(series int) bool {
	return p.failed != nil && p.failed[series] != nil && !p.failed[series].AfterCommit
}

// beforeCommit applies the delay and the failure that come before the commit. If it
// returns an error, it has called failed first, and the call must go no further.
func (p *faultPlan) beforeCommit(ctx context.Context, c *call, failed func()) error {
	err := sleep(ctx, p.delayBefore)
	if err == nil && (p.whole == nil || p.whole.AfterCommit) {
		return nil
	}
	failed()
	if err != nil {
		return err
	}
	return p.fail(ctx, c)
}

// afterCommit applies the delay and the failure that come after the commit, and returns
// the reply. A real refusal is not replaced by a fault's error.
func (p *faultPlan) afterCommit(ctx context.Context, c *call, refusal error) error {
	if err := sleep(ctx, p.delayAfter); err != nil {
		return err
	}
	if p.whole != nil && (refusal == nil || !p.whole.hasError()) {
		return p.fail(ctx, c)
	}
	return refusal
}

func (p *faultPlan) fail(ctx context.Context, c *call) error {
	switch {
	case p.whole.Hang:
		<-ctx.Done()
		return status.FromContextError(ctx.Err()).Err()
	case p.whole.Drop:
		server.Disconnect(ctx)
		return status.Error(codes.Unavailable, "The connection was dropped.")
	}
	return withRetryInfo(status.New(p.whole.wording(c.project, c.metricType)), p.retryAfter).Err()
}

func withRetryInfo(st *status.Status, delay time.Duration) *status.Status {
	if delay > 0 {
		st, _ = st.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(delay)}) // fails only for the code OK
	}
	return st
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// AddFault adds a fault after those that the server has.
func (s *Server) AddFault(f Fault) error {
	if err := f.check(); err != nil {
		return faultError(f, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.activate(f)
	return nil
}

// ClearFaults removes all faults, those of [Config] included. Calls that are
// already delayed or hanging stay so.
func (s *Server) ClearFaults() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

// activate needs s.mu.
func (s *Server) activate(f Fault) {
	s.faults = append(s.faults, &activeFault{Fault: f, random: rand.New(rand.NewPCG(s.cfg.Seed, uint64(len(s.faults))))})
}
