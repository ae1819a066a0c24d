//go:build unix

package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyALaterSignalKills(t *testing.T) {
	t.Parallel()
	for gap, want := range map[time.Duration]int{20 * time.Millisecond: 1, 2 * time.Second: -1} {
		t.Run(gap.String(), func(t *testing.T) {
			t.Parallel()
			r := newWriteRig(t)
			r.fault("hang")
			cmd := r.start(nil, "--project", "demo-project", r.input)
			r.awaitRequest(1)
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			time.Sleep(gap)
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			_, code, _ := r.finish(cmd)
			assert.Equal(t, want, code)
		})
	}
}
