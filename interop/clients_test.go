package interop_test

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	discovery "google.golang.org/api/monitoring/v3"
	"google.golang.org/api/option"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
)

func TestMain(m *testing.M) { offline.Main(m) }

// fleet returns gauges, counters and histograms, if n is at least 50.
func fleet(n int) []*monitoringpb.TimeSeries {
	end := time.Now().Add(-time.Minute).Truncate(time.Second)
	return work.Mixed.Fleet(n, end.Add(-time.Hour), end)
}

// listen serves on a free loopback port, and returns its address.
func listen(t *testing.T, serve func(net.Listener) error) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go serve(l) //nolint:errcheck // if the server fails, its client reports it
	return l.Addr().String()
}

func assertStored(t *testing.T, srv *emulator.Server, sent []*monitoringpb.TimeSeries) {
	t.Helper()
	srv.AssertNothingRefused(t)
	stored := srv.Series(work.Project)
	assert.Empty(t, work.Missing(sent, stored))
	kinds := map[string]bool{}
	for _, ts := range stored {
		kinds[ts.MetricKind.String()+" "+ts.ValueType.String()] = true
	}
	assert.True(t, kinds["GAUGE DOUBLE"], "no gauge in %v", kinds)
	assert.True(t, kinds["CUMULATIVE INT64"] || kinds["CUMULATIVE DOUBLE"], "no counter in %v", kinds)
	assert.True(t, kinds["CUMULATIVE DISTRIBUTION"], "no histogram in %v", kinds)
}

func TestGRPCClientAndExporters(t *testing.T) {
	for _, p := range peer.All {
		t.Run(p.Name, func(t *testing.T) {
			srv := emulator.Start(t, emulator.Config{})
			client, err := p.Open(t.Context(), peer.Settings{Options: peer.Loopback(listen(t, srv.ServeGRPC))})
			require.NoError(t, err)

			first, second := fleet(2*work.PerPod), fleet(2*work.PerPod)
			for i, ts := range second {
				ts.Points[0].Interval = proto.CloneOf(first[i].Points[0].Interval)
			}
			work.Advance(second, 10*time.Second)
			assert.NoError(t, client.Prepare(first)(t.Context()))
			assert.NoError(t, client.Prepare(second)(t.Context()))
			require.NoError(t, client.Close(t.Context()))

			assertStored(t, srv, append(first, second...))
		})
	}
}

// The benchmark compares these three, so they must send the same series.
func TestLeanPeersSendTheSameSeries(t *testing.T) {
	sent := fleet(work.PerPod)
	keys := func(series []*monitoringpb.TimeSeries) map[batch.Key]bool {
		all := map[batch.Key]bool{}
		for _, ts := range series {
			all[batch.KeyOf(work.Request().Name, ts)] = true
		}
		return all
	}
	for _, p := range []peer.Peer{peer.Plain, peer.Collector, peer.OTel} {
		t.Run(p.Name, func(t *testing.T) {
			srv := emulator.Start(t, emulator.Config{})
			client, err := p.Open(t.Context(), peer.Settings{Options: srv.ClientOptions(), Lean: true})
			require.NoError(t, err)
			assert.NoError(t, client.Prepare(sent)(t.Context()))
			require.NoError(t, client.Close(t.Context()))
			assert.Equal(t, keys(sent), keys(srv.Series(work.Project)))
		})
	}
}

func TestGRPCClientReadsBack(t *testing.T) {
	srv := emulator.Start(t, emulator.Config{})
	client, err := monitoring.NewMetricClient(t.Context(), peer.Loopback(listen(t, srv.ServeGRPC))...)
	require.NoError(t, err)
	defer func() { assert.NoError(t, client.Close()) }()
	sent := fleet(work.RequestSize)
	require.NoError(t, client.CreateTimeSeries(t.Context(), work.Request(sent...)))

	var read []*monitoringpb.TimeSeries
	for _, same := range work.ByMetric(sent) {
		for ts, err := range client.ListTimeSeries(t.Context(), &monitoringpb.ListTimeSeriesRequest{
			Name: work.Request().Name, Filter: `metric.type = "` + same[0].Metric.Type + `"`, PageSize: 4,
			Interval: &monitoringpb.TimeInterval{StartTime: timestamppb.New(time.Now().Add(-time.Hour)), EndTime: timestamppb.Now()},
		}).All() {
			require.NoError(t, err)
			read = append(read, ts)
		}
	}
	assert.Len(t, read, len(sent))
	assert.Empty(t, work.Missing(sent, read))
}

func TestDiscoveryClient(t *testing.T) {
	srv := emulator.Start(t, emulator.Config{})
	service, err := discovery.NewService(t.Context(),
		option.WithEndpoint("http://"+listen(t, srv.ServeREST)+"/"), option.WithoutAuthentication())
	require.NoError(t, err)
	api, name := service.Projects.TimeSeries, work.Request().Name

	sent := fleet(work.RequestSize)
	text, err := protojson.Marshal(&monitoringpb.CreateTimeSeriesRequest{TimeSeries: sent})
	require.NoError(t, err)
	var body discovery.CreateTimeSeriesRequest
	require.NoError(t, json.Unmarshal(text, &body))
	_, err = api.Create(name, &body).Context(t.Context()).Do()
	require.NoError(t, err)
	assertStored(t, srv, sent)

	var read monitoringpb.ListTimeSeriesResponse
	for _, same := range work.ByMetric(sent) {
		list := api.List(name).Filter(`metric.type = "` + same[0].Metric.Type + `"`).PageSize(4).
			IntervalStartTime(time.Now().Add(-time.Hour).Format(time.RFC3339)).IntervalEndTime(time.Now().Format(time.RFC3339))
		require.NoError(t, list.Pages(t.Context(), func(page *discovery.ListTimeSeriesResponse) error {
			text, err := page.MarshalJSON()
			require.NoError(t, err)
			var parsed monitoringpb.ListTimeSeriesResponse
			require.NoError(t, protojson.Unmarshal(text, &parsed))
			read.TimeSeries = append(read.TimeSeries, parsed.TimeSeries...)
			return nil
		}))
	}
	assert.Len(t, read.TimeSeries, len(sent))
	assert.Empty(t, work.Missing(sent, read.TimeSeries))

	_, err = api.Create(name, &body).Context(t.Context()).Do()
	var refusal *googleapi.Error
	require.ErrorAs(t, err, &refusal, "the same points again")
	assert.Equal(t, http.StatusBadRequest, refusal.Code)
	assert.Contains(t, refusal.Message, "One or more TimeSeries could not be written")
}

func TestNodeClient(t *testing.T) {
	if _, err := os.Stat("testdata/node/node_modules"); err != nil {
		t.Skip("run `npm install` in testdata/node first")
	}
	srv := emulator.Start(t, emulator.Config{})
	sent := fleet(work.RequestSize)
	text, err := protojson.Marshal(work.Request(sent...))
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "request.json")
	require.NoError(t, os.WriteFile(file, text, 0o600))

	out, err := exec.CommandContext(t.Context(), "node", "testdata/node/write.js", listen(t, srv.ServeGRPC), file).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assertStored(t, srv, sent)
}
