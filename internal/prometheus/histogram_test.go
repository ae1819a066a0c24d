package prometheus

import (
	"math"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const lost = "histogram-incomplete"

func TestBoundsAreLearnedFromTwoScrapesAndTheSlowestShard(t *testing.T) {
	r := newRig(t)
	first, second := parts(0, "1:1", "2.0:2", "+Inf:3"), parts(1, "1:2", "2:4", "+Inf:6")
	assert.Empty(t, r.send(slices.Concat(first[1:3], second[1:3])...))
	assert.Empty(t, r.send(slices.Concat(first[3:], second[3:])...), "they agree, but both lack a bucket")
	assert.Empty(t, r.wait(35*time.Second), "whose shard sends again after a timeout")
	assert.Empty(t, r.send(first[0], second[0]))
	assert.Equal(t, []string{"h/histogram [1 2][1 1 1] @0", "h/histogram [1 2][2 2 2] @1"}, r.wait(40*time.Second))
	assert.Equal(t, []string{"h/histogram [1 2][3 3 3] @15"}, r.send(parts(15, "1:3", "2:6", "+Inf:9")...))
	assert.InDelta(t, 7.0/9, r.last.Points[0].Series.Points[0].Value.GetDistributionValue().Mean, 1e-12)
}

func TestPartsComeInAnyOrderAcrossRestarts(t *testing.T) {
	lines := parts(0, "1:11", "2:22", "+Inf:33")
	for last := range lines {
		r := learned(t)
		for i, line := range slices.Backward(lines) {
			if i != last {
				assert.Empty(t, r.send(line, line))
				r.restart()
			}
		}
		assert.Equal(t, []string{"h/histogram [1 2][11 11 11] @0"}, r.send(lines[last]))
		assert.Empty(t, r.send(lines[0]), "a replayed part")
		assert.Empty(t, r.wait(10*time.Minute), "is no loss")
	}
}

func TestIncompleteScrape(t *testing.T) {
	incomplete := parts(0, "1:11", "2:22", "+Inf:33")[1:]
	t.Run("is lost if nothing follows", func(t *testing.T) {
		r := learned(t)
		r.send(incomplete...)
		assert.Empty(t, r.wait(89*time.Second))
		require.Equal(t, []string{lost}, r.wait(time.Second))
		assert.Equal(t, `h: the histogram at 2026-05-11T12:00:00Z is not whole: it has no bucket le="1"`, r.last.Unmapped[0].Finding.Message)
	})
	t.Run("is lost at the end without a spool", func(t *testing.T) {
		r := learned(t)
		r.send(incomplete...)
		assert.Equal(t, []string{lost}, r.due(true))
	})
	t.Run("is no loss if a later point holds its counts", func(t *testing.T) {
		r := learned(t)
		r.send(incomplete...)
		assert.Len(t, r.send(parts(15, "1:11", "2:22", "+Inf:34")...), 1)
		assert.Empty(t, r.wait(10*time.Minute))
	})
	t.Run("is lost if the target then restarts", func(t *testing.T) {
		r := learned(t)
		r.send(incomplete...)
		assert.Equal(t, []string{"h/histogram [1 2][1 0 0] @15", lost}, r.send(parts(15, "1:1", "2:1", "+Inf:1")...))
	})
	t.Run("waits while the sender is turned away", func(t *testing.T) {
		r := learned(t)
		r.send(incomplete...)
		for range 20 {
			r.Delayed([]string{"demo-project"}, r.now)
			assert.Empty(t, r.wait(time.Minute))
		}
		assert.Len(t, r.send("h_bucket,le=1 11"), 1)
	})
}

func TestChangeOfBounds(t *testing.T) {
	t.Run("a bucket that a restart adds is waited for", func(t *testing.T) {
		r := learned(t)
		first := parts(0, "0.5:1", "1:1", "2:1", "+Inf:1")
		r.send(first[1:3]...)
		assert.Empty(t, r.send(first[3:]...))
		assert.Empty(t, r.send(first[0]))
		assert.Empty(t, r.wait(40*time.Second))
		assert.Equal(t, []string{"h/histogram [0.5 1 2][1 0 0 0] @0", "h/histogram [0.5 1 2][2 0 0 0] @15"}, r.send(parts(15, "0.5:2", "1:2", "2:2", "+Inf:2")...))
	})
	t.Run("a bucket that comes after its point is expected next time", func(t *testing.T) {
		r := learned(t)
		r.send("h_bucket,le=0.5 1 @-15")
		next := parts(0, "0.5:1", "1:10", "2:20", "+Inf:30")
		assert.Empty(t, r.send(next[1:]...))
		assert.Len(t, r.send(next[0]), 1)
	})
	t.Run("a bucket that stops is first taken for a stuck shard", func(t *testing.T) {
		r := learned(t)
		r.send(slices.Concat(parts(0, "2:20", "+Inf:30"), parts(15, "2:20", "+Inf:31"))...)
		assert.Empty(t, r.wait(4*time.Minute))
		assert.Equal(t, []string{"h/histogram [2][20 10] @0", "h/histogram [2][20 11] @15"}, r.wait(time.Minute))
	})
	t.Run("scrapes that are far apart agree too", func(t *testing.T) {
		r := learned(t)
		r.send(parts(0, "2:1", "+Inf:1")...)
		assert.Equal(t, []string{lost}, r.wait(5*time.Minute))
		r.send(parts(300, "2:2", "+Inf:2")...)
		assert.Equal(t, []string{"h/histogram [2][2 0] @300"}, r.wait(10*time.Second))
	})
}

func TestTargetThatIsScrapedOnceIsWritten(t *testing.T) {
	r := newRig(t)
	r.send(parts(0, "+Inf:3")...)
	assert.Equal(t, []string{"h/histogram [0][0 3] @0"}, r.wait(90*time.Second))
}

func TestScrapeFromTheFutureBlocksNoOther(t *testing.T) {
	r := learned(t)
	r.send(parts(86400, "1:11", "2:22", "+Inf:33")...)
	lines := parts(0, "1:11", "2:22", "+Inf:33")
	r.send(lines[:2]...)
	assert.Len(t, r.send(lines[2:]...), 1)
}

func TestFallingBucketsAreRefused(t *testing.T) {
	assert.Equal(t, []string{"bucket-counts"}, learned(t).send(parts(0, "1:25", "2:22", "+Inf:33")...))
	assert.Equal(t, []string{"bucket-counts"}, learned(t).send(parts(0, "1:NaN", "2:22", "+Inf:33")...))
}

func TestExemplarJoinsTheNextPoint(t *testing.T) {
	r := learned(t)
	r.sendWith(func(req *Request) {
		s, _ := req.Series([]Label{{"__name__", "h_bucket"}, {"le", "2"}}, NoType)
		req.AddExemplar(s, Exemplar{Value: 1.5, Labels: []Label{{"trace_id", "ab"}, {"span_id", "cd"}, {"user", "u"}}})
		req.AddExemplar(s, Exemplar{Value: 1.2})
	})
	r.restart()
	r.send(parts(0, "1:11", "2:22", "+Inf:33")...)
	exemplars := r.last.Points[0].Series.Points[0].Value.GetDistributionValue().Exemplars
	require.Len(t, exemplars, 2)
	var span monitoringpb.SpanContext
	var dropped monitoringpb.DroppedLabels
	require.NoError(t, exemplars[1].Attachments[0].UnmarshalTo(&span))
	require.NoError(t, exemplars[1].Attachments[1].UnmarshalTo(&dropped))
	assert.Equal(t, "projects/demo-project/traces/ab/spans/cd", span.SpanName)
	assert.Equal(t, map[string]string{"user": "u"}, dropped.Label)
}

func (r *rig) sendNative(n Native, lines ...string) []string {
	return r.sendWith(func(req *Request) {
		s, _ := req.Series([]Label{{"__name__", "h"}}, NoType)
		req.Add(Sample{Series: s, Time: epoch.UnixMilli(), Native: &n})
	}, lines...)
}

func TestNativeHistograms(t *testing.T) {
	for name, c := range map[string]struct {
		native        Native
		want          string
		scale, growth float64
	}{
		"spans": {
			Native{ZeroCount: 1, Negative: []float64{2}, Spans: []Span{{2, 1}, {1, 2}}, Positive: []float64{4, 5, 6}},
			"h/histogram [][3 4 0 5 6 0] @0", 2, 2,
		},
		"empty":         {Native{Schema: 1}, "h/histogram [][0 0 0] @0", 1, math.Sqrt2},
		"fractions":     {Native{Spans: []Span{{0, 3}}, Positive: []float64{0.4, 0.4, 0.4}}, "h/histogram [][0 0 1 0 0] @0", 0.5, 2},
		"infinity":      {Native{Spans: []Span{{1, 1}, {1023, 1}}, Positive: []float64{1, 2}}, "h/histogram [][0 1 2] @0", 1, 2},
		"gauge":         {Native{IsGauge: true, Spans: []Span{{1, 1}}, Positive: []float64{1}}, "h/gauge [][0 1 0] @0", 1, 2},
		"custom bounds": {Native{Schema: CustomBounds, Bounds: []float64{1, 5}, Spans: []Span{{1, 2}}, Positive: []float64{3, 4}}, "h/histogram [1 5][0 3 4] @0", 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			require.Equal(t, []string{c.want}, r.sendNative(c.native))
			buckets := r.last.Points[0].Series.Points[0].Value.GetDistributionValue().BucketOptions.GetExponentialBuckets()
			assert.InDelta(t, c.scale, buckets.GetScale(), 1e-12)
			assert.InDelta(t, c.growth, buckets.GetGrowthFactor(), 1e-12)
		})
	}
	for _, malformed := range []Native{
		{Schema: 53}, {Spans: []Span{{0, math.MaxUint32}}}, {Spans: []Span{{0, 1}, {-1, 1}}, Positive: []float64{1, 1}},
		{Schema: CustomBounds, Spans: []Span{{1, 1}}, Positive: []float64{1}},
	} {
		assert.Equal(t, []string{"bucket-options"}, newRig(t).sendNative(malformed))
	}
}

