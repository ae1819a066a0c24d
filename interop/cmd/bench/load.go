package main

import (
	"context"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// A load is the same series, round after round.
type load struct {
	// points is the size of a round.
	points int
	// next returns the requests of the next round. They are already encoded, so that sending
	// them takes little CPU from the process that is measured.
	next func() [][]byte
	send func(ctx context.Context, to *forwarder, request []byte) error
}

// otlpLoad has an export for each pod. With several writers, each pod has that many processes
// with the same resource. Each has its own start time and values, and they export in turn.
func otlpLoad(mix work.Mix, series, writers int, end time.Time) load {
	processes := make([][]pmetric.Metrics, writers)
	for i := range processes {
		start := end.Add(-time.Duration(i+1) * time.Minute)
		for _, pod := range work.ByPod(mix.Fleet(series, start, end)) {
			processes[i] = append(processes[i], peer.CollectorMetrics(pod))
		}
	}
	random, round := rand.New(rand.NewPCG(1, 2)), 0
	return load{points: series, send: sendExport, next: func() (requests [][]byte) {
		round++
		for _, export := range processes[round%writers] {
			advance(export, end.Add(time.Duration(round)*period), random)
			requests = append(requests, must((&pmetric.ProtoMarshaler{}).MarshalMetrics(export)))
		}
		return requests
	}}
}

// advance gives a pod's points a new time and new values. Constant values would compress too well.
func advance(export pmetric.Metrics, end time.Time, random *rand.Rand) {
	stamp := pcommon.NewTimestampFromTime(end)
	for _, m := range export.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		switch m.Type() {
		case pmetric.MetricTypeSum:
			for _, p := range m.Sum().DataPoints().All() {
				p.SetTimestamp(stamp)
				p.SetIntValue(p.IntValue() + random.Int64N(1000))
			}
		case pmetric.MetricTypeHistogram:
			for _, p := range m.Histogram().DataPoints().All() {
				p.SetTimestamp(stamp)
				for i, count := range p.BucketCounts().All() {
					added := random.Uint64N(20)
					p.BucketCounts().SetAt(i, count+added)
					p.SetCount(p.Count() + added)
				}
				p.SetSum(p.Sum() + 100_000*random.Float64())
			}
		default:
			for _, p := range m.Gauge().DataPoints().All() {
				p.SetTimestamp(stamp)
				p.SetDoubleValue(random.Float64())
			}
		}
	}
}

// shortStreams is one counter that a new process adds 1 to, a thousand times a second. Each
// exports once. A round is ten seconds of them.
func shortStreams() load {
	const perRound, perExport = 10_000, 500
	end := firstEnd()
	return load{points: perRound, send: sendExport, next: func() (requests [][]byte) {
		for range perRound / perExport {
			export := pmetric.NewMetrics()
			for range perExport {
				end = end.Add(period / perRound)
				resource := export.ResourceMetrics().AppendEmpty()
				resource.Resource().Attributes().PutStr("service.name", "job")
				resource.Resource().Attributes().PutStr("telemetry.sdk.name", "opentelemetry")
				m := resource.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
				m.SetName("runs")
				m.SetEmptySum().SetIsMonotonic(true)
				m.Sum().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
				p := m.Sum().DataPoints().AppendEmpty()
				p.SetStartTimestamp(pcommon.NewTimestampFromTime(end.Add(-time.Second)))
				p.SetTimestamp(pcommon.NewTimestampFromTime(end))
				p.SetIntValue(1)
			}
			requests = append(requests, must((&pmetric.ProtoMarshaler{}).MarshalMetrics(export)))
		}
		return requests
	}}
}

// must is for encoding input that this program built, which cannot fail.
func must(wire []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return wire
}

func sendExport(ctx context.Context, to *forwarder, request []byte) error {
	return to.conn.Invoke(ctx, "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", request, nil, grpc.ForceCodecV2(rawCodec{}))
}

// rawCodec sends a []byte as it is, and discards the reply.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(wire any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(wire.([]byte))}, nil
}

func (rawCodec) Unmarshal(mem.BufferSlice, any) error { return nil }
