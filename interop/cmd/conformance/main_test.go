package main

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/validate"
)

func TestMain(m *testing.M) { offline.Main(m) }

func TestNothingIsSentUntilTheUserAgrees(t *testing.T) {
	server := emulator.Start(t, emulator.Config{Validate: validate.Config{Lenient: true, Limits: validate.Limits{LabelKeyLength: 200}}})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.ServeGRPC(listener) }()
	args := []string{"-project", "demo-project", "-endpoint", listener.Addr().String(), "-insecure", "-settle", "0s"}

	for _, answer := range []string{"", "no\n"} {
		var out strings.Builder
		_, err := run(args, strings.NewReader(answer), &out)
		assert.ErrorContains(t, err, "nothing was sent")
		assert.Regexp(t, `(?s)creates at most \d+ metric descriptors.*cost at most [01]\.\d US cents`, out.String())
		assert.Zero(t, server.Stats().Requests)
	}

	var out strings.Builder
	differs, err := run(args, strings.NewReader("yes\r\n"), &out)
	require.NoError(t, err)
	assert.True(t, differs)
	assert.Contains(t, out.String(), "label-key-length, past the limit: differs in code")
	assert.Contains(t, out.String(), "Rules that differ: 1.")
}
