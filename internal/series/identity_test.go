package series

import (
	"math/rand/v2"
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
)

func TestLoadNextGivesWhatLoadDoes(t *testing.T) {
	long := strings.Repeat("x", 300)
	resources := []*monitoredres.MonitoredResource{
		nil,
		{Type: "generic_node", Labels: map[string]string{"project_id": "p", "location": "global", "node_id": "a"}},
		{Type: "generic_node", Labels: map[string]string{"project_id": "q", "location": "global", "node_id": long}},
		{Type: "gce_instance", Labels: map[string]string{"zone": "\xff"}},
	}
	metrics := []*metric.Metric{nil, {Type: long}, {Type: "m", Labels: map[string]string{"a": ""}}, {Type: "m", Labels: map[string]string{"a": long, "b": "c"}}}
	random := rand.New(rand.NewPCG(1, 2))
	var next, plain Identity
	next.Load("p", nil)
	for range 1000 {
		ts := &monitoringpb.TimeSeries{Resource: resources[random.IntN(len(resources))], Metric: metrics[random.IntN(len(metrics))]}
		next.LoadNext("p", ts)
		plain.Load("p", ts)
		require.Equal(t, plain, next)
		next.KeyWithoutEmptyLabels() // it writes past the end of the text
	}
}
