package writer_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func TestPoisonSeriesCostsNoOther(t *testing.T) {
	const series, minutes = 40, 15
	for name, c := range map[string]struct {
		err   error
		ids   []int
		spool bool
	}{
		"INTERNAL":               {errBareInternal, []int{7}, false},
		"INTERNAL, with a spool": {errBareInternal, []int{7}, true},
		"INTERNAL, five series":  {errBareInternal, []int{0, 9, 18, 27, 39}, false},
		"a proxy's 500":          {status.Error(codes.Unknown, proxyError(500)), []int{7}, false},
		"UNAVAILABLE":            {status.Error(codes.Unavailable, "connection reset"), []int{7}, false},
		"denied, with a spool":   {errDenied, []int{7}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, cfg := newRig(t), writer.Config{}
			r.answer = refuses(c.err, c.ids...)
			if c.spool {
				cfg.SpoolDir = t.TempDir()
			}
			w := r.writer(cfg)
			for range minutes {
				r.start(w, fixture.Request(fixture.Gauges(series, time.Now())...))
				time.Sleep(time.Minute)
			}
			good := series - len(c.ids)
			assert.Equal(t, minutes*good, r.server.Stats().Stored, name)

			r.start(w, fixture.Request(fixture.Gauges(series, time.Now())...))
			time.Sleep(time.Second)
			assert.Equal(t, (minutes+1)*good, r.server.Stats().Stored, "%s: once it is known, it delays no other", name)
			assert.Zero(t, w.Projects()[fixture.Project].Pause, name)
		})
	}
}

func TestPoisonSeriesThatCameFirstCostsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = refuses(errBareInternal, 7)
		w := r.writer(writer.Config{})
		for range 20 {
			r.start(w, fixture.Request(fixture.Gauge(7, time.Now(), 1)))
			time.Sleep(time.Minute)
		}
		for range 8 {
			r.start(w, fixture.Request(fixture.Gauges(40, time.Now())...))
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 8*39, r.server.Stats().Stored)
	})
}

func TestHealthyProjectGoesOnHoweverManyAreStuck(t *testing.T) {
	for _, fault := range []emulator.Fault{hang, down} {
		for _, stuck := range []int{1, 2, 40} {
			for _, spool := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					r, cfg := newRig(t), writer.Config{MaxPoints: 40, Concurrency: 8, Retry: writer.Retry{MaxElapsed: 6 * time.Hour}}
					if spool {
						cfg.SpoolDir, cfg.MaxSpoolBytes = t.TempDir(), 40_000
					}
					w := r.writer(cfg)
					for i := range stuck {
						fault.Project = fmt.Sprint("stuck", i)
						require.NoError(t, r.server.AddFault(fault))
						go func() { _, _ = w.Write(t.Context(), to(fmt.Sprint("stuck", i), r.gauges(120/min(stuck, 3))...)) }()
						synctest.Wait()
					}
					assert.EqualValues(t, 100, r.write(w, r.gauges(100)...).Written)
					assert.Less(t, time.Since(r.began), time.Second, "%d stuck, spool: %t", stuck, spool)
					assert.LessOrEqual(t, w.Stats().BufferedPoints, int64(50+stuck))
				})
			}
		}
	}
}

func TestOwnCountsRefuseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Validate: validate.Config{Limits: validate.Limits{CustomDescriptors: 3, SeriesPerResource: 3}}})
		for id := range 10 {
			ts := r.gauge(id, 0)
			ts.Metric.Type += fmt.Sprint(id)
			assert.NoError(t, r.write(w, ts).Err())
		}
	})
}

func TestAnotherProjectNumberIsNoDuplicate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		numbered := r.gauge(0, 0)
		numbered.Resource.Labels["project_id"] = "123456"
		report := r.write(r.writer(writer.Config{}), r.gauge(0, 0), numbered)
		assert.Zero(t, report.Dropped)
		assert.Len(t, r.sent()[0].TimeSeries, 2)
	})
}

func TestPausedProjectIsProbedWhileOthersHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "api-disabled", Project: fixture.Project, Count: 1})
		w := r.writer(writer.Config{Concurrency: 1, SpoolDir: t.TempDir()})
		for i := range 3 {
			require.NoError(t, r.server.AddFault(emulator.Fault{Hang: true, Project: fmt.Sprint("stuck", i)}))
			r.start(w, to(fmt.Sprint("stuck", i), r.gauge(0, 0)))
			time.Sleep(5 * time.Second)
		}
		r.start(w, fixture.Request(r.gauge(0, 0)))
		time.Sleep(3 * time.Second)
		assert.EqualValues(t, 1, w.Stats().Written)
	})
}
