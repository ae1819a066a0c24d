//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	restapi "google.golang.org/api/monitoring/v3"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// serveRig runs real relays on one spool, against an emulator on loopback.
type serveRig struct {
	*testing.T
	service *emulator.Server
	// program starts tsgate.
	program, env, args []string
}

func newServeRig(t *testing.T) *serveRig {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	metadata := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(metadata.Close)
	r := &serveRig{
		T: t, service: emulator.Start(t, emulator.Config{RetainPoints: 10_000_000, RetainBytes: 1 << 30}),
		program: []string{"tsgate"},
		env:     []string{"GCE_METADATA_HOST=" + metadata.Listener.Addr().String(), "XDG_STATE_HOME=" + t.TempDir()},
		args:    []string{"serve", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--insecure", "--endpoint", listener.Addr().String()},
	}
	go func() { _ = r.service.ServeGRPC(listener) }()
	return r
}

type relayProcess struct {
	*exec.Cmd
	grpc, http string
	stdout     *bufio.Reader
}

// start returns once the relay has printed its addresses.
func (r *serveRig) start(args ...string) *relayProcess {
	p := &relayProcess{Cmd: exec.CommandContext(r.Context(), r.program[0], slices.Concat(r.program[1:], r.args, args)...)}
	p.Env, p.Stderr = append(os.Environ(), r.env...), new(bytes.Buffer)
	stdout, err := p.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, p.Start())
	r.Cleanup(func() { _ = p.Wait() })
	p.stdout = bufio.NewReader(stdout)
	for _, address := range []*string{&p.grpc, &p.http} {
		line, err := p.stdout.ReadString('\n')
		if err != nil {
			r.Fatal(p.Wait(), p.Stderr)
		}
		_, *address, _ = strings.Cut(strings.TrimSpace(line), "=")
	}
	return p
}

func (r *serveRig) dial(p *relayProcess, security credentials.TransportCredentials) monitoringpb.MetricServiceClient {
	conn, err := grpc.NewClient(p.grpc, grpc.WithTransportCredentials(security))
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	return monitoringpb.NewMetricServiceClient(conn)
}

// awaitDrained waits until the relay holds nothing.
func (r *serveRig) awaitDrained(p *relayProcess) {
	require.EventuallyWithT(r, func(t *assert.CollectT) {
		resp, err := http.Get(p.http + "/tsgate/stats")
		require.NoError(t, err)
		defer resp.Body.Close() //nolint:errcheck // it has been read
		var stats struct{ Spooled, InMemory int }
		require.NoError(t, json.NewDecoder(resp.Body).Decode(&stats))
		require.Zero(t, stats)
	}, 5*time.Minute, 100*time.Millisecond)
}

// peakMemory returns the most memory that the relay has had, in bytes.
func (r *serveRig) peakMemory(p *relayProcess) int {
	// The rusage of a child starts at its parent's size, so this asks the kernel's other count.
	text, err := os.ReadFile("/proc/" + strconv.Itoa(p.Process.Pid) + "/status")
	require.NoError(r, err)
	_, after, _ := strings.Cut(string(text), "VmHWM:")
	kibibytes, err := strconv.Atoi(strings.Fields(after)[0])
	require.NoError(r, err)
	r.Logf("peak memory: %d MB", kibibytes<<10/1e6)
	return kibibytes << 10
}

func TestServeTakesAFinalFlushAfterSIGTERM(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	p := r.start()
	client, err := restapi.NewService(t.Context(), option.WithEndpoint(p.http), option.WithoutAuthentication())
	require.NoError(t, err)
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	time.Sleep(100 * time.Millisecond)

	all := fixture.Gauges(3, time.Now())
	all[1].Metric.Type = ""
	text, err := protojson.Marshal(fixture.Request(all...))
	require.NoError(t, err)
	var req restapi.CreateTimeSeriesRequest
	require.NoError(t, json.Unmarshal(text, &req))
	_, err = client.Projects.TimeSeries.Create(fixture.Name, &req).Do()
	assert.ErrorContains(t, err, "One or more TimeSeries could not be written: timeSeries[1] ")
	summary, err := io.ReadAll(p.stdout)
	require.NoError(t, err)
	require.NoError(t, p.Wait())
	assert.Equal(t, "3 points: 2 written, 1 rejected (1 request, 0 retries).\n", string(summary))
	assert.Equal(t, 2, r.service.Stats().Stored)
}

