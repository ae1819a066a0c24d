package writer_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

func TestErrIsNilOnlyIfNoDataWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Repair: noRepairs})
		assert.NoError(t, r.write(w, r.gauge(0, 0), r.gauge(0, 0)).Err(), "an exact duplicate")
		err := r.write(w, r.gauge(0, 0), r.gauge(0, 1), r.gauge(1, 9999), r.gauge(2, 0)).Err()
		assert.ErrorContains(t, err, "2 of 4 points lost")
		assert.ErrorContains(t, err, "sampling-period")
		assert.Error(t, writer.Report{Counts: writer.Counts{Points: 1, Unknown: 1}}.Err())
	})
}

func TestLossesAreKnownWhenWriteReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, down)
		result := r.start(r.writer(writer.Config{}), fixture.Request(r.gauge(0, 0), r.gauge(1, 9999)), writer.WithSource("till"))
		known := result.Losses()
		require.Len(t, known, 1)
		assert.Equal(t, []string{"1 rejected point-future"}, losses(writer.Report{Losses: known}))
		assert.Equal(t, [2]string{fixture.Project, "till"}, [2]string{known[0].Project, known[0].Source})
		assert.Equal(t, codes.InvalidArgument, known[0].Status().Code())
		assert.Contains(t, known[0].Status().Message(), "into the future")
		assert.False(t, result.Durable())
	})
}

func TestAllOrNothing(t *testing.T) {
	for _, spool := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r, told := newRig(t, down), 0
			cfg := writer.Config{MaxPoints: 30, OnLoss: func(writer.Loss) { told++ }}
			if spool {
				cfg.SpoolDir, cfg.MaxSpoolBytes = t.TempDir(), 4000
			}
			w := r.writer(cfg)
			assert.Equal(t, spool, r.start(w, fixture.Request(r.gauge(-1, 0))).Durable())
			req := fixture.Request(append(r.gauges(60), r.gauge(-2, 9999))...)

			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			result, err := w.Write(ctx, req, writer.WithAllOrNothing())
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, writer.Counts{Points: 61, Rejected: 1, Dropped: 60}, r.wait(result).Counts)
			assert.Equal(t, writer.Counts{Points: 1}, w.Stats().Counts)
			assert.Zero(t, told)

			r.server.ClearFaults()
			assert.EqualValues(t, 60, r.wait(r.start(w, req, writer.WithAllOrNothing())).Written, "over the bound, once nothing else is held")
			assert.Equal(t, writer.Counts{Points: 62, Written: 61, Rejected: 1}, w.Projects()[fixture.Project].Counts)
			assert.Equal(t, 1, told)
		})
	}
}
