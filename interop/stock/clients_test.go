package stock

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	discovery "google.golang.org/api/monitoring/v3"
	"google.golang.org/api/option"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// A client sends one request to a relay. It returns the reply's text if the request failed.
type client func(t *testing.T, relay *program.Relay, req *monitoringpb.CreateTimeSeriesRequest) (failure string)

func requestFile(t *testing.T, req *monitoringpb.CreateTimeSeriesRequest) string {
	text, err := protojson.Marshal(req)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "request.json")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	return file
}

func failureOf(t *testing.T, line ...string) string {
	if code, output := run(t, line...); code != 0 {
		return line[0] + " failed: " + output
	}
	return ""
}

func nodeClient(t *testing.T, relay *program.Relay, req *monitoringpb.CreateTimeSeriesRequest) string {
	return failureOf(t, node(t, "write.js", relay.GRPC, requestFile(t, req))...)
}

// restClient is the client that Google generates from the API's discovery document.
func restClient(t *testing.T, relay *program.Relay, req *monitoringpb.CreateTimeSeriesRequest) string {
	service, err := discovery.NewService(t.Context(), option.WithEndpoint(relay.HTTP+"/"), option.WithoutAuthentication())
	require.NoError(t, err)
	text, err := protojson.Marshal(req)
	require.NoError(t, err)
	var body discovery.CreateTimeSeriesRequest
	require.NoError(t, json.Unmarshal(text, &body))
	if _, err := service.Projects.TimeSeries.Create(req.Name, &body).Context(t.Context()).Do(); err != nil {
		return err.Error()
	}
	return ""
}

func curl(t *testing.T, relay *program.Relay, req *monitoringpb.CreateTimeSeriesRequest) string {
	return failureOf(t, tool(t, "curl"), "--silent", "--show-error", "--fail-with-body", "--noproxy", "*",
		"--data", "@"+requestFile(t, req), relay.HTTP+"/v3/"+req.Name+"/timeSeries")
}

func TestClientsWriteThroughTheRelay(t *testing.T) {
	t.Parallel()
	for name, send := range map[string]client{"Node": nodeClient, "REST": restClient, "curl": curl} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv, service := startService(t, emulator.Config{})
			relay := startRelay(t, service)
			series := fleet(2 * work.RequestSize)
			good, mixed := series[:work.RequestSize], series[work.RequestSize:]
			const bad = 7
			mixed[bad].Metric.Type = "custom.googleapis.com/" // no repair can name it

			assert.Empty(t, send(t, relay, work.Request(good...)))
			failure := send(t, relay, work.Request(mixed...))
			assert.Contains(t, failure, "One or more TimeSeries could not be written")
			assert.Contains(t, failure, "timeSeries[7]")

			require.NoError(t, relay.Drain(t.Context()))
			srv.AssertNothingRefused(t)
			assertStored(t, srv, slices.Concat(good, mixed[:bad], mixed[bad+1:]))
		})
	}
}