func TestServeOverTLS(t *testing.T) {
	t.Parallel()
	// A test server is the shortest way to a certificate for loopback, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	both := filepath.Join(t.TempDir(), "relay.pem")
	require.NoError(t, os.WriteFile(both, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))

	r := newServeRig(t)
	p := r.start("--tls-cert", both, "--tls-key", both)
	resp, err := donor.Client().Get(p.http + "/tsgate/ready")
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.NotNil(t, resp.TLS)
	req := fixture.Request(fixture.Gauge(0, time.Now(), 1))
	_, err = r.dial(p, credentials.NewTLS(donor.Client().Transport.(*http.Transport).TLSClientConfig)).CreateTimeSeries(t.Context(), req)
	assert.NoError(t, err)
	_, err = r.dial(p, insecure.NewCredentials()).CreateTimeSeries(t.Context(), req)
	assert.Error(t, err)
}

func TestServeWithAFullDiskAcknowledgesOnlyWhatIsDelivered(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	r.program = []string{"sh", "-c", `ulimit -f 8 && exec tsgate "$@"`, "sh"}
	client := r.dial(r.start(), insecure.NewCredentials())
	write := func(end time.Time, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		_, err := client.CreateTimeSeries(ctx, fixture.Request(fixture.Gauges(2000, end)...))
		return err
	}
	require.NoError(t, write(time.Now().Add(-time.Minute), time.Minute))
	assert.Equal(t, 2000, r.service.Stats().Stored)

	require.NoError(t, r.service.AddFault(emulator.Fault{Code: codes.Unavailable}))
	now := time.Now()
	for range 2 {
		assert.Error(t, write(now, 2*time.Second), "neither the write nor its retry is safe")
	}
}

// slice returns the given step of one client's 100 series. A point's value is its step.
func slice(client, step int, began time.Time) *monitoringpb.CreateTimeSeriesRequest {
	all := make([]*monitoringpb.TimeSeries, 100)
	for i := range all {
		all[i] = fixture.Gauge(100*client+i, began.Add(time.Duration(step)*5*time.Second), int64(step))
	}
	return fixture.Request(all...)
}

func TestSlowKilledRelayLosesNothingAcknowledged(t *testing.T) {
	if testing.Short() {
		t.Skip("kills 50 relays")
	}
	const rounds, clients, stepsPerRound = 50, 4, 40
	r, random := newServeRig(t), rand.New(rand.NewPCG(1, 2))
	began := time.Now().Add(-20 * time.Hour)
	var next [clients]int
	var acknowledged [clients][]int
	for round := range rounds {
		// Kills land in a healthy relay, in an outage, and between a write and its reply.
		r.service.ClearFaults()
		if fault := []emulator.Fault{{}, {Code: codes.Unavailable}, {Latency: 20 * time.Millisecond, AfterCommit: true}}[round%3]; round%3 > 0 {
			require.NoError(t, r.service.AddFault(fault))
		}
		p := r.start()
		client := r.dial(p, insecure.NewCredentials())
		var left atomic.Int32
		left.Store(1 + random.Int32N(stepsPerRound))
		var load sync.WaitGroup
		for c := range clients {
			load.Go(func() {
				// Odd rounds resend what was not acknowledged, and even rounds go on.
				for next[c] += 1 - round%2; ; next[c]++ {
					if _, err := client.CreateTimeSeries(t.Context(), slice(c, next[c], began)); err != nil {
						return
					}
					acknowledged[c] = append(acknowledged[c], next[c])
					if left.Add(-1) == 0 {
						assert.NoError(t, p.Process.Kill())
					}
				}
			})
		}
		load.Wait()
		require.NoError(t, p.Process.Signal(syscall.SIGKILL))
		require.Error(t, p.Wait())
	}
	r.service.ClearFaults()
	r.awaitDrained(r.start())

	stored := map[[2]int]bool{}
	for _, ts := range r.service.Series(fixture.Project) {
		id, err := strconv.Atoi(ts.GetMetric().GetLabels()["id"])
		require.NoError(t, err)
		for _, point := range ts.GetPoints() {
			key := [2]int{id, int(point.GetValue().GetInt64Value())}
			require.False(t, stored[key], "series %d has step %d twice", key[0], key[1])
			stored[key] = true
		}
	}
	points := 0
	for c, steps := range acknowledged {
		for _, step := range steps {
			for id := 100 * c; id < 100*(c+1); id++ {
				require.True(t, stored[[2]int{id, step}], "series %d lacks step %d", id, step)
				points++
			}
		}
	}
	require.Greater(t, points, 100*rounds)
	t.Logf("%d points acknowledged, %d stored", points, len(stored))
}

