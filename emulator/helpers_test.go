package emulator_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/api/option"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var now = fixture.Now()

// A rig is a server whose clock stands at now, with Google's gRPC client.
type rig struct {
	*emulator.Server
	t      *testing.T
	client *monitoring.MetricClient
}

func start(t *testing.T, cfg emulator.Config) *rig {
	t.Helper()
	cfg.Validate.Now = fixture.Now
	r := &rig{Server: emulator.Start(t, cfg), t: t}
	r.client = r.connect()
	return r
}

func startWith(t *testing.T, specs ...string) *rig {
	t.Helper()
	var cfg emulator.Config
	for _, spec := range specs {
		f, err := emulator.ParseFault(spec)
		require.NoError(t, err)
		cfg.Faults = append(cfg.Faults, f)
	}
	return start(t, cfg)
}

func (r *rig) connect(opts ...option.ClientOption) *monitoring.MetricClient {
	client, err := monitoring.NewMetricClient(context.Background(), append(r.ClientOptions(), opts...)...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, client.Close()) })
	return client
}

func (r *rig) write(series ...*monitoringpb.TimeSeries) error {
	return r.client.CreateTimeSeries(r.t.Context(), fixture.Request(series...))
}

// refusal writes series, which must fail, and reads the reply.
func (r *rig) refusal(series ...*monitoringpb.TimeSeries) reply.Reply {
	r.t.Helper()
	err := r.write(series...)
	require.Error(r.t, err)
	return reply.FromError(err, len(series))
}

// values returns the INT64 points held for each series' label "id".
func (r *rig) values() map[string][]int64 {
	all := map[string][]int64{}
	for _, ts := range r.Series(fixture.Project) {
		for _, p := range ts.GetPoints() {
			id := ts.GetMetric().GetLabels()["id"]
			all[id] = append(all[id], p.GetValue().GetInt64Value())
		}
	}
	return all
}

func (r *rig) rules() []validate.Rule {
	var all []validate.Rule
	for _, f := range r.Findings() {
		all = append(all, f.Rule)
	}
	return all
}

// named returns the series that a reply names, by rule.
func named(r reply.Reply) map[string][]int {
	all := map[string][]int{}
	for _, part := range r.Parts {
		all[string(part.Rule)] = append(all[string(part.Rule)], part.Series...)
	}
	return all
}

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }

// A site is a server's HTTP side.
type site struct {
	t      *testing.T
	url    string
	client *http.Client
}

func (r *rig) serveREST() *site {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	served := make(chan error)
	go func() { served <- r.ServeREST(l) }()
	client := &http.Client{Transport: &http.Transport{}}
	r.t.Cleanup(func() {
		client.CloseIdleConnections()
		assert.NoError(r.t, r.Close())
		assert.NoError(r.t, <-served)
	})
	return &site{r.t, "http://" + l.Addr().String(), client}
}

type answer struct {
	code   int
	header http.Header
	body   string
}

// do sends a request. Headers come in pairs of name and value.
func (s *site) do(method, path, body string, headers ...string) answer {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := s.client.Do(req)
	require.NoError(s.t, err)
	defer func() { assert.NoError(s.t, resp.Body.Close()) }()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return answer{resp.StatusCode, resp.Header, string(text)}
}

// failure returns the status name and message of Google's error body.
func (a answer) failure(t *testing.T) (status, message string) {
	t.Helper()
	var body struct {
		Error struct {
			Code            int
			Status, Message string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(a.body), &body), a.body)
	assert.Equal(t, a.code, body.Error.Code)
	return body.Error.Status, body.Error.Message
}
