package series

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// embellish adds what an encoder that knows only the usual fields would lose.
func embellish(random *rand.Rand, ts *monitoringpb.TimeSeries) {
	unknown := protowire.AppendString(protowire.AppendTag(nil, 99, protowire.BytesType), "from the future")
	for _, m := range []proto.Message{ts, ts.Metric, ts.Resource, ts.Points[0], ts.Points[0].Interval, ts.Points[0].Interval.EndTime, ts.Points[0].Value} {
		if random.IntN(6) == 0 {
			m.ProtoReflect().SetUnknown(unknown)
		}
	}
	ts.Metric.Labels[strings.Repeat("k", random.IntN(130))] = strings.Repeat("v", random.IntN(20_000)>>random.IntN(15))
	edges := []int64{0, 1, -1, 127, 128, math.MaxInt64, math.MinInt64}
	edge := func() int64 { return edges[random.IntN(len(edges))] }
	switch point := ts.Points[0]; random.IntN(12) {
	case 0:
		ts.Resource = nil
	case 1:
		ts.Resource = &monitoredres.MonitoredResource{}
	case 2:
		ts.Unit, ts.Description, ts.ValueType = "s", "How long.", 5
		ts.Metadata = &monitoredres.MonitoredResourceMetadata{UserLabels: map[string]string{"a": "b"}}
	case 3:
		ts.Unit, ts.Description = strings.Repeat("s", random.IntN(3)), strings.Repeat("é", random.IntN(100))
		ts.MetricKind, ts.ValueType = metric.MetricDescriptor_MetricKind(edge()), metric.MetricDescriptor_ValueType(edge())
	case 4:
		point.Interval.StartTime = &timestamppb.Timestamp{Seconds: edge(), Nanos: int32(edge())}
		point.Value.Value = &monitoringpb.TypedValue_Int64Value{Int64Value: edge()}
	case 5:
		point.Value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: math.Float64frombits(uint64(edge()))}
	case 6:
		point.Value = []*monitoringpb.TypedValue{nil, {}, {Value: &monitoringpb.TypedValue_BoolValue{}}}[random.IntN(3)]
	case 7, 8, 9:
		point.Value.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: oddDistribution(random, edge, unknown)}
	}
}

func oddDistribution(random *rand.Rand, edge func() int64, unknown []byte) *distribution.Distribution {
	double := func() float64 { return math.Float64frombits(uint64(edge())) } // MinInt64 is a negative zero
	explicit := &distribution.Distribution_BucketOptions_Explicit{}
	d := &distribution.Distribution{
		Count: edge(), Mean: double(), SumOfSquaredDeviation: double(),
		BucketOptions: &distribution.Distribution_BucketOptions{Options: &distribution.Distribution_BucketOptions_ExplicitBuckets{ExplicitBuckets: explicit}},
	}
	for range random.IntN(3000) >> random.IntN(12) {
		explicit.Bounds = append(explicit.Bounds, double())
	}
	for range random.IntN(3000) >> random.IntN(12) {
		d.BucketCounts = append(d.BucketCounts, edge())
	}
	switch n := random.IntN(16); n {
	case 0, 1, 2:
		[]proto.Message{d, d.BucketOptions, explicit}[n].ProtoReflect().SetUnknown(unknown)
	case 3:
		d.Range = &distribution.Distribution_Range{Max: 1}
	case 4:
		d.Exemplars = []*distribution.Distribution_Exemplar{{Value: 1}}
	case 5:
		d.BucketOptions = nil
	case 6:
		d.BucketOptions.Options = &distribution.Distribution_BucketOptions_LinearBuckets{LinearBuckets: &distribution.Distribution_BucketOptions_Linear{Width: 1}}
	}
	return d
}

