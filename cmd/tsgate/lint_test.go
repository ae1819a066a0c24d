package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// A linted is the part of a finding that expected.tsv gives.
type linted struct {
	Request, Series int
	Rule, Severity  string
}

func lintAsJSON(t *testing.T, args ...string) ([]linted, exitStatus) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	args = slices.Concat([]string{"lint", "--format=json", "--now", fixture.Now().Format(time.RFC3339)}, args)
	status := run(t.Context(), args, strings.NewReader(""), &stdout, &stderr)
	require.NotEqual(t, exitCannotRun, status, stderr.String())

	var findings []linted
	for line := range bytes.Lines(stdout.Bytes()) {
		f := linted{Series: -1} // null leaves it so
		require.NoError(t, json.Unmarshal(line, &f))
		findings = append(findings, f)
	}
	return findings, status
}

func TestLintGivesExactlyTheExpectedFinding(t *testing.T) {
	for _, e := range fixture.Expectations(t) {
		for profile, severity := range map[string]string{"--lenient=false": e.Strict, "--lenient": e.Lenient} {
			t.Run(e.File+profile, func(t *testing.T) {
				var want []linted
				if severity != "clean" {
					want = []linted{{e.Request, e.Series, e.Rule, severity}}
				}
				got, status := lintAsJSON(t, profile, e.Path)
				assert.Equal(t, want, got)
				assert.Equal(t, severity == "error", status == exitFaults)
			})
		}
	}
}

func TestLintGivesEachOTLPFileItsRule(t *testing.T) {
	table, err := os.ReadFile(fixture.Testdata("otlp", "expected.tsv"))
	require.NoError(t, err)
	rows := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
	require.NotEmpty(t, rows)
	for _, row := range rows {
		cells := strings.Split(row, "\t")
		var want []linted
		if cells[1] != "-" {
			want = []linted{{0, -1, cells[1], "error"}}
		}
		got, status := lintAsJSON(t, fixture.Testdata("otlp", cells[0]))
		assert.Equal(t, want, got, cells[0])
		assert.Equal(t, want != nil, status == exitFaults, cells[0])
	}
}

func TestLintReportsInvalidDescriptors(t *testing.T) {
	files, err := filepath.Glob(fixture.Testdata("builtin", "descriptors", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		var want []linted
		if strings.HasPrefix(filepath.Base(file), "bad-") {
			want = []linted{{0, -1, "descriptor-invalid", "error"}}
		}
		got, _ := lintAsJSON(t, "--descriptors", file)
		assert.Equal(t, want, got, file)
	}
}

func TestLintPassesWhatGooglesExporterSends(t *testing.T) {
	files, err := filepath.Glob(fixture.Corpus(t, "real", "*.jsonl"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		findings, status := lintAsJSON(t, file)
		assert.Equal(t, exitOK, status, "%s: %v", file, findings)
	}
}
