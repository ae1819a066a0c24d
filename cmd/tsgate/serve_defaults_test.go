//go:build unix

package main

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

var outage = emulator.Fault{Code: codes.Unavailable}

// job runs a relay to its end, and returns its exit status and its log.
func (r *serveRig) job(args ...string) (exitCode int, log string) {
	cmd := exec.CommandContext(r.Context(), r.program[0], slices.Concat(r.program[1:], r.args, args)...)
	cmd.Env = append(os.Environ(), r.env...)
	output, err := cmd.CombinedOutput()
	require.NotNil(r, cmd.ProcessState, err)
	return cmd.ProcessState.ExitCode(), string(output)
}

// sending returns the arguments of a job that writes one point of a gauge to a project.
func (r *serveRig) sending(project string, id int) []string {
	req := fixture.Request(fixture.Gauge(id, time.Now(), 1))
	req.Name = "projects/" + project
	text, err := protojson.Marshal(req)
	require.NoError(r, err)
	return []string{"--", "sh", "-c", `tsgate write --insecure --endpoint $TSGATE_GRPC_ENDPOINT "$0"`, r.file("points.json", string(text))}
}

func (r *serveRig) file(name, text string) string {
	path := filepath.Join(r.TempDir(), name)
	require.NoError(r, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// leaveBacklog runs a job in an outage.
func (r *serveRig) leaveBacklog(args ...string) {
	require.NoError(r, r.service.AddFault(outage))
	defer r.service.ClearFaults()
	code, log := r.job(append([]string{"--shutdown-timeout=300ms"}, args...)...)
	require.Zero(r, code, log)
	require.Contains(r, log, "points are left in the spool")
}

func (r *serveRig) mustRun(args ...string) (log string) {
	code, log := r.job(args...)
	require.Zero(r, code, log)
	return log
}

// export sends an OTLP gauge of a resource with these attributes, and returns the reply's code.
func (r *serveRig) export(p *relayProcess, metric string, attributes ...string) int {
	var pairs []string
	for pair := range slices.Chunk(attributes, 2) {
		pairs = append(pairs, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, pair[0], pair[1]))
	}
	code, _ := r.call(http.MethodPost, p.http+"/v1/metrics", "", fmt.Sprintf(`{"resourceMetrics":[{"resource":{"attributes":[%s]},
		"scopeMetrics":[{"metrics":[{"name":%q,"gauge":{"dataPoints":[{"timeUnixNano":"%d","asInt":"1"}]}}]}]}]}`,
		strings.Join(pairs, ","), metric, time.Now().UnixNano()))
	return code
}

// call leaves no connection open.
func (r *serveRig) call(method, url, token, body string) (code int, reply string) {
	req, err := http.NewRequestWithContext(r.Context(), method, url, strings.NewReader(body))
	require.NoError(r, err)
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(r, err)
	defer resp.Body.Close() //nolint:errcheck // it has been read
	text, err := io.ReadAll(resp.Body)
	require.NoError(r, err)
	return resp.StatusCode, string(text)
}

func (r *serveRig) stop(p *relayProcess) (exitCode int) {
	require.NoError(r, p.Process.Signal(syscall.SIGTERM))
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

func (r *serveRig) eventually(holds func() bool) {
	r.Helper()
	require.Eventually(r, holds, time.Minute, 20*time.Millisecond)
}

func TestABacklogGoesOnlyWhereItWasMeantFor(t *testing.T) {
	t.Parallel()
	r, other := newServeRig(t), newServeRig(t)
	other.env = r.env
	r.leaveBacklog(append([]string{"--project=a"}, r.sending("a", 0)...)...)
	r.leaveBacklog(append([]string{"--project=a"}, r.sending("b", 0)...)...)

	other.mustRun("--project=a", "--", "true")
	assert.Contains(t, r.mustRun("--project=b", "--", "true"), "points wait in the spool of another endpoint or --project")
	assert.Zero(t, other.service.Stats().Stored+r.service.Stats().Stored)

	log := r.mustRun("--project=a", "--allow-project=a", "--", "true")
	assert.Len(t, r.service.Series("a"), 1)
	assert.Empty(t, r.service.Series("b"))
	assert.Regexp(t, `not in --allow-project.*"project":"b"`, log)
	r.mustRun("--project=a", "--", "true")
	assert.Len(t, r.service.Series("b"), 1)
}

func TestAHeldPointIsNotSentToAProjectThatIsNowForbidden(t *testing.T) {
	t.Parallel()
	r, rejects := newServeRig(t), filepath.Join(t.TempDir(), "rejects.jsonl")
	p := r.start("--strict")
	// The second point is too soon, so it is held back for 5 s.
	for range 2 {
		require.Equal(t, http.StatusOK, r.export(p, "m", "gcp.project_id", "a"))
		r.eventually(func() bool { return r.service.Stats().Stored > 0 })
	}
	require.NoError(t, p.Process.Kill())
	require.Error(t, p.Wait())
	stored := r.service.Stats().Stored

	_, log := r.job("--strict", "--allow-project=b", "--rejects", rejects, "--", "true")
	assert.Equal(t, stored, r.service.Stats().Stored, log)
	if stored == 1 { // a slow machine may have taken the 5 s
		saved, err := os.ReadFile(rejects)
		require.NoError(t, err)
		assert.Contains(t, string(saved), "--allow-project", log)
	}
}

func TestTheReleasedDefaultFolderIsDelivered(t *testing.T) {
	t.Parallel()
	for release, saved := range map[string]struct {
		at     time.Time
		stored int
	}{"v1": {time.Date(2000, 1, 1, 0, 1, 0, 0, time.UTC), 4}, "v2": {fixture.Now().Add(time.Minute), 2}} {
		for _, project := range []string{fixture.Project, "another"} {
			t.Run(release+"/"+project, func(t *testing.T) {
				t.Parallel()
				r, state := newServeRig(t), t.TempDir()
				r.env = append(r.env, "XDG_STATE_HOME="+state)
				require.NoError(t, os.CopyFS(filepath.Join(state, "tsgate", "spool-insecure"), os.DirFS(fixture.Testdata("compat", release, "spool"))))
				r.service.SetTime(saved.at)
				r.args = append(r.args, "--now", saved.at.Format(time.RFC3339))

				r.mustRun("--project=third", "--allow-project=third", "--", "true")
				assert.Zero(t, r.service.Stats().Stored)
				_, log := r.job("--project", project, "--", "true") // the service refuses one of v2's points
				assert.Equal(t, saved.stored, r.service.Stats().Stored, log)
				assert.Equal(t, project == fixture.Project, strings.Contains(log, "is now this relay's"), log)
			})
		}
	}
}

func TestAJobRunsBesideARelayAndItsBacklogIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"default": nil, "given": {"--spool", t.TempDir()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newServeRig(t)
			r.args = append(r.args, flags...)
			first := r.start()
			r.leaveBacklog(r.sending(fixture.Project, 0)...)
			r.eventually(func() bool { return r.service.Stats().Stored == 1 })

			require.NoError(t, first.Process.Signal(syscall.SIGSTOP))
			r.leaveBacklog(r.sending(fixture.Project, 1)...)
			require.NoError(t, first.Process.Kill())
			require.Error(t, first.Wait())
			r.mustRun("--", "true")
			assert.Equal(t, 2, r.service.Stats().Stored, "a job on the first folder delivers its sibling too")
		})
	}
}

