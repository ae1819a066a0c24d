package writer_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// lastHour returns one request for each five minutes of the past hour.
func (r *rig) lastHour(series int) (requests []*request) {
	for minutes := 60; minutes > 0; minutes -= 5 {
		requests = append(requests, fixture.Request(fixture.Gauges(series, r.began.Add(-time.Duration(minutes)*time.Minute))...))
	}
	return requests
}

// failFor answers every call with err for a while from now.
func (r *rig) failFor(d time.Duration, err error) {
	until := time.Now().Add(d)
	r.answer = func(int, *request) error {
		if time.Now().Before(until) {
			return err
		}
		return nil
	}
}

var errDenied = status.Error(codes.PermissionDenied, "Permission monitoring.timeSeries.create denied (or the resource may not exist).")

func TestSpooledPointsOutlastAFaultThatIsNotTheirs(t *testing.T) {
	for _, err := range []error{
		errDenied,
		status.Error(codes.Unauthenticated, "Request had invalid authentication credentials."),
		status.Error(codes.Unauthenticated, `transport: per-RPC creds failed due to error: auth: "invalid_grant" "Token has been revoked."`),
		status.Error(codes.PermissionDenied, "Billing check failed."),
		status.Error(codes.NotFound, "Project not found."),
		status.Error(codes.Canceled, "cancelled"),
		status.Error(codes.Unknown, proxyError(500)),
		status.Error(codes.Unknown, proxyError(302)),
		status.Error(codes.Unimplemented, proxyError(404)),
		status.Error(codes.Unimplemented, "unknown method"),
		status.Error(codes.FailedPrecondition, "Words that no rule knows."),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			dir := r.leave(r.lastHour(30)...)
			r.failFor(30*time.Second, err)
			before := len(r.sent())
			var log bytes.Buffer
			w := r.writer(writer.Config{SpoolDir: dir, Logger: slog.New(slog.NewTextHandler(&log, nil))})

			time.Sleep(29 * time.Second)
			pause := w.Projects()[fixture.Project].Pause
			assert.Contains(t, pause.Message, status.Convert(err).Message())
			assert.Less(t, len(r.sent())-before, 15, "the project is probed, not flooded: %v", err)
			require.NoError(t, w.Close(t.Context()))
			assert.Equal(t, writer.Counts{Points: 360, Written: 360}, w.Stats().Counts, err)
			assert.Zero(t, w.Projects()[fixture.Project].Pause)
			assert.Contains(t, log.String(), "keep failing")
			assert.Contains(t, log.String(), "rule="+string(pause.Rule))
		})
	}
}

func TestUsersLimitEndsASpooledPoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "permission-denied"})
		w := r.writer(writer.Config{SpoolDir: t.TempDir(), Retry: writer.Retry{MaxElapsed: time.Minute}})
		assert.Equal(t, []string{"0 dropped retries-spent"}, losses(r.write(w, r.gauge(0, 0))))
	})
}

func TestSpooledPointEndsForItsOwnFault(t *testing.T) {
	for _, err := range []error{errUnheardOf, status.Error(codes.FailedPrecondition, "Words that no rule knows.")} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.answer = refuses(err, 7)
			assert.Equal(t, []string{"7 rejected unclassified"}, losses(r.write(r.writer(writer.Config{SpoolDir: t.TempDir()}), r.gauges(50)...)))
			assert.Less(t, time.Since(r.began), time.Minute)
		})
	}
}

func TestProxyErrorsWithoutASpool(t *testing.T) {
	for err, want := range map[error][]string{
		status.Error(codes.Unknown, proxyError(500)): nil,
		status.Error(codes.Unknown, proxyError(408)): nil,
		errDenied: {"0 rejected permission-denied"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.failFor(30*time.Second, err)
			assert.Equal(t, want, losses(r.write(r.writer(writer.Config{}), r.gauge(0, 0))), err)
		})
	}
}

// tokens fails with err until the given time.
type tokens struct {
	until time.Time
	err   error
}

func (tokens) RequireTransportSecurity() bool { return false }

func (s tokens) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if time.Now().Before(s.until) {
		return nil, s.err
	}
	return map[string]string{"authorization": "Bearer test"}, nil
}

func TestTokenSourceThatFails(t *testing.T) {
	revoked := errors.New(`oauth2: "invalid_grant" "Token has been expired or revoked."`)
	for name, c := range map[string]struct {
		err   error
		lasts time.Duration
		spool bool
		want  []string
	}{
		"briefly":               {errors.New("the sidecar is restarting"), 2 * time.Second, false, nil},
		"past the budget":       {errors.New("the sidecar is gone"), time.Hour, false, []string{"0 dropped retries-spent"}},
		"refused":               {revoked, 2 * time.Second, false, []string{"0 rejected unauthenticated"}},
		"refused, with a spool": {revoked, time.Hour, true, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, cfg := newRig(t), writer.Config{Logger: silent}
			if c.spool {
				cfg.SpoolDir = t.TempDir()
			}
			w, err := writer.New(t.Context(), cfg, r.options(option.WithGRPCDialOption(grpc.WithPerRPCCredentials(tokens{r.began.Add(c.lasts), c.err})))...)
			require.NoError(t, err)
			assert.Equal(t, c.want, losses(r.write(w, r.gauge(0, 0))), name)
			assert.NoError(t, w.Close(t.Context()))
		})
	}
}

