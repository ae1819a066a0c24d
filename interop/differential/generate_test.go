package differential

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
)

const (
	asDelta      = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	asCumulative = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE

	interval = uint64(10 * time.Second)
)

var epoch = uint64(time.Date(2026, 5, 11, 11, 0, 0, 0, time.UTC).UnixNano())

type random struct{ *rand.Rand }

func pick[T any](r random, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r random) oneIn(n int) bool { return r.IntN(n) == 0 }

func text(key, value string) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}}
}

func (r random) value(depth int) *commonpb.AnyValue {
	v := new(commonpb.AnyValue)
	switch r.IntN(9 - 2*min(depth, 1)) {
	case 0:
		v.Value = &commonpb.AnyValue_IntValue{IntValue: r.Int64() - r.Int64()}
	case 1:
		v.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: pick(r, 0, 1, -2.5, 1e-7, 1e21, r.NormFloat64())}
		if depth == 0 && r.oneIn(4) {
			v.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: pick(r, math.NaN(), math.Inf(1), math.Inf(-1))}
		}
	case 2:
		v.Value = &commonpb.AnyValue_BoolValue{BoolValue: r.oneIn(2)}
	case 3:
		v.Value = &commonpb.AnyValue_BytesValue{BytesValue: []byte{byte(r.Uint32()), 0xff}}
	case 4, 5:
		v.Value = &commonpb.AnyValue_StringValue{StringValue: pick(r, "", "rye", "<a&b>", `"q"`, "pâte")}
	case 7:
		v.Value = &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: []*commonpb.AnyValue{r.value(1), r.value(1)}[:r.IntN(3)]}}
	case 8:
		v.Value = &commonpb.AnyValue_KvlistValue{KvlistValue: &commonpb.KeyValueList{Values: []*commonpb.KeyValue{{Key: "z", Value: r.value(1)}, {Key: "a", Value: r.value(1)}}}}
	}
	return v
}

// attributes has keys that need changing, and keys that a mapping adds too.
func (r random) attributes() (all []*commonpb.KeyValue) {
	for _, key := range []string{pick(r, "http.route", "http_route"), "7days", "größe", "_x", "a-b/c", "service.name", "instrumentation_source", "otel_scope_name", "quantile"} {
		if r.oneIn(5) {
			all = append(all, &commonpb.KeyValue{Key: key, Value: r.value(0)})
		}
	}
	return all
}

func (r random) resource(index int) *resourcepb.Resource {
	// Google's exporter gives one target_info for each service identity, so each is distinct.
	all := []*commonpb.KeyValue{text(pick(r, "service.instance.id", "service.namespace"), fmt.Sprint("id-", index))}
	add := func(oneIn int, key string, values ...string) {
		if r.oneIn(oneIn) && key != all[0].Key {
			all = append(all, text(key, pick(r, values...)))
		}
	}
	add(3, "gcp.project.id", "other-project", "third-project")
	add(2, "cloud.platform", "gcp_app_engine", "gcp_compute_engine", "aws_ec2", "gcp_bare_metal_solution", "gcp_cloud_run", "gcp_kubernetes_engine")
	add(2, "service.name", "till", "unknown_service:go", "")
	if r.oneIn(12) {
		all = append(all, text("gcp.resource_type", "redis_instance"), text("gcp.redis_instance.node_id", "n"))
	}
	for _, key := range []string{"cloud.region", "cloud.availability_zone", "cloud.account.id", "service.namespace", "host.id", "host.name",
		"faas.name", "faas.version", "faas.instance", "k8s.cluster.name", "k8s.namespace.name", "k8s.node.name", "k8s.pod.name", "k8s.container.name"} {
		add(2, key, key+"-a", key+"-b", key+"-c", "")
	}
	for _, key := range []string{"location", "cluster", "namespace", "job", "instance", "service_namespace", "k8s.cluster.uid", "k8s.deployment.name",
		"k8s.statefulset.name", "k8s.daemonset.name", "k8s.job.name", "k8s.cronjob.name"} {
		add(6, key, key+"-a")
	}
	return &resourcepb.Resource{Attributes: append(all, &commonpb.KeyValue{Key: "process.args", Value: r.value(0)})}
}

// world is a set of programs that export again and again.
type world struct {
	random
	resources []resource
	now       uint64
}

type resource struct {
	message *resourcepb.Resource
	scopes  []scope
}

type scope struct {
	message     *commonpb.InstrumentationScope
	instruments []*instrument
}

type form int

const (
	gauge form = iota
	untyped
	upDown
	counter
	histogram
	exponential
	summary
	forms
)

// startStyle is how a program gives start times.
type startStyle int

const (
	ownStart startStyle = iota
	noStart
	// unknownStart marks the first point of a run by a start equal to its end.
	unknownStart
	deltas
	startStyles
)

type instrument struct {
	name, unit, description string
	form                    form
	style                   startStyle
	integers                bool
	scale, offset           int32
	streams                 []*stream
}

// stream is one series. Its totals are since start.
type stream struct {
	attributes []*commonpb.KeyValue
	start, end uint64
	points     int
	resets     bool
	totals     sample
}

// sample holds a number as sum, and a histogram as sum and counts.
type sample struct {
	sum    float64
	counts [5]uint64
}