// sendUntyped sends one sample by remote write, which then waits for its type.
func (r *serveRig) sendUntyped(p *relayProcess) {
	field := func(number protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
	}
	label := func(name, value string) []byte { return field(1, field(1, []byte(name)), field(2, []byte(value))) }
	zeroNow := field(2, protowire.AppendVarint(protowire.AppendTag(nil, 2, protowire.VarintType), uint64(time.Now().UnixMilli())))
	body := s2.EncodeSnappy(nil, field(1, label("__name__", "depth"), label("instance", "i"), label("job", "j"), zeroNow))
	resp, err := http.Post(p.http+"/api/v1/write", "application/x-protobuf", bytes.NewReader(body))
	require.NoError(r, err)
	require.NoError(r, resp.Body.Close())
	require.Less(r, resp.StatusCode, http.StatusMultipleChoices)
}

func TestSpoolShowCountsTheSamplesThatWaitForAType(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	p := r.start("--project", fixture.Project, "--resource=location=us-central1")
	r.sendUntyped(p)
	require.Zero(t, r.stop(p))
	out, _ := r.tsgate(0, "", "spool", "show")
	assert.Contains(t, out, "not yet points: 1 sample from Prometheus")
	_, notes := r.tsgate(0, "", "spool", "export")
	assert.Contains(t, notes, "not yet points: 1 sample from Prometheus")
	out, _ = r.tsgate(2, "", "spool", "drop", "--project", fixture.Project)
	assert.Contains(t, out, "not yet points: 1 sample from Prometheus")
}

