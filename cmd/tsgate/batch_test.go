package main

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestOTLPBatchesToWhatTheCollectorSent(t *testing.T) {
	seriesIn := func(requests string) (all []string) {
		for line := range strings.Lines(requests) {
			var req monitoringpb.CreateTimeSeriesRequest
			require.NoError(t, protojson.Unmarshal([]byte(line), &req))
			for _, ts := range req.TimeSeries {
				all = append(all, req.Name+protojson.Format(ts))
			}
		}
		return all
	}
	args := []string{"batch", "--now", "2026-05-11T12:00:00Z", fixture.Testdata("otlp", "shop.otlp.jsonl")}
	for mapping, flags := range map[string][]string{"googlecloud": nil, "googlemanagedprometheus": {"--mapping", "googlemanagedprometheus"}} {
		want, err := os.ReadFile(fixture.Testdata("otlp", "shop."+mapping+".jsonl"))
		require.NoError(t, err)
		var stdout, stderr strings.Builder
		require.Equal(t, exitOK, run(t.Context(), slices.Concat(args, flags, []string{"--project", "demo-project"}), nil, &stdout, &stderr), &stderr)
		assert.ElementsMatch(t, seriesIn(string(want)), seriesIn(stdout.String()))
		assert.Empty(t, stderr.String())
	}

	var stdout, stderr strings.Builder
	assert.Equal(t, exitCannotRun, run(t.Context(), args, nil, &stdout, &stderr))
	assert.Contains(t, stderr.String(), "shop.otlp.jsonl:1:33: the resource has no gcp.project_id; set that attribute, or give --project")
	assert.Empty(t, stdout.String())
}

func TestEveryFormBatchesToTheSameSeries(t *testing.T) {
	batched := func(name string, content []byte) (requests []string) {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, content, 0o600))
		var stdout, stderr strings.Builder
		args := []string{"batch", "--project", "demo-project", "--now", "2026-05-11T12:00:00Z", path}
		require.Equal(t, exitOK, run(t.Context(), args, nil, &stdout, &stderr), "%s: %s", name, &stderr)
		return strings.Split(strings.TrimSpace(stdout.String()), "\n")
	}
	read := func(name string) []byte {
		content, err := os.ReadFile(fixture.Testdata("forms", name))
		require.NoError(t, err)
		return content
	}
	var want monitoringpb.CreateTimeSeriesRequest
	require.NoError(t, protojson.Unmarshal(read("rest-request.json"), &want))

	forms, err := os.ReadDir(fixture.Testdata("forms"))
	require.NoError(t, err)
	for _, form := range forms {
		name, content := form.Name(), read(form.Name())
		requests := batched(name, content)
		var got monitoringpb.CreateTimeSeriesRequest
		require.NoError(t, protojson.Unmarshal([]byte(requests[len(requests)-1]), &got))
		if name == "list-response.json" {
			assert.Len(t, requests, 3)
			got.TimeSeries[0].Points[0].Interval.StartTime = nil // a read fills in a gauge's start
		}
		assert.True(t, proto.Equal(&want, &got), name)

		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(content)
		require.NoError(t, err)
		require.NoError(t, packer.Close())
		assert.Equal(t, requests, batched(name+".gz", packed.Bytes()), name)
		if filepath.Ext(name) == ".binpb" {
			continue
		}
		crlf := bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(crlf)
		require.NoError(t, err)
		for _, variant := range [][]byte{append([]byte("\uFEFF"), content...), crlf, wide} {
			assert.Equal(t, requests, batched(name, variant), name)
		}
	}
}
