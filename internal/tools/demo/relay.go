package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
)

// withRelay starts a relay that delivers to service, and calls use with its address. It
// returns once the relay has delivered what it holds, and has ended.
func withRelay(ctx context.Context, tsgate, service string, use func(endpoint string) error) error {
	spool, err := os.MkdirTemp("", "tsgate-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(spool) //nolint:errcheck // it is a temporary folder
	metadata := httptest.NewServer(http.NotFoundHandler())
	defer metadata.Close()

	relay := exec.CommandContext(ctx, tsgate, "serve", "--project", project, "--endpoint", service, "--insecure",
		"--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--spool", spool, "--shutdown-timeout", "1m")
	// Neither the user's TSGATE_ variables nor a real metadata server may reach the relay.
	relay.Env = []string{"GCE_METADATA_HOST=" + metadata.Listener.Addr().String()}
	var log bytes.Buffer
	relay.Stderr = &log
	stdout, err := relay.StdoutPipe()
	if err != nil {
		return err
	}
	if err := relay.Start(); err != nil {
		return err
	}

	err = errors.New("it printed no address")
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if endpoint, ok := strings.CutPrefix(lines.Text(), "TSGATE_GRPC_ENDPOINT="); ok {
			err = use(endpoint)
			break
		}
	}
	if err := errors.Join(err, relay.Process.Signal(os.Interrupt), relay.Wait()); err != nil {
		return fmt.Errorf("tsgate serve: %w\n%s", err, &log)
	}
	return nil
}