func TestSlowRelayPushesBackWithinItsMemory(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("fills a spool, and reads /proc")
	}
	r := newServeRig(t)
	r.env = append(r.env, "GOMEMLIMIT=78MiB") // what the relay chooses in a container of 128 MB
	require.NoError(t, r.service.AddFault(emulator.Fault{Code: codes.Unavailable}))
	p := r.start("--spool-size", "96MiB")
	began := time.Now().Add(-20 * time.Hour)

	var acknowledged atomic.Int64
	var load sync.WaitGroup
	for c := range 100 {
		client := r.dial(p, insecure.NewCredentials())
		load.Go(func() {
			for step, refusals := 0, 0; refusals < 5 && assert.Less(t, step, 10_000); {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				_, err := client.CreateTimeSeries(ctx, slice(c, step, began))
				cancel()
				switch {
				case err == nil:
					acknowledged.Add(100)
					step++
				case !assert.Equal(t, codes.Unavailable, status.Code(err), err):
					return
				case strings.Contains(err.Error(), "it is full"):
					refusals++
				}
			}
		})
	}
	load.Wait()

	r.service.ClearFaults()
	r.awaitDrained(p)
	assert.EqualValues(t, acknowledged.Load(), r.service.Stats().Stored)
	_, err := r.dial(p, insecure.NewCredentials()).CreateTimeSeries(t.Context(), slice(100, 0, began))
	assert.NoError(t, err)
	assert.Less(t, r.peakMemory(p), 128_000_000)
	t.Logf("%d points acknowledged", acknowledged.Load())
}

func TestSlowRejectedInputStaysWithinMemory(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("sends 300 MB, and reads /proc")
	}
	r := newServeRig(t)
	p := r.start("--rejects", filepath.Join(t.TempDir(), "rejects.jsonl"), "--rejects-size", "8MiB")
	large := fixture.Request(fixture.Gauges(40_000, time.Now().Add(-100*time.Hour))...)
	empty := fixture.Request(make([]*monitoringpb.TimeSeries, 300_000)...)
	huge := fixture.Request(fixture.Gauge(0, time.Now(), 1))
	huge.TimeSeries[0].Metric.Labels["padding"] = strings.Repeat("x", 30<<20)
	var load sync.WaitGroup
	for req, clients := range map[*monitoringpb.CreateTimeSeriesRequest]int{large: 4, empty: 2, huge: 8} {
		// The request is encoded beforehand, so that a busy machine does not make it late.
		encoded, err := proto.Marshal(req)
		require.NoError(t, err)
		req = &monitoringpb.CreateTimeSeriesRequest{}
		req.ProtoReflect().SetUnknown(encoded)
		for range clients {
			client := r.dial(p, insecure.NewCredentials())
			load.Go(func() {
				_, err := client.CreateTimeSeries(t.Context(), req)
				assert.Contains(t, []codes.Code{codes.InvalidArgument, codes.ResourceExhausted, codes.Unavailable}, status.Code(err), err)
			})
		}
	}
	load.Wait()
	assert.Less(t, r.peakMemory(p), 400_000_000)
}