func TestNativeHistogramIsScaledDownToFit(t *testing.T) {
	r := newRig(t)
	// One value just under 1, and one just under 2^100.
	r.sendNative(Native{Schema: 8, Spans: []Span{{0, 1}, {100*256 - 1, 1}}, Positive: []float64{1, 2}})
	d := r.last.Points[0].Series.Points[0].Value.GetDistributionValue()
	buckets := d.BucketOptions.GetExponentialBuckets()
	assert.Equal(t, []float64{0.5, 2, 101}, []float64{buckets.Scale, buckets.GrowthFactor, float64(buckets.NumFiniteBuckets)})
	assert.Equal(t, []int64{3, 1, 2}, []int64{d.Count, d.BucketCounts[1], d.BucketCounts[101]})
}

func TestNativeFormKeepsTheClassicOneOut(t *testing.T) {
	r := learned(t)
	assert.Equal(t, []string{"h/histogram [][33 0 0] @0"}, r.sendNative(Native{ZeroCount: 33}, parts(0, "1:11", "2:22", "+Inf:33")...))
	assert.Empty(t, r.wait(2*time.Minute))
}

// Otherwise all of the sender's log would wait in memory while the bounds are learned again.
func TestBoundsOutlastASendersOutage(t *testing.T) {
	r := learned(t)
	r.now = r.now.Add(2 * time.Hour)
	r.send("up 1")
	assert.Equal(t, []string{"h/histogram [1 2][10 10 20] @0"}, r.send(parts(0, "1:10", "2:20", "+Inf:40")...))
}
