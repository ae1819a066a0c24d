package emulator_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	monitoringrest "google.golang.org/api/monitoring/v3"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

const seriesPath = "/v3/" + fixture.Name + "/timeSeries"

func body(series ...*monitoringpb.TimeSeries) string {
	return protojson.Format(fixture.Request(series...))
}

func gzipped(t *testing.T, text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}

func (s *site) google() *monitoringrest.ProjectsService {
	service, err := monitoringrest.NewService(s.t.Context(), option.WithEndpoint(s.url), option.WithHTTPClient(s.client), option.WithoutAuthentication())
	require.NoError(s.t, err)
	return service.Projects
}

func restRequest(t *testing.T, series ...*monitoringpb.TimeSeries) *monitoringrest.CreateTimeSeriesRequest {
	req := &monitoringrest.CreateTimeSeriesRequest{}
	require.NoError(t, json.Unmarshal([]byte(body(series...)), req))
	return req
}

func TestGoogleRESTClient(t *testing.T) {
	api := start(t, emulator.Config{}).serveREST().google()
	_, err := api.TimeSeries.Create(fixture.Name, restRequest(t, fixture.Gauge(1, now, 7), fixture.Gauge(2, now.Add(time.Hour), 8))).Do()
	got := reply.FromError(err, 2)
	assert.Equal(t, map[string][]int{"point-future": {1}}, named(got))
	assert.Equal(t, 1, got.Summary.Written)
	_, err = api.TimeSeries.CreateService(fixture.Name, restRequest(t, fixture.Gauge(3, now, 9))).Do()
	assert.Equal(t, map[string][]int{"metric-domain-unsupported": {0}}, named(reply.FromError(err, 1)))
	_, err = api.TimeSeries.Create(fixture.Name, restRequest(t, fixture.Gauge(3, now, 9))).Do()
	require.NoError(t, err)

	var values []int64
	err = api.TimeSeries.List(fixture.Name).Filter(`metric.type="`+level+`"`).PageSize(1).View("FULL").
		IntervalStartTime(ago(60).Format(time.RFC3339)).IntervalEndTime(now.Format(time.RFC3339)).
		Pages(t.Context(), func(page *monitoringrest.ListTimeSeriesResponse) error {
			values = append(values, *page.TimeSeries[0].Points[0].Value.Int64Value)
			return nil
		})
	require.NoError(t, err)
	assert.Equal(t, []int64{7, 9}, values)

	made, err := api.MetricDescriptors.Create(fixture.Name, &monitoringrest.MetricDescriptor{Type: total, MetricKind: "CUMULATIVE", ValueType: "INT64"}).Do()
	require.NoError(t, err)
	read, err := api.MetricDescriptors.Get(made.Name).Do()
	require.NoError(t, err)
	assert.Equal(t, "CUMULATIVE", read.MetricKind)
	_, err = api.MetricDescriptors.Delete(made.Name).Do()
	require.NoError(t, err)
	left, err := api.MetricDescriptors.List(fixture.Name).Do()
	require.NoError(t, err)
	require.Len(t, left.MetricDescriptors, 1)
	assert.Equal(t, level, left.MetricDescriptors[0].Type)

	resources, err := api.MonitoredResourceDescriptors.List(fixture.Name).Filter(`resource.type="global"`).Do()
	require.NoError(t, err)
	global, err := api.MonitoredResourceDescriptors.Get(resources.ResourceDescriptors[0].Name).Do()
	require.NoError(t, err)
	assert.Equal(t, "global", global.Type)
}

func TestHTTPCodesOfFaults(t *testing.T) {
	r := start(t, emulator.Config{})
	s := r.serveREST()
	for name, want := range map[string]int{
		"INVALID_ARGUMENT": 400, "FAILED_PRECONDITION": 400, "UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "NOT_FOUND": 404,
		"ABORTED": 409, "RESOURCE_EXHAUSTED": 429, "INTERNAL": 500, "UNAVAILABLE": 503, "DEADLINE_EXCEEDED": 504,
	} {
		require.Equal(t, http.StatusOK, s.do("POST", "/tsgate/faults", name+",count=1").code)
		a := s.do("POST", seriesPath, body(fixture.Gauge(1, now, 1)))
		got, _ := a.failure(t)
		assert.Equal(t, name, got)
		assert.Equal(t, want, a.code)
	}
}

func TestDropAndHangOverREST(t *testing.T) {
	r := startWith(t, "drop,after-commit,count=1", "hang,after-commit,count=1")
	api := r.serveREST().google()
	_, err := api.TimeSeries.Create(fixture.Name, restRequest(t, fixture.Gauge(1, now, 1))).Do()
	assert.Equal(t, codes.Unavailable, reply.FromError(err, 1).Code)
	assert.NotContains(t, err.Error(), "googleapi")

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		assert.NoError(t, r.WaitForPoints(ctx, 2))
		cancel()
	}()
	_, err = api.TimeSeries.Create(fixture.Name, restRequest(t, fixture.Gauge(2, now, 1))).Context(ctx).Do()
	assert.ErrorIs(t, err, context.Canceled)
}

