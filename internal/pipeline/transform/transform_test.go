package transform_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	metricpb "google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

func parse(text string) (*transform.Set, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || document.IsZero() {
		return nil, err
	}
	return transform.Parse(document.Content[0])
}

func mustParse(t testing.TB, text string) *transform.Set {
	set, err := parse(text)
	require.NoError(t, err)
	return set
}

// point returns a point of the metric w/requests, with labels written as "a=1 b=2".
func point(kind traffic.Kind, labels string) traffic.Point {
	metric := &metricpb.Metric{Type: "w/requests", Labels: map[string]string{}}
	for label := range strings.FieldsSeq(labels) {
		key, value, _ := strings.Cut(label, "=")
		metric.Labels[key] = value
	}
	return traffic.Point{
		Destination: traffic.Destination{Project: "p"},
		Kind:        kind,
		Producer:    &traffic.Producer{Attributes: map[string]string{"service.version": "7"}},
		Series: &monitoringpb.TimeSeries{
			Metric: metric,
			Resource: &monitoredres.MonitoredResource{Type: "generic_node",
				Labels: map[string]string{"project_id": "p", "location": "us", "namespace": "shop", "node_id": "n1"}},
			Points: []*monitoringpb.Point{{Value: &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_Int64Value{Int64Value: 1}}}},
		},
	}
}

func describe(p *traffic.Point) string {
	if p.Outcome == traffic.Filtered {
		return "filtered"
	}
	words := []string{p.Series.Metric.Type}
	for _, key := range slices.Sorted(maps.Keys(p.Series.Metric.Labels)) {
		words = append(words, key+"="+p.Series.Metric.Labels[key])
	}
	r := p.Series.Resource.Labels
	words = append(words, "on", r["project_id"]+"/"+r["location"]+"/"+r["namespace"]+"/"+r["node_id"])
	if p.Shaping != (traffic.Shaping{}) {
		words = append(words, fmt.Sprint(p.Shaping))
	}
	return strings.Join(words, " ")
}

func newEnv() transform.Env {
	return transform.Env{Store: state.New(true), Now: time.Unix(1_800_000_000, 0), RelayID: "relay"}
}

func apply(set *transform.Set, env transform.Env, p traffic.Point) *traffic.Point {
	batch := traffic.Batch{Points: []traffic.Point{p}}
	set.Apply(&batch, env)
	return &batch.Points[0]
}

func TestApply(t *testing.T) {
	const home = " on p/us/shop/n1"
	counter, gauge := traffic.Counter, traffic.Gauge
	for _, c := range []struct {
		config       string
		kind         traffic.Kind
		labels, want string
	}{
		{``, counter, "a=1", "w/requests a=1" + home},
		{`[{metric: requests, drop: true}]`, counter, "", "w/requests" + home},
		{`[{metric: 'x|w/req.*', drop: true}]`, counter, "", "filtered"},
		{`[{labels: {a: '1|2', node_id: n1, b: ''}, drop: true}]`, counter, "a=2", "filtered"},
		{`[{labels: {a: 1}, drop: true}]`, counter, "a=12", "w/requests a=12" + home},
		{`[{labels: {user_id: u}, drop: true}]`, counter, "user-id=u", "filtered"},
		{`[{without: [user_id]}]`, counter, "a=1 user_id=u", "w/requests a=1" + home},
		{`[{without: [user_id, key_1]}]`, counter, "a=1 user-id=u 1=x", "w/requests a=1" + home},
		{`[{without: user.id}]`, traffic.Delta, "user_id=u", "w/requests" + home},
		{`[{without: [user_id]}]`, counter, "user.id=1 user_id=2", "w/requests user.id=1" + home},
		{`[{without: [node_id, location, project_id]}]`, traffic.UpDown, "", "w/requests on p/us/shop/relay"},
		{`[{by: [a_b, namespace]}]`, counter, "a-b=1 c=2", "w/requests a-b=1 on p/us/shop/relay"},
		{`[{by: [], promote: [service.version, missing]}]`, counter, "c=2", "w/requests service_version=7 on p/us/relay/relay"},
		{`[{promote: [service_version]}]`, counter, "", "w/requests service_version=7" + home},
		{`[{promote: [service.version]}]`, counter, "service_version=1", "w/requests service_version=1" + home},
		{`[{without: [a]}]`, gauge, "a=1", "w/requests a=1" + home},
		{`[{without: [a], gauge: sum}]`, traffic.Opaque, "a=1", "w/requests a=1" + home},
		{`[{without: [a], gauge: max}]`, gauge, "a=1", "w/requests" + home + " {0 3}"},
		{`[{without: [a]}, {gauge: last}]`, gauge, "a=1", "w/requests" + home + " {0 5}"},
		{`[{by: [], gauge: sum}]`, gauge, "a=1 quantile=0.5", "w/requests quantile=0.5 on p/us/relay/relay {0 1}"},
		{`[{interval: 2m}, {interval: 60s}]`, counter, "", "w/requests" + home + " {120000000 0}"},
		{`[{metric: 'w/(.*)', rename: x/$1_total}]`, counter, "", "x/requests_total" + home},
		{`[{metric: x/a, drop: true}, {rename: x/a}, {metric: w/requests, drop: true}, {metric: x/a, without: [a]}]`, counter, "a=1", "x/a" + home},
		{`[&a {metric: x, without: [a]}, {<<: *a, metric: w/requests}]`, counter, "a=1", "w/requests" + home},
	} {
		t.Run(c.config, func(t *testing.T) {
			in := point(c.kind, c.labels)
			before := proto.CloneOf(in.Series)
			out := apply(mustParse(t, c.config), newEnv(), in)
			assert.Equal(t, c.want, describe(out))
			assert.True(t, proto.Equal(before, in.Series), "the input's messages are shared")
			if key := series.KeyOf("p", before); key != series.KeyOf("p", out.Series) {
				assert.Equal(t, key, out.InputKey)
			} else {
				assert.Zero(t, out.InputKey)
			}
		})
	}
}

