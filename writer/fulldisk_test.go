//go:build linux

package writer_test

import (
	"bytes"
	"log/slog"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

// fillDisk makes every write to a file fail, in the whole process, until free is called.
func fillDisk(t *testing.T) (free func()) {
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: limit.Max}))
	return func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)) }
}

func TestFullDiskDeliversFromMemoryInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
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

		free := fillDisk(t)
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
