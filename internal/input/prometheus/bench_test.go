package prometheus

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/state"
)

// BenchmarkDecodeAndAssemble takes one of Prometheus' requests up to the pipeline's first step.
func BenchmarkDecodeAndAssemble(b *testing.B) {
	const samples = 2000
	req := &prompb.WriteRequest{}
	for i := range samples {
		all := labels(fmt.Sprintf("http_requests_%d_total", i/20))
		for _, l := range [][2]string{{"code", fmt.Sprint(i % 20)}, {"instance", "10.0.0.1:80"}, {"job", "shop"}, {"namespace", "prod"}, {"path", "/orders"}, {"pod", "shop-7d9f8-x2x4z"}} {
			all = append(all, prompb.Label{Name: l[0], Value: l[1]})
		}
		req.Timeseries = append(req.Timeseries, prompb.TimeSeries{Labels: all, Samples: two[1:]})
	}
	body, store := marshal(b, req), state.New(true)
	a := prometheus.NewAssembler(prometheus.Config{Project: "demo-project", Resource: map[string]string{"location": "us-east1"}})
	d := decoder{version: version1, body: body, limit: pieceCost, piece: a.NewRequest(), allow: func(string) error { return nil }}
	d.flush = func() error {
		a.Assemble(store, time.UnixMilli(at), d.piece)
		d.piece.Reset()
		return nil
	}
	b.ReportAllocs()
	for b.Loop() {
		d.cost = 0
		_, err := d.measure(body)
		require.NoError(b, err)
		require.NoError(b, d.decode())
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*samples), "ns/sample")
}
