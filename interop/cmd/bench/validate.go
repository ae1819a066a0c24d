package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/interop/internal/work"
	"github.com/tsgate/tsgate/validate"
)

type request = monitoringpb.CreateTimeSeriesRequest

func valid(findings []validate.Finding) error {
	if len(findings) > 0 {
		return fmt.Errorf("the input is not valid: %s", findings[0])
	}
	return nil
}

// validation passes over the whole fleet, so that no side finds its input in a cache.
func (b *bench) validation(_ context.Context, mix work.Mix) ([]row, error) {
	v, err := validate.New(validate.Config{})
	if err != nil {
		return nil, err
	}
	history, series := v.NewHistory(), b.fleet(mix)
	requests := work.Requests(series)
	pass := func(each func(*request) error) (c cost, err error) {
		runtime.GC()
		err = c.add(func() error {
			for _, req := range requests {
				if err := each(req); err != nil {
					return err
				}
			}
			return nil
		})
		return c, err
	}

	var marshal, stateless, stateful, allocs figures
	for sample := range b.manySamples() + 1 {
		work.Advance(series, period)
		m, err1 := pass(func(req *request) error { _, err := proto.Marshal(req); return err })
		s, err2 := pass(func(req *request) error { return valid(v.Request(req)) })
		h, err3 := pass(func(req *request) error { return valid(history.Apply(req)) })
		if err := errors.Join(err1, err2, err3); err != nil {
			return nil, err
		}
		if sample == 0 {
			continue // it filled the history
		}
		marshal.add(microsEach(m.wall, len(series)))
		stateless.add(microsEach(s.wall, len(series)))
		stateful.add(microsEach(h.wall, len(series)))
		allocs.add(float64(s.allocs / uint64(len(requests)))) // rounded down, as by testing.AllocsPerRun
	}
	return []row{
		ratio("Stateless validation: time against `proto.Marshal`", stateless, marshal, "µs a series", atMost(0.15)),
		{what: "Stateless validation: allocations a request", value: allocs.median(), target: atMost(0)},
		ratio("Validation with history: time against `proto.Marshal`", stateful, marshal, "µs a series", atMost(0.25)),
	}, nil
}

// historyBytes is measured once, since a live heap does not vary.
func (*bench) historyBytes(_ context.Context, mix work.Mix) ([]row, error) {
	const total = 1_000_000
	v, err := validate.New(validate.Config{})
	if err != nil {
		return nil, err
	}
	start, end := epoch()
	before := liveHeap()
	history := v.NewHistory()
	for i := 0; i < total; {
		req := work.Request()
		for ; len(req.TimeSeries) < work.RequestSize; i++ {
			req.TimeSeries = append(req.TimeSeries, mix.Series(i, start, end))
		}
		if err := valid(history.Apply(req)); err != nil {
			return nil, err
		}
	}
	grown := liveHeap() - before
	if history.Apply(work.Request(mix.Series(0, start, end))) == nil {
		return nil, errors.New("the history forgot its first series")
	}
	return []row{{what: "History of 1,000,000 series: live heap a series", value: grown / total, unit: " bytes", target: atMost(200)}}, nil
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool is emptied only by a second collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