func TestHostClockEndsNoPoint(t *testing.T) {
	for _, step := range []time.Duration{-2 * time.Hour, 25 * time.Hour} {
		var off atomic.Int64
		rules := validate.Config{Now: func() time.Time { return time.Now().Add(time.Duration(off.Load())) }}
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			dir := r.leave(r.lastHour(30)...)
			off.Store(int64(step))
			w := r.writer(writer.Config{SpoolDir: dir, Validate: rules})
			require.NoError(t, w.Close(t.Context()))
			assert.Equal(t, writer.Counts{Points: 360, Written: 360}, w.Stats().Counts, "after a restart, %s off", step)
		})
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, emulator.Fault{Rule: "request-quota", For: time.Minute})
			off.Store(0)
			result := r.start(r.writer(writer.Config{Validate: rules}), fixture.Request(r.gauge(0, -10), r.gauge(0, 0)))
			off.Store(int64(step))
			assert.NoError(t, r.wait(result).Err(), "in memory, %s off", step)
		})
	}
}

func TestSpooledPointEndsWhenItHasWaitedTooLongForAnyClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.failFor(100*time.Hour, errDenied)
		w := r.writer(writer.Config{SpoolDir: t.TempDir(), Retry: writer.Retry{MaxDelay: 10 * time.Minute}})
		assert.Equal(t, []string{"0 rejected point-past"}, losses(r.write(w, r.gauge(0, 0))))
		assert.InDelta(t, 25.3, time.Since(r.began).Hours(), 0.2)
	})
}

func TestRepairSurvivesACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, crashed := newRig(t, emulator.Fault{Hang: true, Skip: 1, Count: 1}), t.TempDir()
		cfg := writer.Config{SpoolDir: t.TempDir(), Repair: []validate.Rule{"sampling-period"}}
		w := r.writer(cfg)
		r.write(w, r.gauge(0, 0))
		r.start(w, fixture.Request(r.gauge(0, 2)))
		time.Sleep(10 * time.Second)
		require.NoError(t, os.CopyFS(crashed, os.DirFS(cfg.SpoolDir)))
		require.Error(t, w.Close(ended()))

		cfg.SpoolDir = crashed
		require.NoError(t, r.writer(cfg).Close(t.Context()))
		assert.Equal(t, []int64{0, 2}, r.values())
	})
}

func TestSpoolThatCannotBeOpenedIsErrSpool(t *testing.T) {
	r, cfg := newRig(t), writer.Config{SpoolDir: t.TempDir()}
	r.writer(cfg)
	_, err := writer.New(t.Context(), cfg, r.options()...)
	assert.ErrorIs(t, err, writer.ErrSpool)
}

// This test finds a fault only under the race detector.
func TestMetricsMayBeCollectedWhileTheSpoolOpens(t *testing.T) {
	r, reader := newRig(t), sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	var opened atomic.Bool
	var collecting sync.WaitGroup
	collecting.Go(func() {
		for !opened.Load() {
			assert.NoError(t, reader.Collect(t.Context(), &metricdata.ResourceMetrics{}))
		}
	})
	r.writer(writer.Config{SpoolDir: t.TempDir(), MeterProvider: provider})
	opened.Store(true)
	collecting.Wait()
	assert.Contains(t, collect(t, reader), "queue.depth")
}

func TestCloseLeavesABlockedCallbackBehind(t *testing.T) {
	for name, block := range map[string]func(release <-chan struct{}){
		"blocked": func(release <-chan struct{}) { <-release },
		"slow": func(release <-chan struct{}) {
			select {
			case <-release:
			case <-time.After(100 * time.Millisecond):
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, release := newRig(t, emulator.Fault{Rule: "permission-denied"}), make(chan struct{})
			var told atomic.Int64
			w := r.writer(writer.Config{OnLoss: func(writer.Loss) {
				block(release)
				told.Add(1)
			}})
			result := r.start(w, fixture.Request(r.gauges(300)...))
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			assert.ErrorIs(t, w.Close(ctx), context.DeadlineExceeded, name)
			assert.Less(t, time.Since(r.began), 1300*time.Millisecond, name)
			assert.Len(t, r.wait(result).Losses, 300)

			close(release)
			synctest.Wait()
			assert.EqualValues(t, 300, told.Load(), "it still hears of every loss")
		})
	}
}

// failingMeters refuses a callback, once the writer has had time to start its calls.
type failingMeters struct{ noop.MeterProvider }

type failingMeter struct{ noop.Meter }

func (failingMeters) Meter(string, ...metric.MeterOption) metric.Meter { return failingMeter{} }

func (failingMeter) RegisterCallback(metric.Callback, ...metric.Observable) (metric.Registration, error) {
	time.Sleep(time.Second)
	return nil, errors.New("no callbacks")
}

func TestNewThatFailsLeavesTheSpoolWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		cfg := writer.Config{SpoolDir: r.leave(fixture.Request(r.gauges(3)...)), Logger: silent}
		require.NoError(t, r.server.AddFault(hang))
		failing := cfg
		failing.MeterProvider = failingMeters{}
		for range 20 {
			_, err := writer.New(t.Context(), failing, r.options()...)
			require.ErrorContains(t, err, "no callbacks")
		}
		r.server.ClearFaults()
		require.NoError(t, r.writer(cfg).Close(t.Context()))
		assert.Equal(t, 3, r.server.Stats().Stored)
	})
}
