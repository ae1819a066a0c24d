package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/prompb"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

const (
	scrapeInterval = time.Minute
	// samplesPerRequest is Prometheus' default.
	samplesPerRequest = 2000
)

// remoteWriteLoad has counters with no start time, in version 1.0 of the protocol. They have the
// labels of package work. A relay keeps the first round as baselines, and sends nothing for it.
func remoteWriteLoad(series int) load {
	start, end := epoch()
	var pod []prompb.TimeSeries
	for i := range work.PerPod {
		ts := work.Scalars.Series(i, start, end)
		labels := ts.Metric.Labels
		pod = append(pod, prompb.TimeSeries{Labels: []prompb.Label{
			{Name: "__name__", Value: work.Name(ts) + "_total"}, {Name: "cluster", Value: "production"}, {Name: "instance"},
			{Name: "job", Value: "checkout"}, {Name: "location", Value: "us-central1"}, {Name: "method", Value: labels["method"]},
			{Name: "namespace", Value: "shop"}, {Name: "pod"}, {Name: "route", Value: labels["route"]},
			{Name: "status", Value: labels["status"]}, {Name: "version", Value: labels["version"]},
		}})
	}
	const instanceLabel, podLabel = 2, 7
	random, values := rand.New(rand.NewPCG(1, 2)), make([]float64, series)
	return load{points: series, send: sendRemoteWrite, next: func() (requests [][]byte) {
		end = end.Add(scrapeInterval)
		var req prompb.WriteRequest
		for first := 0; first < series; first += work.PerPod {
			name := fmt.Sprintf("checkout-7d9f8b6c5d-%05x", first/work.PerPod)
			instance := name + ":8080"
			for i, ts := range pod {
				values[first+i] += float64(1 + random.IntN(1000))
				ts.Labels, ts.Samples = slices.Clone(ts.Labels), []prompb.Sample{{Value: values[first+i], Timestamp: end.UnixMilli()}}
				ts.Labels[instanceLabel].Value, ts.Labels[podLabel].Value = instance, name
				req.Timeseries = append(req.Timeseries, ts)
			}
			if len(req.Timeseries) == samplesPerRequest || first+work.PerPod == series {
				requests, req.Timeseries = append(requests, snappy.Encode(nil, must(req.Marshal()))), req.Timeseries[:0]
			}
		}
		return requests
	}}
}

var remoteWriteClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}

// sendRemoteWrite sends a request again after a 503, as Prometheus does.
func sendRemoteWrite(ctx context.Context, to *forwarder, request []byte) error {
	return program.Poll(ctx, 30*time.Millisecond, func() (bool, error) {
		post, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url+"/api/v1/write", bytes.NewReader(request))
		if err != nil {
			return false, err
		}
		post.Header.Set("Content-Type", "application/x-protobuf")
		post.Header.Set("Content-Encoding", "snappy")
		res, err := remoteWriteClient.Do(post)
		if err != nil {
			return false, err
		}
		text, err := io.ReadAll(res.Body)
		if res.StatusCode != http.StatusNoContent && res.StatusCode != http.StatusServiceUnavailable {
			err = fmt.Errorf("%s: %.500s", res.Status, text)
		}
		return res.StatusCode == http.StatusNoContent, errors.Join(err, res.Body.Close())
	})
}

// counters starts a relay for remoteWriteLoad.
func (b *bench) counters(ctx context.Context, series int, env ...string) *forwarder {
	f := b.relay(newRig(ctx, roleSink, "0s"), remoteWriteLoad(series), program.RelayConfig{Env: env})
	f.due = -series // the baselines
	return f
}

func (b *bench) remoteWriteCPU(ctx context.Context, _ work.Mix) ([]row, error) {
	relay, vmagent := b.counters(ctx, b.fleetSize()), b.vmagent(newRig(ctx, roleRemoteWriteSink, "0s"), remoteWriteLoad(b.fleetSize()))
	relay.forward(1)
	ours, theirs := compare(b.samples, relay, vmagent, roundsCost.cpuEach)
	if err := errors.Join(relay.close(), vmagent.close()); err != nil {
		return nil, err
	}
	return []row{ratio("Relay, remote write in: CPU against vmagent", ours, theirs, "µs a sample", atMost(3))}, nil
}

