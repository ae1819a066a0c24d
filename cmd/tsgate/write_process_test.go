//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// The input of these tests has 25 points of each of 400 series.
const processPoints = 10_000

// writeRig runs real processes against an emulator on loopback.
type writeRig struct {
	*testing.T
	server                         *emulator.Server
	endpoint, metadata, dir, input string
}

func newWriteRig(t *testing.T) *writeRig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	metadata := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(metadata.Close)
	r := &writeRig{T: t, server: emulator.Start(t, emulator.Config{}), endpoint: listener.Addr().String(), metadata: metadata.Listener.Addr().String(), dir: t.TempDir()}
	go func() { _ = r.server.ServeGRPC(listener) }()

	var text []byte
	for round := range 25 {
		line, err := record.Canonical(fixture.Request(fixture.Gauges(400, time.Now().Add(-time.Duration(round)*time.Minute))...))
		require.NoError(t, err)
		text = append(append(text, line...), '\n')
	}
	r.input = filepath.Join(r.dir, "input.jsonl")
	require.NoError(t, os.WriteFile(r.input, text, 0o600))
	return r
}

func (r *writeRig) fault(spec string) {
	fault, err := emulator.ParseFault(spec)
	require.NoError(r, err)
	r.server.ClearFaults()
	require.NoError(r, r.server.AddFault(fault))
}

// start runs `tsgate write`, after the words of a wrapping command if there is one.
func (r *writeRig) start(wrapper []string, args ...string) *exec.Cmd {
	words := slices.Concat(wrapper, []string{"tsgate", "write", "--format", "json", "--insecure", "--endpoint", r.endpoint}, args)
	cmd := exec.CommandContext(r.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, new(bytes.Buffer), new(bytes.Buffer)
	cmd.Env = append(os.Environ(), "GCE_METADATA_HOST="+r.metadata, "HOME="+r.dir)
	require.NoError(r, cmd.Start())
	return cmd
}

func (r *writeRig) finish(cmd *exec.Cmd) (summary send.Summary, code int, stderr string) {
	_ = cmd.Wait()
	stderr = cmd.Stderr.(*bytes.Buffer).String()
	if stdout := cmd.Stdout.(*bytes.Buffer); stdout.Len() > 0 {
		require.NoError(r, json.Unmarshal(stdout.Bytes(), &summary), stderr)
	}
	require.Equal(r, summary.Points, summary.Written+summary.Rejected+summary.Dropped+summary.Unknown+summary.Spooled)
	return summary, cmd.ProcessState.ExitCode(), stderr
}

func (r *writeRig) awaitRequest(number int) {
	require.Eventually(r, func() bool { return r.server.Stats().Requests >= number }, time.Minute, 5*time.Millisecond)
}

func TestKilledWriteLosesNothing(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t)
	r.fault("unavailable")
	inOutage := r.start(nil, "--spool", "spool", r.input)
	r.awaitRequest(1)

	_, code, stderr := r.finish(r.start(nil, "--spool", "spool"))
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "in use by another writer")
	require.NoError(t, inOutage.Process.Kill())
	r.finish(inOutage)

	// The last requests are stored but never answered.
	r.fault("hang,after-commit,skip=20")
	refused := r.server.Stats().Requests
	draining := r.start(nil, "--spool", "spool")
	r.awaitRequest(refused + 21)
	require.NoError(t, draining.Process.Kill())
	r.finish(draining)
	require.Positive(t, r.server.Stats().Stored)
	require.Less(t, r.server.Stats().Stored, processPoints)

	r.server.ClearFaults()
	summary, _, _ := r.finish(r.start(nil, "--spool", "spool"))
	assert.Equal(t, processPoints, r.server.Stats().Stored)
	assert.Equal(t, summary.Points, summary.Written+summary.Unknown, "what the killed run stored is refused now, but is not called rejected")

	summary, code, _ = r.finish(r.start(nil, "--spool", "spool"))
	assert.Zero(t, summary.Points)
	assert.Zero(t, code)
}

func TestInterruptedWriteReportsEveryPoint(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t)
	r.fault("hang")
	cmd := r.start(nil, r.input)
	r.awaitRequest(1)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	summary, code, stderr := r.finish(cmd)
	assert.Equal(t, send.Summary{Points: processPoints, Unknown: 400, Dropped: 9600, Requests: 2}, summary)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "writer-closed")
}

func TestFullDiskDeliversFromMemoryAndSaysSo(t *testing.T) {
	t.Parallel()
	r := newWriteRig(t)
	summary, code, stderr := r.finish(r.start([]string{"sh", "-c", `ulimit -f 8 && exec "$@"`, "sh"}, "--spool", "spool", r.input))
	assert.EqualValues(t, processPoints, summary.Written)
	assert.Equal(t, 0, code)
	assert.Contains(t, stderr, "not durable")

	summary, code, _ = r.finish(r.start(nil, "--spool", "spool"))
	assert.Equal(t, send.Summary{}, summary, "the spool is sound and empty")
	assert.Equal(t, 0, code)
}
