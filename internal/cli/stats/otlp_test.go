package stats

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// export returns an export of a resource that has only a service name. Its counter has no start time.
func export(name string, end time.Time) string {
	return fmt.Sprintf(`{"resourceMetrics":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"shop"}}]},"scopeMetrics":[{"metrics":[`+
		`{"name":"%s","sum":{"aggregationTemporality":2,"isMonotonic":true,"dataPoints":[{"timeUnixNano":"%d","asInt":"1"}]}}]}]}]}`+"\n", name, end.UnixNano())
}

func TestOTLPUnderEachMapping(t *testing.T) {
	future := time.Now().Add(time.Hour)
	r := measure(t, Config{}, export("shop.orders", future)+export("shop.orders", future.Add(10*time.Second)))
	require.Len(t, r.OTLP.Metrics.Top, 2)
	assert.Equal(t, []MappedMetric{
		{otlp.Telemetry, "prometheus.googleapis.com/shop.orders/counter", "prometheus_target", 1, 0.015768},
		{otlp.GoogleCloud, "workload.googleapis.com/shop.orders", "generic_node", 1, 0.517291},
		{otlp.ManagedPrometheus, "prometheus.googleapis.com/shop_orders_total/counter", "prometheus_target", 1, 0.015768},
	}, r.OTLP.Metrics.Top[0].Becomes)
	assert.Equal(t, "target_info", r.OTLP.Metrics.Top[1].Name)
	assert.Equal(t, r.OTLP.Mappings[0].Bill, r.Cost.Bill)
	assert.Equal(t, []int{2, 0}, []int{r.OTLP.Exports.Count, r.Requests.Count})

	var blank []string
	for _, resource := range r.SharedResources.Top {
		blank = append(blank, string(resource.Mapping)+" "+resource.Blank)
	}
	assert.ElementsMatch(t, []string{"telemetry instance", "googlecloud node_id", "googlemanagedprometheus instance"}, blank)
}

func TestMetricThatAMappingRefusesIsShown(t *testing.T) {
	r := measure(t, Config{}, export(`orders \u001b[2J`, fixture.Now()))
	assert.Equal(t, 1, r.OTLP.Mappings[0].Rejected)
	var text strings.Builder
	require.NoError(t, r.WriteText(&text))
	assert.Regexp(t, `orders \\x1b\[2J +telemetry +- +0 +- +\(not written\)`, text.String())
	assert.Regexp(t, `^[ -~\n]+$`, text.String())
}

// The two other files are what a stock Collector sent for the OTLP.
func TestOTLPCostsWhatTheCollectorsSeriesCost(t *testing.T) {
	read := func(name string) string {
		data, err := os.ReadFile(fixture.Testdata("otlp", "shop."+name+".jsonl"))
		require.NoError(t, err)
		return string(data)
	}
	for _, mapping := range []otlp.Mapping{otlp.GoogleCloud, otlp.ManagedPrometheus} {
		got, want := measure(t, Config{Mapping: mapping}, read("otlp")), measure(t, Config{}, read(string(mapping)))
		assert.Positive(t, want.Cost.AtFirstPaidRate)
		assert.Equal(t, want.Cost.Metrics, got.Cost.Metrics, mapping)
	}
}