// million sends ten scrapes as fast as the relay takes them. It then kills the relay and sends
// one more, all of which must arrive: a counter that the relay had forgotten would be a baseline.
func (b *bench) million(ctx context.Context, _ work.Mix) ([]row, error) {
	const rounds = 10
	series := b.size(1_000_000)
	large, small := b.counters(ctx, series), b.counters(ctx, b.fleetSize())
	peak := large.watchMemory()
	var all, few roundsCost
	var slowest time.Duration
	for range rounds {
		round := large.forward(1)
		all, few, slowest = all.plus(round), few.plus(small.forward(1)), max(slowest, round.wall)
	}
	what := fmt.Sprintf("Relay with %d counters that have no start time, by remote write", series)
	rows := []row{
		{what + ": the slowest of ten scrapes", slowest.Seconds(), " s", under(scrapeInterval.Seconds()), ""},
		megabytes("The same: peak without file pages", peak(), memoryBound, fmt.Sprintf("%d with them", large.memory(peakResident)/1e6)),
		ratio(fmt.Sprintf("The same: CPU against %d counters", b.fleetSize()), figures{all.cpuEach()}, figures{few.cpuEach()}, "µs a sample", atMost(1.3)),
		{"The same: from a SIGKILL to ready", large.restart().Seconds(), " s", under(5), ""},
	}
	large.forward(1)
	if err := errors.Join(large.close(), small.close()); err != nil {
		return nil, err
	}
	return rows, nil
}

func (b *bench) limitedCounters(ctx context.Context, _ work.Mix) ([]row, error) {
	series := b.size(150_000)
	relay := b.counters(ctx, series, smallContainer)
	peak := relay.watchMemory()
	relay.forward(10)
	what := fmt.Sprintf("Relay with the heap limit of a 128 MiB container, and %d counters that have no start time: peak without file pages", series)
	return relay.result(megabytes(what, peak(), smallContainerBound, ""))
}

// page writes the series of package work as one target's /metrics page. A histogram has 18 lines.
func (b *bench) page(mix work.Mix) func(io.Writer) error {
	return func(w io.Writer) error {
		start, end := epoch()
		var page bytes.Buffer
		for _, family := range work.ByMetric(mix.Fleet(b.size(20_000), start, end)) {
			name, kind := work.Name(family[0]), "gauge"
			if first := family[0].Points[0]; first.Value.GetDistributionValue() != nil {
				kind = "histogram"
			} else if first.Interval.StartTime != nil {
				name, kind = name+"_total", "counter"
			}
			fmt.Fprintf(&page, "# HELP %s What the server has done.\n# TYPE %[1]s %s\n", name, kind)
			for _, ts := range family {
				l, value := ts.Metric.Labels, ts.Points[0].Value
				labels := fmt.Sprintf("id=%q,method=%q,route=%q,status=%q,version=%q", l["id"], l["method"], l["route"], l["status"], l["version"])
				d := value.GetDistributionValue()
				if d == nil {
					fmt.Fprintf(&page, "%s{%s} %g\n", name, labels, float64(value.GetInt64Value())+value.GetDoubleValue())
					continue
				}
				var below int64
				for i, bound := range d.BucketOptions.GetExplicitBuckets().Bounds {
					below += d.BucketCounts[i]
					fmt.Fprintf(&page, "%s_bucket{%s,le=%q} %d\n", name, labels, strconv.FormatFloat(bound, 'f', -1, 64), below)
				}
				fmt.Fprintf(&page, "%s_bucket{%s,le=\"+Inf\"} %d\n%[1]s_sum{%[2]s} %[4]g\n%[1]s_count{%[2]s} %[3]d\n", name, labels, d.Count, d.Mean*float64(d.Count))
			}
		}
		_, err := page.WriteTo(w)
		return err
	}
}

func (b *bench) lintPage(ctx context.Context, mix work.Mix) ([]row, error) {
	promtool, err1 := exec.LookPath("promtool")
	path, err2 := b.file("metrics.txt", b.page(mix))
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	var ours, theirs figures
	for range b.samples {
		their, err1 := run(ctx, path, 0, promtool, "check", "metrics")
		our, err2 := run(ctx, path, 0, b.workspace.Tsgate, "lint", "-")
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		ours.add(our.Wall.Seconds())
		theirs.add(their.Wall.Seconds())
	}
	return []row{ratio("`tsgate lint` of a /metrics page: time against `promtool check metrics`", ours, theirs, "s", atMost(1))}, nil
}
