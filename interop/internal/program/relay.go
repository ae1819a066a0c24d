package program

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// readyLines matches the two lines that `tsgate serve` prints when it is ready.
const readyLines = `TSGATE_GRPC_ENDPOINT=(\S+)\nTSGATE_HTTP_ENDPOINT=(\S+)\n`

// RelayConfig says how to run `tsgate serve`.
type RelayConfig struct {
	// Service is the plaintext gRPC server on loopback that the relay delivers to.
	Service string
	// Flags and Env are added to the relay's own.
	Flags, Env []string
}

// Relay is a running `tsgate serve`.
type Relay struct {
	*Process
	// GRPC is a host and port, HTTP a URL, and Spool a folder.
	GRPC, HTTP, Spool string
	// Token, if set, is sent to the relay's routes.
	Token string

	workspace *Workspace
	config    RelayConfig
}

// StartRelay runs a relay on free ports with a new spool, and waits until it is ready.
func (w *Workspace) StartRelay(ctx context.Context, config RelayConfig) (*Relay, error) {
	spool, err := w.NewDir()
	if err != nil {
		return nil, err
	}
	r := &Relay{GRPC: "127.0.0.1:0", HTTP: "http://127.0.0.1:0", Spool: spool, workspace: w, config: config}
	return r, r.Restart(ctx)
}

// Restart runs a relay that has ended again, with the same ports and spool.
func (r *Relay) Restart(ctx context.Context) error {
	// These come last, so that no flag of the caller's can take the relay off loopback.
	fixed := []string{
		"--grpc", r.GRPC, "--http", strings.TrimPrefix(r.HTTP, "http://"), "--spool", r.Spool,
		"--endpoint", r.config.Service, "--insecure",
	}
	cmd := exec.CommandContext(ctx, r.workspace.Tsgate, slices.Concat([]string{"serve"}, r.config.Flags, fixed)...)
	cmd.Env = append(os.Environ(), r.config.Env...)
	process, err := r.workspace.Start(cmd)
	if err != nil {
		return err
	}
	r.Process = process
	match, err := r.Await(ctx, readyLines)
	if err != nil {
		r.Kill()
		return err
	}
	r.GRPC, r.HTTP = match[1], match[2]
	return nil
}

// Get returns the body of one of the relay's routes, which must answer 200.
func (r *Relay) Get(ctx context.Context, route string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, r.HTTP+route, nil)
	if err != nil {
		return nil, err
	}
	if r.Token != "" {
		req.Header.Set("Authorization", "Bearer "+r.Token)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, r.describe(err)
	}
	defer res.Body.Close() //nolint:errcheck // it is only read
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", route, res.Status)
	}
	return io.ReadAll(res.Body)
}

// RelayStats is the part of /tsgate/stats that the tests read.
type RelayStats struct{ Points, Written, Rejected, Dropped, Unknown, SpoolBytes int }

// Stats returns the relay's counts.
func (r *Relay) Stats(ctx context.Context) (stats RelayStats, err error) {
	body, err := r.Get(ctx, "/tsgate/stats")
	if err == nil {
		err = json.Unmarshal(body, &stats)
	}
	return stats, err
}

// AwaitStats waits until done accepts the relay's counts.
func (r *Relay) AwaitStats(ctx context.Context, done func(RelayStats) bool) error {
	var stats RelayStats
	err := Poll(ctx, 250*time.Millisecond, func() (_ bool, err error) {
		stats, err = r.Stats(ctx)
		return err == nil && done(stats), err
	})
	if err != nil {
		return r.describe(fmt.Errorf("waiting at %+v: %w", stats, err))
	}
	return nil
}

// Drain waits until every point that the relay has taken has an outcome.
func (r *Relay) Drain(ctx context.Context) error {
	return r.AwaitStats(ctx, func(s RelayStats) bool { return s.Written+s.Rejected+s.Dropped+s.Unknown == s.Points })
}