func newWorld(seed uint64) *world {
	w := &world{random: random{rand.New(rand.NewPCG(seed, 0))}, now: epoch}
	names := 0
	for i := range 1 + w.IntN(4) {
		res := resource{message: w.resource(i)}
		for _, name := range []string{"", "meter", "other"}[w.IntN(3):] {
			s := scope{message: &commonpb.InstrumentationScope{Name: name, Version: pick(w.random, "", "1.4.0"), Attributes: w.attributes()}}
			for range 1 + w.IntN(5) {
				names++
				s.instruments = append(s.instruments, w.instrument(names))
			}
			res.scopes = append(res.scopes, s)
		}
		w.resources = append(w.resources, res)
	}
	return w
}

func (r random) instrument(index int) *instrument {
	in := &instrument{
		name: fmt.Sprintf(pick(r, "m%d", "http.server.m%d", "m%d.total", "m%d_seconds", "%d-a//b/", "custom.googleapis.com/m%d", "é%d__x:y", "istio.io/m%d"), index),
		unit: pick(r, "", "1", "s", "ms", "By/s", "{request}", "{gcp.BOOL}", "%"), description: pick(r, "", "Some text."),
		form: form(r.IntN(int(forms))), style: startStyle(r.IntN(int(startStyles))), integers: r.oneIn(2),
		scale: r.Int32N(12) - 3, offset: r.Int32N(20) - 10,
	}
	if in.style == deltas && (in.form <= untyped || in.form == summary) {
		in.style = ownStart
	}
	for i := range 1 + r.IntN(3) {
		in.streams = append(in.streams, &stream{resets: r.oneIn(2), attributes: append(r.attributes(), text("stream", fmt.Sprint(i)))})
	}
	return in
}

// next returns the next export twice: as the programs send it, and with each delta
// replaced by the total that tsgate is to make of it.
func (w *world) next() (sent, summed []*metricspb.ResourceMetrics) {
	w.now += interval
	for _, res := range w.resources {
		a, b := &metricspb.ResourceMetrics{Resource: res.message}, &metricspb.ResourceMetrics{Resource: res.message}
		for _, s := range res.scopes {
			sa, sb := &metricspb.ScopeMetrics{Scope: s.message}, &metricspb.ScopeMetrics{Scope: s.message}
			for _, in := range s.instruments {
				var asSent, asSummed []point
				for _, st := range in.streams {
					p, total := w.advance(in, st)
					asSent, asSummed = append(asSent, p), append(asSummed, total)
				}
				temporality := asCumulative
				if in.style == deltas {
					temporality = asDelta
				}
				sa.Metrics, sb.Metrics = append(sa.Metrics, in.metric(temporality, asSent)), append(sb.Metrics, in.metric(asCumulative, asSummed))
			}
			a.ScopeMetrics, b.ScopeMetrics = append(a.ScopeMetrics, sa), append(b.ScopeMetrics, sb)
		}
		sent, summed = append(sent, a), append(summed, b)
	}
	return sent, summed
}

type point struct {
	attributes []*commonpb.KeyValue
	start, end uint64
	flags      uint32
	sample
	exemplars []*metricspb.Exemplar
}

func (w *world) advance(in *instrument, st *stream) (sent, total point) {
	// The service keeps microseconds, and so do the times of a total.
	p := point{attributes: st.attributes, end: w.now + 1000*w.Uint64N(1e6), exemplars: w.exemplars()}
	if w.oneIn(15) {
		p.flags = uint32(metricspb.DataPointFlags_DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK)
		return p, p
	}
	// Google's exporter handles a reset correctly only if the baseline's value was 0, and
	// the new value is below the last increase. TestListedDifferences has the other cases.
	switch resets := st.resets && in.style != deltas; {
	case resets && st.end == 0:
		st.totals = sample{counts: [5]uint64{1, 2}}
	case resets && st.points > 1 && w.oneIn(3):
		st.totals, st.points = sample{sum: 1, counts: [5]uint64{1}}, 0
	default:
		p.sum = 10 + math.Round(w.Float64()*800)/8
		if in.integers {
			p.sum = math.Floor(p.sum)
		}
		st.totals.sum += p.sum
		for i := range p.counts {
			p.counts[i] = 1 + w.Uint64N(9)
			st.totals.counts[i] += p.counts[i]
		}
	}
	if st.points == 0 {
		st.start, st.end = p.end-interval/2, p.end-interval/2
		if in.style == unknownStart {
			st.start = p.end
		}
	}
	p.start, st.end = st.end, p.end
	st.points++

	total = p
	total.sample, total.start = st.totals, st.start
	switch in.style {
	case deltas:
		total.start += uint64(time.Millisecond)
		return p, total
	case noStart:
		total.start = 0
	}
	return total, total
}

func (r random) exemplars() (all []*metricspb.Exemplar) {
	for range r.IntN(4) {
		e := &metricspb.Exemplar{TimeUnixNano: epoch + r.Uint64N(1e9), FilteredAttributes: r.attributes(), Value: &metricspb.Exemplar_AsDouble{AsDouble: r.NormFloat64()}}
		if r.oneIn(3) {
			e.Value = &metricspb.Exemplar_AsInt{AsInt: r.Int64N(1 << 40)}
		}
		e.TraceId, e.SpanId = slices.Repeat([]byte{byte(r.IntN(3))}, 16), pick(r, nil, slices.Repeat([]byte{0xab}, 8))
		all = append(all, e)
	}
	return all
}
