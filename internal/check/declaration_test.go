package check_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func parseDescriptor(t *testing.T, text string) *metric.MetricDescriptor {
	t.Helper()
	md := &metric.MetricDescriptor{}
	require.NoError(t, protojson.Unmarshal([]byte(text), md))
	return md
}

func TestDeclaration(t *testing.T) {
	file := func(name string) string {
		text, err := os.ReadFile(fixture.Testdata("builtin", "descriptors", name))
		require.NoError(t, err)
		return string(text)
	}
	gauge := func(metricType, more string) string {
		return `{"type": "` + metricType + `", "metricKind": "GAUGE", "valueType": "INT64"` + more + `}`
	}
	const custom = "custom.googleapis.com/a"
	for text, want := range map[string][]string{
		gauge(custom, ""): nil,
		gauge(custom, `, "labels": [{"key": "a", "valueType": "INT64"}]`):          nil,
		gauge(custom, `, "labels": [{"key": "a"}, {"key": "a"}]`):                  {"descriptor-invalid labels[1].key"},
		gauge(custom, `, "labels": [{"key": "a-b"}]`):                              {"label-key-format labels"},
		gauge("example.com/a", ""):                                                 {"descriptor-invalid type"},
		gauge("agent.googleapis.com/a", ""):                                        {"descriptor-invalid type"},
		gauge("compute.googleapis.com/a", ""):                                      {"descriptor-invalid type"},
		gauge("a", ""):                                                             {"metric-type-format type"},
		`{"type": "` + custom + `", "valueType": "INT64"}`:                         {"descriptor-invalid metric_kind"},
		`{"type": "` + custom + `", "metricKind": "DELTA", "valueType": "STRING"}`: {"metric-kind-unsupported metric_kind", "value-type-unsupported value_type"},
		file("bad-no-value-type.json"):                                             {"descriptor-invalid value_type"},
		file("bad-label-int64.json"):                                               {"descriptor-invalid labels[2].value_type"},
	} {
		c, md := newChecker(t, check.Config{Lenient: true}), parseDescriptor(t, text)
		var got []string
		for _, f := range c.Declaration(md) {
			got = append(got, fmt.Sprint(f.Rule, " ", f.Field))
		}
		assert.Equal(t, want, got, text)

		h := c.NewHistory(check.Live)
		assert.Equal(t, c.Declaration(md), h.Declare(fixture.Project, md))
		assert.Equal(t, want == nil, h.Descriptor(fixture.Project, md.Type) != nil, text)
	}
	assert.Equal(t, []rule.ID{rule.DescriptorInvalid}, rulesOf(newChecker(t, check.Config{}).Declaration(nil)))
}

func TestAListMayDescribeBuiltInMetrics(t *testing.T) {
	c := newChecker(t, check.Config{})
	assert.Empty(t, c.ListedDescriptor(parseDescriptor(t, `{"type": "agent.googleapis.com/a", "metricKind": "DELTA", "valueType": "INT64"}`)))
	assert.NotEmpty(t, c.ListedDescriptor(parseDescriptor(t, `{"type": "custom.googleapis.com/a", "metricKind": "GAUGE"}`)))
}

func TestADeclarationLimitsResourceTypesUntilItIsDeleted(t *testing.T) {
	h, req := newChecker(t, check.Config{}).NewHistory(check.Live), fixture.Request(fixture.Gauge(0, now, 1))
	md := parseDescriptor(t, `{"metricKind": "GAUGE", "valueType": "INT64", "labels": [{"key": "id"}], "monitoredResourceTypes": ["global"]}`)
	md.Type = req.TimeSeries[0].Metric.Type
	require.Empty(t, h.Declare(fixture.Project, md))
	assert.Equal(t, []rule.ID{rule.ResourceNotWritable}, rulesOf(h.Apply(req)))
	require.True(t, h.Delete(fixture.Project, md.Type))
	assert.Empty(t, h.Apply(req))
}