func TestSlowUntypedSamplesInASiblingAreNotLeftBehind(t *testing.T) {
	if testing.Short() {
		t.Skip("waits 90 s for a type")
	}
	t.Parallel()
	r := newServeRig(t)
	r.args = append(r.args, "--project", fixture.Project, "--resource=location=us-central1")
	r.start()
	sibling := r.start()
	r.sendUntyped(sibling)
	require.Zero(t, r.stop(sibling))
	require.Zero(t, r.service.Stats().Stored)
	require.Eventually(t, func() bool { return r.service.Stats().Stored > 0 }, 3*time.Minute, time.Second)
}

func TestARelayGetsItsFolderBackFromOneThatDeliversIt(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	r.args = append(r.args, "--project", fixture.Project, "--shutdown-timeout=2s")
	// Each relay is known by its addresses.
	asFirst, asSecond := "--grpc=127.0.0.1:0", "--grpc=localhost:0"
	run := func(p *relayProcess, metric string) {
		require.Equal(t, http.StatusOK, r.export(p, metric, "service.name", "shop", "service.instance.id", "one"))
	}
	require.NoError(t, r.service.AddFault(emulator.Fault{Hang: true}))
	first, second := r.start(asFirst), r.start(asSecond)
	run(second, "before")
	for _, p := range []*relayProcess{first, second} {
		require.NoError(t, p.Process.Kill())
		require.Error(t, p.Wait())
	}
	calls := r.service.Stats().Requests
	first = r.start(asFirst)
	r.eventually(func() bool { return r.service.Stats().Requests > calls })
	second = r.start(asSecond)
	r.service.ClearFaults()
	run(second, "after")
	run(first, "first")
	r.stop(second)
	r.mustRun(asSecond, "--", "true")
	r.eventually(func() bool { return r.service.Stats().Stored == 3 })

	writers := map[string]string{}
	for _, ts := range r.service.Series(fixture.Project) {
		writers[strings.TrimPrefix(ts.Metric.Type, "workload.googleapis.com/")] = fmt.Sprint(ts.Resource.Labels, ts.Metric.Labels)
	}
	assert.Equal(t, writers["before"], writers["after"])
	assert.NotEqual(t, writers["first"], writers["after"], "a sibling writes series of its own")
}

func TestAJobFailsIfItsPointsWillNotArrive(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault emulator.Fault
		env   string
		flags []string
		log   string
	}{
		"a missing role":     {fault: emulator.Fault{Rule: "permission-denied"}, log: "refuses the caller.*roles/monitoring.metricWriter"},
		"a mistyped project": {fault: emulator.Fault{Rule: "project-not-found"}, log: "refuses the caller.*project-not-found"},
		"no spool":           {fault: outage, flags: []string{"--no-spool"}, log: `"lost":1`},
		"a Cloud Run job":    {fault: outage, env: "CLOUD_RUN_JOB=nightly", log: "ends with this container"},
		"a dry run":          {flags: []string{"--endpoint=", "--insecure=false", "--dry-run", "--fault=unavailable"}, log: "a dry run's spool ends"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newServeRig(t)
			if c.env != "" {
				requireLinux(t)
				r.env = append(r.env, c.env)
			}
			if c.fault != (emulator.Fault{}) {
				require.NoError(t, r.service.AddFault(c.fault))
			}
			code, log := r.job(slices.Concat([]string{"--shutdown-timeout=2s"}, c.flags, r.sending(fixture.Project, 0))...)
			assert.Equal(t, 1, code, log)
			assert.Regexp(t, c.log, log)
		})
	}
}

func requireLinux(t *testing.T) {
	if _, err := os.Stat("/proc/self"); err != nil {
		t.Skip("the platform is Linux")
	}
}

func TestAJobThatSendsNothingIsWarnedOf(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	r.leaveBacklog(r.sending(fixture.Project, 0)...)
	assert.Contains(t, r.mustRun("--", "true"), "the command sent no points", "the backlog is not the command's")
	assert.NotContains(t, r.mustRun(r.sending(fixture.Project, 1)...), "sent no points")
}

func TestARelayWithNoSpoolFailsIfStoppedInAnOutage(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	require.NoError(t, r.service.AddFault(outage))
	p := r.start("--no-spool", "--shutdown-timeout=500ms", "--project", fixture.Project)
	require.Equal(t, http.StatusOK, r.export(p, "m"))
	assert.Equal(t, 1, r.stop(p), p.Stderr)
}

func TestServeStaysWhileAClientIsConnected(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	p := r.start("--shutdown-timeout=5m")
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.http, "http://"))
	require.NoError(t, err)
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	time.Sleep(4 * time.Second) // an idle relay leaves after 3
	require.Equal(t, http.StatusOK, r.export(p, "m", "gcp.project_id", fixture.Project))
	require.NoError(t, conn.Close())
	require.NoError(t, p.Wait())
	assert.Equal(t, 1, r.service.Stats().Stored)
}