func TestEncodedBytesDecodeToAnEqualMessage(t *testing.T) {
	var id Identity
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		want, wire := &monitoringpb.CreateTimeSeriesRequest{}, []byte(nil)
		for _, ts := range fixture.Messy(random, fixture.Now(), 30, 0).TimeSeries {
			embellish(random, ts)
			id.Load(fixture.Project, ts)
			for i, p := range ts.Points {
				longer, span, err := Encode(wire, &id, ts, i)
				require.NoError(t, err)
				encoded := span.In(longer).CopyTo(make([]byte, random.IntN(500)))
				require.Equal(t, longer[len(wire):], encoded.AppendToRequest(nil))
				headless, span, err := Encode(nil, nil, ts, i)
				require.NoError(t, err)
				require.Equal(t, Encoded{Head: []byte{}, Body: encoded.Body}, span.In(headless))

				alone := proto.CloneOf(ts)
				alone.Points = []*monitoringpb.Point{p}
				decoded, err := encoded.Decode()
				require.NoError(t, err)
				require.True(t, proto.Equal(alone, decoded), "seed %d", seed)
				require.Len(t, encoded.AppendToRequest(nil), encoded.SizeInRequest())
				wire, want.TimeSeries = longer, append(want.TimeSeries, alone)
			}
		}
		got := &monitoringpb.CreateTimeSeriesRequest{}
		require.NoError(t, proto.Unmarshal(wire, got))
		require.True(t, proto.Equal(want, got), "seed %d", seed)
	}
}

func TestAUnitOrDescriptionThatIsNotUTF8IsAnError(t *testing.T) {
	for _, text := range [][2]string{{"\xff", ""}, {"", "\xff"}} {
		ts := fixture.Gauge(0, fixture.Now(), 1)
		ts.Unit, ts.Description = text[0], text[1]
		var id Identity
		id.Load(fixture.Project, ts)
		_, _, err := Encode(nil, &id, ts, 0)
		require.ErrorContains(t, err, "UTF-8")
	}
}

func TestKnownFieldsCoverOnlyAMessageWithNoOthers(t *testing.T) {
	now := timestamppb.New(fixture.Now())
	assert.True(t, timeFields.cover(now))
	assert.True(t, timeFields.cover((*timestamppb.Timestamp)(nil)))
	assert.False(t, fieldsOf(now, "seconds").cover(now), "the protos have a newer field")
	now.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	assert.False(t, timeFields.cover(now))
}

// The encoder stays right after an upgrade of the protos, but is slower until it learns their fields.
func TestTheEncoderKnowsEveryFieldOfThePinnedProtos(t *testing.T) {
	assert.NotContains(t, []bool{
		seriesFields.complete, metricFields.complete, resourceFields.complete, pointFields.complete, intervalFields.complete,
		timeFields.complete, valueFields.complete, distributionFields.complete, bucketsFields.complete, explicitFields.complete,
	}, false)
}

func TestNewerFieldsAreShared(t *testing.T) {
	ts := fixture.Gauge(0, fixture.Now(), 1)
	saved := newerFields
	t.Cleanup(func() { newerFields = saved })
	// The resource stands in for a field that shareRest does not name.
	newerFields = fieldsBeyond(ts, "metric", "points")

	var out monitoringpb.TimeSeries
	shareRest(&out, ts)
	assert.Same(t, ts.Resource, out.Resource)
	shareRest(&out, &monitoringpb.TimeSeries{})
	assert.Nil(t, out.Resource)
}

func TestAReusedIdentityGivesTheSameKeys(t *testing.T) {
	var id Identity
	for _, ts := range fixture.Messy(rand.New(rand.NewPCG(1, 0)), fixture.Now(), 2000, 0.5).TimeSeries {
		id.Load(fixture.Project, ts)
		id.KeyWithoutEmptyLabels()
		require.Equal(t, KeyOf(fixture.Project, ts), id.Key())
	}
}

func TestDescribeIsShortAndSafe(t *testing.T) {
	ts := fixture.Gauge(0, fixture.Now(), 1)
	ts.Metric.Labels = map[string]string{"a": "\x1b[2J\xff", "b": strings.Repeat("é", 40), "c": "", "d\n": "", "e": ""}
	assert.Equal(t, `custom.googleapis.com/shop/level{a="\x1b[2J\xff", b="`+strings.Repeat("é", 16)+`…", c="", d\n="", …}`, Describe(ts))
	assert.Equal(t, "series with no metric type", Describe(nil))
	assert.Equal(t, "a", Truncate("a😀", 4))
}

func TestIndexAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var index Index
	for _, size := range []int{10, 40_000, 3000, 10} {
		index.Reset()
		want := map[Key]int{}
		for i := range size {
			key := Key{Hi: random.Uint64N(3), Lo: random.Uint64N(uint64(size))}
			first, found := index.Find(key)
			wantFirst, wantFound := want[key]
			require.True(t, first == wantFirst && found == wantFound)
			if !found {
				want[key] = i
			}
			require.Equal(t, want[key], index.Add(key, i))
		}
	}
}
