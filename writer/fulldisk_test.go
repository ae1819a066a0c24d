//go:build linux

package writer_test

import (
	"bytes"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

func inChild(t *testing.T, test func(t *testing.T)) {
	fixture.InChild(t, func(t *testing.T) { synctest.Test(t, test) })
}

func TestFullDiskDeliversFromMemoryInOrder(t *testing.T) {
	inChild(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "request-quota"})
		var log bytes.Buffer
		w := r.writer(writer.Config{SpoolDir: t.TempDir(), MaxPoints: 8, FailWhenFull: true, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		var want []int64
		write := func() (*writer.Result, error) {
			want = append(want, int64(10*len(want)))
			return w.Write(t.Context(), fixture.Request(r.gauge(0, 10*len(want)-10)))
		}
		for range 20 {
			_, err := write()
			require.NoError(t, err)
		}

		free := fixture.LimitFiles(t, 0)
		first, err1 := write()
		_, err2 := write()
		_, noRoom := w.Write(t.Context(), fixture.Request(r.gauge(1, 0)))
		free()
		require.NoError(t, err1)
		require.NoError(t, err2)
		assert.ErrorIs(t, noRoom, writer.ErrSpool)
		assert.False(t, first.Durable())
		assert.EqualValues(t, 2, w.Stats().NotDurable)

		after, err := write()
		require.NoError(t, err)
		assert.True(t, after.Durable())
		r.server.ClearFaults()
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, want, r.values())
		assert.Zero(t, w.Stats().NotDurable)
		assert.Contains(t, log.String(), "not durable")
	})
}

func TestCommitOnAFullDiskLeavesAGapInTheState(t *testing.T) {
	inChild(t, func(t *testing.T) {
		r, dir, crashed := newRig(t), t.TempDir(), t.TempDir()
		_, q, _ := r.owned(writer.Config{SpoolDir: dir})
		q.Commit(nil, []byte("stored"))()

		free := fixture.LimitFiles(t, 4096) // this leaves room to overwrite spool.db
		receipt := q.Commit(r.commitOf(fixture.Project, r.gauge(0, 0)), make([]byte, 5000))()
		free()
		require.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
		<-receipt.Done()
		assert.False(t, receipt.Durable())
		assert.Equal(t, []int64{0}, r.values())
		assert.False(t, q.NeedsState(), "the disk is not known to work")
		q.Commit(nil, []byte("later"))()
		assert.True(t, q.NeedsState())

		_, _, o := r.owned(writer.Config{SpoolDir: crashed})
		assert.Equal(t, &owner{state: []string{"stored"}, opened: []commit.Opened{{StateDamaged: true}}}, o)
	})
}