// A metadataStub answers with its code, or as the real server does if that is 0.
type metadataStub struct{ code, calls atomic.Int32 }

func (m *metadataStub) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	m.calls.Add(1)
	answer, known := map[string]string{
		"project/project-id":                      "found-project",
		"instance/zone":                           "projects/1/zones/europe-west4-b",
		"instance/service-accounts/default/token": `{"access_token":"t","expires_in":3600,"token_type":"Bearer"}`,
	}[strings.TrimPrefix(req.URL.Path, "/computeMetadata/v1/")]
	switch code := int(m.code.Load()); {
	case code < 0:
		<-req.Context().Done()
	case code > 0:
		w.WriteHeader(code)
	case !known:
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, answer)
	}
}

// withCredentials has the relays reach the emulator over TLS, with a stub's token.
func (r *serveRig) withCredentials() *metadataStub {
	requireLinux(r.T) // elsewhere Go ignores SSL_CERT_FILE
	stub := &metadataStub{}
	metadata, donor := httptest.NewServer(stub), httptest.NewTLSServer(nil)
	r.Cleanup(metadata.Close)
	donor.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: donor.TLS.Certificates, NextProtos: []string{"h2"}})
	require.NoError(r, err)
	go func() { _ = r.service.ServeGRPC(listener) }()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})
	r.env = append(r.env, "GCE_METADATA_HOST="+metadata.Listener.Addr().String(), "SSL_CERT_FILE="+r.file("ca.pem", string(authority)),
		"HOME="+r.TempDir(), "GOOGLE_APPLICATION_CREDENTIALS=", "GOOGLE_CLOUD_PROJECT=")
	r.args = append(r.args, "--insecure=false", "--endpoint", listener.Addr().String())
	return stub
}

var pod = []string{"k8s.cluster.name", "c", "k8s.namespace.name", "n", "k8s.pod.name", "p", "k8s.container.name", "app"}

func TestTheMetadataServerGivesTheProjectAndTheLocation(t *testing.T) {
	t.Parallel()
	for name, atFirst := range map[string]int32{"up": 0, "refusing": http.StatusForbidden, "silent": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newServeRig(t)
			stub := r.withCredentials()
			stub.code.Store(atFirst)
			p := r.start()
			code, _ := r.call(http.MethodGet, p.http+"/tsgate/health", "", "")
			require.Equal(t, http.StatusOK, code)
			if atFirst != 0 {
				assert.Equal(t, http.StatusServiceUnavailable, r.export(p, "early", pod...), "the sender keeps what has no project yet")
				assert.Equal(t, http.StatusOK, r.export(p, "named", "gcp.project_id", "named"))
				stub.code.Store(0)
				r.eventually(func() bool { return len(r.service.Series("named")) == 1 })
			}
			metrics := 0
			r.eventually(func() bool {
				metrics++
				r.export(p, fmt.Sprint("m", metrics), pod...)
				for _, ts := range r.service.Series("found-project") {
					if ts.Resource.Type == "k8s_container" {
						return assert.Equal(t, "europe-west4", ts.Resource.Labels["location"])
					}
				}
				return false
			})
		})
	}
}

func TestAJobRunsWithNoCredentialsAndFails(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	stub := r.withCredentials()
	stub.code.Store(http.StatusNotFound)
	code, log := r.job(append([]string{"--shutdown-timeout=2s"}, r.sending(fixture.Project, 0)...)...)
	assert.Equal(t, 1, code, log)
	assert.Regexp(t, "no usable Google credentials.*add --insecure", log)

	stub.code.Store(0)
	r.mustRun("--", "true")
	assert.Equal(t, 1, r.service.Stats().Stored)
}

func TestInsecureAndDryRunAskNoMetadataServer(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	plain := r.args
	stub := r.withCredentials()
	r.args = plain
	r.mustRun(r.sending(fixture.Project, 0)...)
	r.mustRun(append([]string{"--endpoint=", "--insecure=false", "--dry-run"}, r.sending(fixture.Project, 0)...)...)
	assert.Zero(t, stub.calls.Load())
}

func TestRefusedTracesAreCountedApart(t *testing.T) {
	t.Parallel()
	r := newServeRig(t)
	p := r.start()
	code, _ := r.call(http.MethodPost, p.http+"/v1/traces", "", "{}")
	assert.Equal(t, http.StatusNotFound, code)
	_, metrics := r.call(http.MethodGet, p.http+"/metrics", "", "")
	assert.Contains(t, metrics, `tsgate_requests_refused_total{reason="signal"} 1`)
	assert.NotRegexp(t, `reason="method"} [1-9]`, metrics)
}