func TestAnUnmergedGaugeIsLoggedOnce(t *testing.T) {
	var logged []string
	set, env := mustParse(t, "- without: [a]"), newEnv()
	env.Warn = func(message string) { logged = append(logged, message) }
	apply(set, env, point(traffic.Gauge, "b=1"))
	require.Empty(t, logged)
	apply(set, env, point(traffic.Gauge, "a=1"))
	apply(set, env, point(traffic.Gauge, "a=2"))
	assert.Equal(t, []string{`the transform on line 1 leaves "w/requests" unmerged, with all of its labels, ` +
		`because it is a gauge; add gauge: sum, min, max, mean or last`}, logged)
}

func TestUnused(t *testing.T) {
	set := mustParse(t, "- {metric: requests, drop: true}\n- without: [a, usr]\n- interval: 1m")
	apply(set, newEnv(), point(traffic.Counter, "a=1 user=2"))
	assert.Equal(t, []transform.Unused{{Line: 1, Metric: "requests"}, {Line: 2, Metric: ".*", Label: "usr"}}, set.Unused())
}

// admitted sends a counter for each user, and returns the users that keep their own series.
func admitted(set *transform.Set, env transform.Env, users string) (kept string) {
	for _, user := range users {
		kept += apply(set, env, point(traffic.Counter, "user="+string(user))).Series.Metric.Labels["user"]
	}
	return kept
}

func TestCap(t *testing.T) {
	set, env := mustParse(t, "- max_series: 3"), newEnv()
	require.Equal(t, "abca", admitted(set, env, "abcdea"))
	assert.Equal(t, "w/requests otel_metric_overflow=true on p/us/relay/relay", describe(apply(set, env, point(traffic.Delta, "user=z"))))
	assert.Equal(t, "filtered", describe(apply(set, env, point(traffic.Gauge, "user=z"))))
	other := point(traffic.Gauge, "user=z")
	other.Series.Metric.Type = "w/other"
	assert.Equal(t, traffic.Undecided, apply(set, env, other).Outcome, "each metric has its own places")

	record := env.Store.Changes()
	env.Store = state.New(false)
	require.NoError(t, env.Store.Restore(record))
	set = mustParse(t, "- {metric: x, drop: true}\n- {metric: w/.*, max_series: 4}")
	require.Equal(t, "ecba", admitted(set, env, "edcba"), "a restart and an edit keep the known series")

	set = mustParse(t, "- max_series: 2")
	require.Equal(t, "ba", admitted(set, env, "edcba"), "a lower cap keeps the first")

	env.Now = env.Now.Add(24 * time.Hour)
	require.Equal(t, "a", admitted(set, env, "xa"))
	env.Now = env.Now.Add(20 * time.Minute)
	require.Equal(t, "xa", admitted(set, env, "xyba"), "b has been silent for a day")

	env.Now = env.Now.Add(25 * time.Hour)
	admitted(nil, env, "a")
	assert.Zero(t, env.Store.Table(state.Caps).Len(), "a cap that is removed leaves nothing")
}

