package emulator_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

// These three tables come from replies of the service, not from the catalogue.
var (
	refusedWhole = []string{
		"empty-request.json", "batch-of-201.json", "project-mismatch.json", "label-key-101.json",
		"delta-custom.json", "string-custom.json", "parse-label-is-number.json", "parse-resource-flattened.json",
	}
	// The others are INVALID_ARGUMENT.
	failedPrecondition = []string{"shutdown-flush.jsonl", "taken-three-seconds-apart.jsonl", "same-end-time-new-value.jsonl"}
	// The service words these as another rule.
	wordedAs = map[string]string{"same-end-time-new-value.jsonl": "sampling-period"}
)

// A sender writes one request's JSON, and returns the error that its client gives.
type sender func(name string, body []byte) error

func (r *rig) overGRPC() sender {
	return func(_ string, body []byte) error {
		req := &monitoringpb.CreateTimeSeriesRequest{}
		require.NoError(r.t, protojson.Unmarshal(body, req))
		return r.client.CreateTimeSeries(r.t.Context(), req)
	}
}

func (r *rig) overREST() sender {
	s := r.serveREST()
	return func(name string, body []byte) error {
		a := s.do(http.MethodPost, "/v3/"+name+"/timeSeries", string(body))
		return googleapi.CheckResponse(&http.Response{StatusCode: a.code, Header: a.header, Body: io.NopCloser(strings.NewReader(a.body))})
	}
}

type payloadRequest struct {
	body       json.RawMessage
	Name       string
	TimeSeries []json.RawMessage
}

func readRequests(t *testing.T, path string) []payloadRequest {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var all []payloadRequest
	for decoder := json.NewDecoder(strings.NewReader(string(text))); ; {
		var req payloadRequest
		if err := decoder.Decode(&req.body); errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, json.Unmarshal(req.body, &req))
		all = append(all, req)
	}
}

func TestPayloads(t *testing.T) {
	for _, want := range fixture.Expectations(t) {
		for lenient, severity := range map[bool]string{false: want.Strict, true: want.Lenient} {
			for protocol, connect := range map[string]func(*rig) sender{"grpc": (*rig).overGRPC, "rest": (*rig).overREST} {
				if protocol == "grpc" && want.Rule == "payload-syntax" {
					continue
				}
				t.Run(fmt.Sprintf("%s/lenient=%t/%s", want.File, lenient, protocol), func(t *testing.T) {
					r := start(t, emulator.Config{Validate: validate.Config{Lenient: lenient}})
					checkPayload(t, r, connect(r), want, severity)
				})
			}
		}
	}
}

func checkPayload(t *testing.T, r *rig, send sender, want fixture.Expectation, severity string) {
	accepted := 0
	for i, req := range readRequests(t, want.Path) {
		size := len(req.TimeSeries)
		err := send(req.Name, req.body)
		if i != want.Request || severity != "error" {
			require.NoError(t, err)
			accepted += size
			continue
		}
		require.Error(t, err)
		got := reply.FromError(err, size)
		code, id := codes.InvalidArgument, want.Rule
		if slices.Contains(failedPrecondition, want.File) {
			code = codes.FailedPrecondition
		}
		if other, ok := wordedAs[want.File]; ok {
			id = other
		}
		assert.Equal(t, code, got.Code)
		assert.False(t, got.Cut)
		if slices.Contains(refusedWhole, want.File) {
			assert.False(t, got.Partial, got.Message)
			assert.Equal(t, map[string][]int{id: nil}, named(got), got.Message)
		} else {
			assert.Equal(t, &reply.Summary{Total: size, Written: size - 1, Failures: map[codes.Code]int{code: 1}}, got.Summary)
			assert.Equal(t, map[string][]int{id: {want.Series}}, named(got), got.Message)
			accepted += size - 1
		}
	}
	assert.Equal(t, accepted, r.Stats().Accepted)

	found := r.Findings()
	if severity == "clean" {
		assert.Empty(t, found)
		return
	}
	require.Len(t, found, 1)
	assert.Equal(t, []string{want.Rule, severity}, []string{string(found[0].Rule), found[0].Severity.String()})
	if want.Rule != "payload-syntax" {
		assert.Equal(t, []int{want.Request, want.Series}, []int{found[0].Request, found[0].Series})
	}
}

func TestRealExportersAreTakenWhole(t *testing.T) {
	paths, err := filepath.Glob(fixture.Corpus(t, "real", "*.jsonl"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			r, sent, held := start(t, emulator.Config{}), 0, 0
			send := r.overREST()
			for _, req := range readRequests(t, path) {
				require.NoError(t, send(req.Name, req.body))
				sent += len(req.TimeSeries)
			}
			for _, project := range r.Projects() {
				for _, ts := range r.Series(project) {
					held += len(ts.GetPoints())
				}
			}
			assert.Equal(t, sent, held)
		})
	}
}