func TestBodies(t *testing.T) {
	good := body(fixture.Gauge(1, now, 1))
	for _, test := range []struct {
		body, encoding string
		rule           validate.Rule
		message        string
	}{
		{body: good},
		{body: strings.Replace(good, fixture.Name, "projects/the-path-wins", 1)},
		{body: gzipped(t, good), encoding: "gzip"},
		{"", "", "request-empty", "missing field timeSeries"},
		{good[:40], "", "payload-syntax", "Invalid JSON payload received."},
		{`{"series":[]}`, "", "payload-syntax", `unknown field "series"`},
		{"\uFEFF" + good, "", "payload-syntax", "byte order mark"},
		{good, "gzip", "payload-syntax", "gzip: invalid header"},
		{good, "br", "payload-syntax", "only gzip"},
		{"{\"name\":\"caf\xe9\"}", "", "invalid-utf8", "invalid UTF-8, at byte 12"},
		{good + strings.Repeat(" ", 2000), "", "request-size", "exceeds the limit: 2000 bytes"},
		{gzipped(t, strings.Repeat(" ", 100_000)), "gzip", "request-size", "exceeds the limit"},
	} {
		r := start(t, emulator.Config{MaxRequestBytes: 2000})
		a := r.serveREST().do("POST", seriesPath, test.body, "Content-Encoding", test.encoding)
		if test.rule == "" {
			assert.JSONEq(t, "{}", a.body)
			assert.Len(t, r.values(), 1)
			continue
		}
		status, message := a.failure(t)
		assert.Equal(t, "INVALID_ARGUMENT", status)
		assert.Contains(t, message, test.message)
		assert.Contains(t, named(reply.Parse(codes.InvalidArgument, message, nil, 0)), string(test.rule))
		assert.Equal(t, []validate.Rule{test.rule}, r.rules())
	}
}

func TestPathsAndParameters(t *testing.T) {
	r := stocked(t)
	s, query := r.serveREST(), seriesPath+`?filter=metric.type%3D"`+level+`"&interval.endTime=`
	for path, want := range map[string]struct {
		code int
		text string
	}{
		query + "2026-05-11T11:59:50Z&interval.start_time=soon":             {200, `"int64Value": "210"`},
		query + "2026-05-11T11:59:50Z&view=1&$alt=json%3Benum-encoding=int": {200, `"metricKind": 1`},
		query + "2026-05-11T11:59:51Z":                                      {200, "{}"},
		query + `"2026-05-11T12:00:00Z"`:                                    {400, "Field interval.endTime had an invalid value"},
		query + "2026-05-11T12:00:00Z&colour=red":                           {400, "Cannot bind query parameter"},
		query + "2026-05-11T12:00:00Z&filter.x=1":                           {400, "Cannot bind query parameter"},
		query + "2026-05-11T12:00:00Z&aggregation.groupByFields=a":          {501, "aggregation"},
		query + "2026-05-11T12:00:00Z&fields=timeSeries":                    {501, "fields"},
		query + "2026-05-11T11:59:50Z&pageSize=1;view=HEADERS":              {400, "semicolon"},
		"/v3/projects/p/metricDescriptors?activeOnly=true":                  {501, "activeOnly"},
		"/v3/projects/p/alertPolicies/1":                                    {501, "alertPolicies"},
		"/v3/projects/p/TimeSeries":                                         {404, "The requested URL was not found on this server"},
	} {
		a := s.do("GET", path, "")
		assert.Equal(t, want.code, a.code, path)
		assert.Contains(t, a.body, want.text, path)
	}
	assert.Equal(t, "gzip", s.do("GET", query+"2026-05-11T11:59:50Z", "", "Accept-Encoding", "gzip").header.Get("Content-Encoding"))
	assert.Empty(t, r.Findings())

	for _, path := range []string{
		"/v3/project/p/timeSeries", "/v3/projects//timeSeries", "//v3/projects/p/timeSeries", "/v3/projects/p/timeSeries/",
		"/v1/projects/p/timeSeries", "/v3/folders/1/timeSeries",
	} {
		r.Reset()
		a := s.do("POST", path, "{}")
		assert.Equal(t, http.StatusNotFound, a.code, path)
		assert.Contains(t, a.body, "POST "+path, "it was not redirected")
		assert.Equal(t, []validate.Rule{"url-not-found"}, r.rules(), path)
	}
}