func TestSeveralCaps(t *testing.T) {
	for config, want := range map[string]string{
		`[{max_series: 4}, {max_series: 2}]`:                            "abab",
		`[{max_series: 2}, {max_series: 4}]`:                            "abab",
		`[{labels: {user: '[b-d]'}, max_series: 1}, {max_series: 100}]`: "abeabe",
	} {
		assert.Equal(t, want, admitted(mustParse(t, config), newEnv(), "abcdeabcde"), config)
	}
}

func TestParseErrors(t *testing.T) {
	for config, want := range map[string]string{
		"metric: a":                           `line 1: transforms: expected a list`,
		"- a":                                 `line 1: transforms: expected an entry with keys`,
		"- metric: a\n- drop: true":           `line 1: transforms: the entry does nothing`,
		"- metric: a\n  withuot: [a]":         `line 2: "withuot": unknown key; did you mean "without"?`,
		"- maxSeries: 3":                      `line 1: "maxSeries": unknown key; did you mean "max_series"?`,
		"- metric: a\n  metric: b":            `line 2: "metric": the key is already on line 1`,
		"- metric: '*.debug'":                 `line 1: metric: "*.debug" is not a regular expression: missing argument to repetition operator; write .*`,
		"- metric: 'a)|(b'":                   `line 1: metric: "a)|(b" is not a regular expression`,
		"- metric:\n  drop: true":             `line 1: metric: the value is empty`,
		"- metric: [a, b]":                    `line 1: metric: expected one regular expression`,
		"- labels: [a]":                       `line 1: labels: expected a regular expression for each label`,
		"- labels: {a:b}":                     `line 1: labels: "a:b": there is no value`,
		"- labels:\n    a: '('":               `line 2: labels: "a": "(" is not a regular expression`,
		"- drop: [a]":                         `line 1: drop: expected true or false; to remove labels, use without`,
		"- drop: true\n  interval: 1m":        `line 2: interval: the entry drops what it matches`,
		"- without: a, b":                     `line 1: without: "a, b" is not one key`,
		"- without: []":                       `line 1: without: expected 1 to 1000 keys`,
		"- by:":                               `line 1: by: expected a list of keys`,
		"- by: [a]\n  without: [b]":           `line 2: without: an entry has either without or by`,
		"- gauge: average":                    `line 1: gauge: unknown value "average"; expected one of sum, min, max, mean, last`,
		"- interval: 60":                      `line 1: interval: expected a time from 1s to 12h with its unit`,
		"- max_series: 0":                     `line 1: max_series: expected a whole number above 0`,
		"- rename: requests":                  `line 1: rename: expected a whole metric type`,
		"- rename: w/$2\n  metric: (a)":       `line 1: rename: metric has no group $2`,
		"- &a {<<: *a, drop: true}":           `line 1: transforms: expected an entry with keys`,
		strings.Repeat("- drop: true\n", 1e4): `line 1: transforms: there are over 1000 entries`,
	} {
		_, err := parse(config)
		assert.ErrorContains(t, err, want)
	}
}

func BenchmarkApply(b *testing.B) {
	for name, config := range map[string]string{
		"ten that do not match": strings.Repeat("- {metric: 'w/debug\\..*', drop: true}\n", 10),
		"without":               "- without: [user]",
		"max_series":            "- max_series: 5000",
	} {
		b.Run(name, func(b *testing.B) {
			set, env := mustParse(b, config), newEnv()
			points := make([]traffic.Point, 200)
			for i := range points {
				points[i] = point(traffic.Counter, fmt.Sprint("route=a user=", i))
				points[i].Series.Metric.Type = fmt.Sprint("w/requests", i)
			}
			batch := traffic.Batch{}
			for b.Loop() {
				batch.Points = append(batch.Points[:0], points...)
				set.Apply(&batch, env)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(points)), "ns/point")
		})
	}
}
