package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tsgate/tsgate/interop/internal/work"
)

// shape is a way in which input can grow.
type shape struct {
	id, what string
	usual    int
	build    func(mix work.Mix, n int) []*request
	// The exit codes expected of lint, and of batch and write. They confirm that the input is valid, or is not.
	lintExit, sendExit int
}

// A series can hold only 17,280 points that are 5 s apart and under a day old.
var shapes = []shape{
	{"series", "series", 10_000, manySeries, 0, 0},
	{"points", "points of one series, a request each", 1_600, manyPoints, 0, 0},
	{"unrolled", "points of one series, in one request, newest first", 1_600, oneLongSeries, 1, 0},
	{"findings", "findings", 5_000, manyFindings, 1, 1},
}

func manySeries(mix work.Mix, n int) []*request {
	start, end := epoch()
	return work.Requests(mix.Fleet(n, start, end))
}

func manyPoints(mix work.Mix, n int) []*request {
	start := time.Now().Add(-23 * time.Hour)
	requests := make([]*request, n)
	for i := range requests {
		requests[i] = work.Request(mix.Series(0, start, start.Add(time.Duration(i+1)*5*time.Second)))
	}
	return requests
}

func oneLongSeries(mix work.Mix, n int) []*request {
	requests := manyPoints(mix, n)
	slices.Reverse(requests)
	ts := requests[0].TimeSeries[0]
	for _, req := range requests[1:] {
		ts.Points = append(ts.Points, req.TimeSeries[0].Points...)
	}
	return requests[:1]
}

func manyFindings(mix work.Mix, n int) []*request {
	requests := manySeries(mix, n)
	for _, req := range requests {
		for _, ts := range req.TimeSeries {
			ts.Metric.Labels["bad-key"] = "x"
		}
	}
	return requests
}

func (s shape) measure(b *bench, ctx context.Context, mix work.Mix) ([]row, error) { //nolint:revive // it has the signature of a method of bench
	size := min(s.usual, b.size(s.usual))
	usual, err1 := b.file("usual.jsonl", jsonLines(s.build(mix, size)))
	large, err2 := b.file("tenfold.jsonl", jsonLines(s.build(mix, 10*size)))
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	var rows []row
	for _, command := range []struct {
		line string
		exit int
	}{{"lint --all", s.lintExit}, {"batch --all", s.sendExit}, {"write --dry-run --all", s.sendExit}} {
		var short, long figures
		for range b.fewSamples() {
			u, err1 := b.tsgate(ctx, command.exit, append(strings.Fields(command.line), usual)...)
			l, err2 := b.tsgate(ctx, command.exit, append(strings.Fields(command.line), large)...)
			if err := errors.Join(err1, err2); err != nil {
				return rows, err
			}
			short.add(u.Wall.Seconds())
			long.add(l.Wall.Seconds())
		}
		what := fmt.Sprintf("`tsgate %s`: time for ten times %d %s", command.line, size, s.what)
		rows = append(rows, ratio(what, long, short, "s", atMost(12)))
	}
	return rows, nil
}
