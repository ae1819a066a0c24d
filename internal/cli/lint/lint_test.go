package lint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// A recorder is a Reporter that keeps what it is given.
type recorder struct {
	findings     []report.Finding
	largestWrite int
	fileErrors   []error
	failure      error
}

func (r *recorder) Write(findings []report.Finding) error {
	r.findings = append(r.findings, findings...)
	r.largestWrite = max(r.largestWrite, len(findings))
	return r.failure
}

func (r *recorder) EndFile(_ string, err error) error {
	r.fileErrors = append(r.fileErrors, err)
	return nil
}

// brief lists the findings as "request/series rule".
func (r *recorder) brief() []string {
	var all []string
	for _, f := range r.findings {
		all = append(all, fmt.Sprintf("%d/%d %s", f.Request, f.Series, f.Rule))
	}
	return all
}

func config(t testing.TB, stdin io.Reader) Config {
	t.Helper()
	checker, err := check.New(check.Config{Now: fixture.Now})
	require.NoError(t, err)
	return Config{Checker: checker, Stdin: stdin, OTLP: otlp.Config{Mapping: otlp.Telemetry}}
}

func lintStdin(t *testing.T, cfg Config) (*recorder, *report.Summary) {
	t.Helper()
	var out recorder
	summary, err := Run(t.Context(), []string{"-"}, cfg, &out)
	require.NoError(t, err)
	return &out, summary
}

func jsonLines(t testing.TB, requests ...*monitoringpb.CreateTimeSeriesRequest) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	for _, req := range requests {
		line, err := protojson.Marshal(req)
		require.NoError(t, err)
		out.Write(append(line, '\n'))
	}
	return &out
}

var tomorrow = fixture.Now().Add(24 * time.Hour)

func TestFindingsComeByPosition(t *testing.T) {
	// The checks meet the metric before the points, and the request's size last.
	series := fixture.Gauges(450, fixture.Now())
	series[449] = fixture.Gauge(449, tomorrow, 1)
	text := strings.Replace(jsonLines(t, fixture.Request(series...)).String(), "[", `[
		{"points": [{"interval": {"endTime": "2030-01-01T00:00:00Z"}, "value": {"int64Value": 1}}],
		 "metric": {"type": "custom.googleapis.com/a", "labels": {"z-z": "", "a-a": ""}}},
		{"metric": 7},`, 1)

	out, summary := lintStdin(t, config(t, strings.NewReader(text)))
	require.Equal(t, []string{
		"0/-1 request-size", "0/0 point-future", "0/0 label-key-format", "0/0 label-key-format",
		"0/1 payload-syntax", "0/451 point-future",
	}, out.brief())
	assert.Equal(t, `metric.labels["z-z"]`, out.findings[2].Field)
	assert.Equal(t, 452, summary.Series)
}

func TestFindingsOfAHugeRequestAreNotAllHeld(t *testing.T) {
	const n = maxPending + 1000
	out, _ := lintStdin(t, config(t, jsonLines(t, fixture.Request(fixture.Gauges(n, tomorrow)...))))
	assert.Len(t, out.findings, n+1)
	assert.Equal(t, maxPending, out.largestWrite)
}

func TestFoldingCountsWhatItHides(t *testing.T) {
	cfg := config(t, jsonLines(t, fixture.Request(fixture.Gauges(150, tomorrow)...), fixture.Request()))
	cfg.Examples = 2
	out, summary := lintStdin(t, cfg)
	assert.Equal(t, []string{"0/0 point-future", "0/1 point-future", "1/-1 request-empty"}, out.brief())
	assert.Equal(t, []report.Tally{
		{Rule: rule.PointFuture, Severity: rule.Error, Found: 150, Folded: 148},
		{Rule: rule.RequestEmpty, Severity: rule.Error, Found: 1},
	}, summary.Tallies)
}

func TestAMalformedRequestIsNotAlsoEmpty(t *testing.T) {
	text := `{"name": "projects/p1", "timeSeries": 7}` + "\n" + `{"name": "projects/p1", "timeSeries": []}`
	out, _ := lintStdin(t, config(t, strings.NewReader(text)))
	assert.Equal(t, []string{"0/-1 payload-syntax", "1/-1 request-empty"}, out.brief())
}

func TestAReadErrorKeepsEarlierFindings(t *testing.T) {
	broken := errors.New("bad sector")
	text := jsonLines(t, fixture.Request(fixture.Gauge(0, tomorrow, 1)))
	out, summary := lintStdin(t, config(t, io.MultiReader(text, iotest.ErrReader(broken))))
	assert.Equal(t, []string{"0/0 point-future"}, out.brief())
	require.Len(t, out.fileErrors, 1)
	assert.ErrorIs(t, out.fileErrors[0], broken)
	assert.Equal(t, 1, summary.Unread)
}

func TestAFailedReportStopsTheReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left blocked
		out := recorder{failure: errors.New("disk full")}
		text := strings.Repeat(`{"timeSeries": []}`+"\n", 2*chunksAhead)
		_, err := Run(t.Context(), []string{"-"}, config(t, strings.NewReader(text)), &out)
		assert.ErrorIs(t, err, out.failure)
		assert.Len(t, out.findings, 1)
	})
}

func TestCancellingDoesNotWaitForInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stdin, silent := io.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := Run(ctx, []string{"-"}, config(t, stdin), &recorder{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, silent.Close())
	})
}

func TestHint(t *testing.T) {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	for name, c := range map[string]struct {
		ages []time.Duration
		// now is the time suggested, and left the findings at that time.
		now  string
		left []string
	}{
		"an old capture":           {ages: []time.Duration{3*day + time.Hour, 3 * day}, now: "2026-05-08T12:00:00Z"},
		"one that is just ageing":  {ages: []time.Duration{25 * time.Hour, 23 * time.Hour}, now: "2026-05-10T13:00:00Z"},
		"one with a wrong unit":    {ages: []time.Duration{3 * day, 56 * year}, now: "2026-05-08T12:00:00Z", left: []string{"0/1 point-past"}},
		"one longer than a day":    {ages: []time.Duration{5 * day, 3 * day}, now: "2026-05-08T12:00:00Z", left: []string{"0/0 point-past"}},
		"fresh points":             {ages: []time.Duration{time.Hour, 0}},
		"a straggler":              {ages: []time.Duration{3 * day, 0}},
		"a wrong unit among fresh": {ages: []time.Duration{56 * year, 0}},
		"nothing but a wrong unit": {ages: []time.Duration{56 * year}},
	} {
		t.Run(name, func(t *testing.T) {
			req := fixture.Request()
			for i, age := range c.ages {
				req.TimeSeries = append(req.TimeSeries, fixture.Gauge(i, fixture.Now().Add(-age), 1))
			}
			_, summary := lintStdin(t, config(t, jsonLines(t, req)))
			if c.now == "" {
				assert.Empty(t, summary.Hint)
				return
			}
			require.Contains(t, summary.Hint, "--now "+c.now+" ")

			then, err := time.Parse(time.RFC3339, c.now)
			require.NoError(t, err)
			checker, err := check.New(check.Config{Now: func() time.Time { return then }})
			require.NoError(t, err)
			out, summary := lintStdin(t, Config{Checker: checker, Stdin: jsonLines(t, req)})
			assert.Equal(t, c.left, out.brief())
			assert.Empty(t, summary.Hint, "the advice has been taken")
		})
	}
}
