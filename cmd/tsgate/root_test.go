package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStampedVersionWins(t *testing.T) {
	version = "v1.2.3"
	t.Cleanup(func() { version = "" })
	var stdout strings.Builder
	assert.Equal(t, exitOK, run(t.Context(), []string{"--version"}, nil, &stdout, io.Discard))
	assert.Equal(t, "tsgate v1.2.3\n", stdout.String())
}

func TestAnInterruptedCommandIsNoPass(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var stdout, stderr strings.Builder
	assert.Equal(t, exitCannotRun, run(ctx, []string{"lint", "-"}, strings.NewReader(""), &stdout, &stderr))
	assert.Empty(t, stdout.String())
	assert.Equal(t, "tsgate: interrupted\n", stderr.String())
}

func TestErrorsCannotDriveTheTerminal(t *testing.T) {
	var stderr strings.Builder
	printError(&stderr, errors.New("cannot read \x1b[2J.json"))
	assert.Equal(t, `tsgate: cannot read \x1b[2J.json`+"\n", stderr.String())
}
