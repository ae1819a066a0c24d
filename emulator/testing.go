package emulator

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/validate"
)

// TB is the part of [testing.TB] that this package uses.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Start is [New] for a test: it fails the test if cfg is invalid, and closes the
// server when the test ends.
func Start(t TB, cfg Config) *Server {
	t.Helper()
	s, err := New(cfg)
	if err != nil {
		t.Fatalf("%v", err)
		return nil
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("%v", err)
		}
	})
	return s
}

// maxShown is how many findings or metrics a failed assertion lists.
const maxShown = 10

// AssertAccepted fails the test unless exactly that many points have been accepted. A
// point that is sent again counts once. It reports whether the test may go on.
//
// It is the only assertion that notices points which never reach the server, such as
// those that a client drops, or that a writer rejects before sending.
func (s *Server) AssertAccepted(t TB, points int) bool {
	t.Helper()
	s.mu.Lock()
	accepted, stats := s.distinct, s.currentStats()
	s.mu.Unlock()
	if accepted == points {
		return true
	}
	hint, failed := "", stats.Lost-stats.Overlapped
	if accepted+stats.Refused+failed < points {
		hint = " The rest never arrived: check that the client was flushed, and look at its errors or the writer's Report.Err."
	}
	t.Errorf("Points accepted: %d, want %d (%d refused, %d lost to a fault).%s", accepted, points, stats.Refused, failed, hint)
	return false
}

// AssertNothingLost fails the test if a fault failed a point that has not been accepted
// since, or if a point was erased by one that starts inside its interval, as when two
// workers write one counter. It gives the metrics of such points. Call it once the client
// has finished its retries. It reports whether the test may go on.
func (s *Server) AssertNothingLost(t TB) bool {
	t.Helper()
	s.mu.Lock()
	lost, erased, metrics := s.lost.count(), s.store.Counts().Overlapped, s.lost.byMetric()
	s.mu.Unlock()
	if lost == 0 {
		return true
	}
	var list strings.Builder
	rest := lost
	for _, m := range metrics[:min(len(metrics), maxShown)] {
		fmt.Fprintf(&list, "\n  %d of %q", m.Points, m.Type)
		rest -= m.Points
	}
	if rest > 0 {
		fmt.Fprintf(&list, "\n  and %d more", rest)
	}
	t.Errorf("Points lost: %d (%d failed by a fault and stored by no retry, %d erased by an overlapping start time):%s",
		lost, lost-erased, erased, list.String())
	return false
}

// AssertNothingRefused fails the test if the server has refused anything, and
// gives the series, rule and fix of the first few. Warnings and injected faults
// do not count. It reports whether the test may go on.
//
// It also passes if nothing was sent, so use [Server.AssertAccepted] with it.
func (s *Server) AssertNothingRefused(t TB) bool {
	t.Helper()
	errors := s.Stats().Errors
	if errors == 0 {
		return true
	}
	var list strings.Builder
	shown := 0
	for _, f := range s.Findings() {
		if f.Severity == validate.Error && shown < maxShown {
			fmt.Fprintf(&list, "\n  %s\n    fix: %s", f, f.Fix())
			shown++
		}
	}
	if errors > shown {
		fmt.Fprintf(&list, "\n  and %d more", errors-shown)
	}
	t.Errorf("Cloud Monitoring would have refused these:%s", list.String())
	return false
}

// WaitForPoints waits until n points have been accepted since the start or the last
// Reset. A point that is sent again counts once. It gives up when ctx ends or the
// server closes.
func (s *Server) WaitForPoints(ctx context.Context, n int) error {
	for {
		s.mu.Lock()
		have, refused := s.distinct, s.stats.Refused
		if s.counted == nil {
			s.counted = make(chan struct{})
		}
		counted := s.counted
		s.mu.Unlock()

		switch {
		case have >= n:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("emulator: %d of %d points were accepted, and %d refused: %w", have, n, refused, ctx.Err())
		case s.running.Err() != nil:
			return fmt.Errorf("emulator: closed after %d of %d points were accepted, and %d refused", have, n, refused)
		}
		select {
		case <-counted:
		case <-ctx.Done():
		case <-s.running.Done():
		}
	}
}

// Projects returns the ids of the projects that hold points, sorted.
func (s *Server) Projects() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var projects []string
	for _, m := range s.store.Metrics() {
		projects = append(projects, m.Project)
	}
	return slices.Compact(projects)
}

// Series returns copies of the series held for a project, given by its id. They
// come in the order of their first writes until a series is evicted or deleted, and
// each has its points oldest first.
//
// They read as the service gives them back: kind, value type, unit, project label and a
// gauge's start time are filled in, and times are cut to the microsecond.
func (s *Server) Series(project string) []*monitoringpb.TimeSeries {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []*monitoringpb.TimeSeries
	units := map[string]string{}
	for stored := range s.store.All(strings.TrimPrefix(project, "projects/"), 0) {
		if _, known := units[stored.Type]; !known {
			units[stored.Type] = s.history.Descriptor(stored.Project, stored.Type).GetUnit()
		}
		ts := stored.Header()
		ts.Unit = units[stored.Type]
		ts.Points = stored.Points(math.MinInt64, math.MaxInt64, math.MaxInt)
		slices.Reverse(ts.Points)
		all = append(all, ts)
	}
	return all
}