func TestControlRoutes(t *testing.T) {
	r := start(t, emulator.Config{})
	s := r.serveREST()
	assert.JSONEq(t, `{"status":"ok"}`, s.do("GET", "/tsgate/health", "").body)
	assert.JSONEq(t, `{"now":"2030-01-01T00:00:00Z"}`, s.do("POST", "/tsgate/clock", "2030-01-01T00:00:00Z\n").body)
	assert.JSONEq(t, `{"now":"2030-01-01T00:01:30Z"}`, s.do("POST", "/tsgate/clock", "+90s").body)
	assert.Equal(t, http.StatusBadRequest, s.do("POST", "/tsgate/clock", "noon").code)
	assert.Equal(t, http.StatusBadRequest, s.do("POST", "/tsgate/faults", "nonsense").code)
	assert.Equal(t, http.StatusMethodNotAllowed, s.do("GET", "/tsgate/reset", "").code)

	s.do("POST", "/tsgate/faults", "unavailable,every=2")
	s.do("POST", seriesPath, "{}", "User-Agent", "till/1")
	s.do("POST", seriesPath, body(fixture.Gauge(1, now, 1)))
	assert.JSONEq(t, `{"faults":[{"spec":"UNAVAILABLE,every=2","matched":2,"applied":1}]}`, s.do("GET", "/tsgate/faults", "").body)
	assert.JSONEq(t, `{"faults":[]}`, s.do("DELETE", "/tsgate/faults", "").body)
	assert.JSONEq(t, `{"requests":2,"points":1,"accepted":0,"refused":0,"faulted":1,"lost":1,"stored":0,"resent":0,"erased":0,"evicted":0,
		"series":0,"errors":1,"warnings":0,"faultsApplied":1}`, s.do("GET", "/tsgate/stats", "").body)

	f := r.Findings()[0]
	assert.Regexp(t, `^127\.0\.0\.1:\d+ \(till/1\)$`, f.Client)
	want, err := json.Marshal(map[string]any{"errors": 1, "warnings": 0, "findings": []map[string]any{{
		"request": 0, "series": nil, "rule": "request-empty", "severity": "error", "field": "time_series", "message": f.Message,
		"fix": f.Rule.Fix(), "time": "2030-01-01T00:01:30Z", "project": fixture.Project, "client": f.Client,
	}}})
	require.NoError(t, err)
	assert.JSONEq(t, string(want), s.do("GET", "/tsgate/findings", "").body)

	s.do("POST", "/tsgate/reset", "")
	assert.JSONEq(t, `{"errors":0,"warnings":0,"findings":[]}`, s.do("GET", "/tsgate/findings", "").body)
	assert.JSONEq(t, `{"now":"2026-05-11T12:00:00Z"}`, s.do("GET", "/tsgate/clock", "").body)
}

func TestOtherOriginsAreTurnedAway(t *testing.T) {
	r := stocked(t)
	s, before := r.serveREST(), r.Stats()
	for _, header := range [][]string{{"Origin", "https://shop.example"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Host", "shop.example"}} {
		assert.Equal(t, http.StatusForbidden, s.do("POST", "/tsgate/reset", "", header...).code, header)
		assert.Equal(t, http.StatusForbidden, s.do("POST", seriesPath, body(fixture.Gauge(7, now, 1)), header...).code, header)
		assert.Equal(t, http.StatusForbidden, s.do("GET", "/v3/projects/p/metricDescriptors", "", header...).code, header)
	}
	assert.Equal(t, before, r.Stats())
	for host, want := range map[string]int{"localhost:1": 200, "[::1]:1": 200, "127.0.0.1": 200, "localhost.shop.example": 403, "127.0.0.1.shop.example:1": 403} {
		assert.Equal(t, want, s.do("GET", "/", "", "Host", host).code, host)
	}
	assert.Equal(t, http.StatusOK, s.do("POST", "/tsgate/reset", "", "Origin", s.url).code)
}

func TestReportKeepsMarkupAsText(t *testing.T) {
	const markup = "<img src=x onerror=f()>"
	r := start(t, emulator.Config{})
	s, hostile := r.serveREST(), fixture.Gauge(1, now.Add(time.Hour), 1)
	hostile.Metric.Labels["id"], hostile.Resource.Labels["job"] = markup, "</style><script>"
	s.do("POST", seriesPath, body(hostile, fixture.Gauge(2, now, 1), fixture.Gauge(3, now, 1)), "User-Agent", "<iframe>")

	a := s.do("GET", "/", "")
	for _, text := range []string{
		"&lt;img src=x onerror=f()&gt;", "&lt;/style&gt;&lt;script&gt;", "&lt;iframe&gt;",
		"1 of 3 points refused", "<code>point-future</code>", `<rect class="accepted"`, `<rect class="refused"`, "<code>" + level + "</code>",
	} {
		assert.Contains(t, a.body, text)
	}
	for _, active := range []string{"<img", "<script", "<iframe", "<link", "href=", "url("} {
		assert.NotContains(t, a.body, active)
	}
	assert.Contains(t, a.header.Get("Content-Security-Policy"), "default-src 'none'")

	var file strings.Builder
	require.NoError(t, r.WriteReport(&file))
	assert.Equal(t, a.body, file.String())
}
