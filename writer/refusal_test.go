package writer_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func TestPartialFailure(t *testing.T) {
	const (
		prefix   = "One or more TimeSeries could not be written: "
		internal = "Internal error encountered. Please retry after a few seconds."
		order    = "Points must be written in order. One or more of the points specified had an older end time than the most recent point."
		mismatch = "value type for metric must be DOUBLE, but is INT64"
		crowded  = "Monitored resource has too many time series (custom metrics)."
		invalid  = codes.InvalidArgument
	)
	type counts = map[codes.Code]int32
	// Of five series: w is written by the first call, s sent again and then written, r rejected, u unknown.
	for name, c := range map[string]struct {
		code    codes.Code
		text    string
		summary counts
		want    string
	}{
		"exact":                          {invalid, prefix + "timeSeries[1,3]: " + order, counts{invalid: 2}, "wrwrw"},
		"mixed":                          {codes.Internal, prefix + "timeSeries[0]: " + mismatch + "; timeSeries[2,3]: " + internal, counts{invalid: 1, codes.Internal: 2}, "rwssw"},
		"mixed, no summary":              {codes.Internal, prefix + internal + ": timeSeries[2-4]; " + mismatch + ": timeSeries[0]", nil, "rwsss"},
		"more named than failed":         {invalid, prefix + "timeSeries[0-2]: " + order, counts{invalid: 1}, "uuuww"},
		"more named, some retryable":     {codes.Internal, prefix + "timeSeries[0]: " + mismatch + "; timeSeries[1-3]: " + internal, counts{invalid: 1, codes.Internal: 1}, "usssw"},
		"fewer named":                    {invalid, prefix + "timeSeries[1]: " + mismatch, counts{invalid: 2}, "uruuu"},
		"fewer named, retryable summary": {codes.Internal, prefix + "timeSeries[1]: " + mismatch, counts{invalid: 1, codes.Internal: 1}, "srsss"},
		"counts agree by chance":         {codes.Internal, prefix + "timeSeries[0,1]: " + order, counts{invalid: 1, codes.Internal: 1}, "uusss"},
		"none named":                     {invalid, prefix + mismatch, counts{invalid: 1}, "uuuuu"},
		"none named, all failed":         {invalid, prefix + mismatch, counts{invalid: 5}, "rrrrr"},
		"none named, internal":           {codes.Internal, prefix + internal, nil, "sssss"},
		"cut, no summary":                {invalid, prefix + "timeSeries[1]: " + mismatch + "; timeSeries[", nil, "uruuu"},
		"a group, no summary":            {invalid, prefix + order + ": timeSeries[0-2]", nil, "uuuww"},
		"index beyond the request":       {invalid, prefix + "timeSeries[7]: " + mismatch, counts{invalid: 1}, "uuuuu"},
		"cardinality":                    {codes.ResourceExhausted, prefix + "timeSeries[3,4]: " + crowded, counts{codes.ResourceExhausted: 2}, "wwwrr"},
		"new words, volume quota":        {codes.ResourceExhausted, prefix + "timeSeries[3]: Something new ran out.", counts{codes.ResourceExhausted: 1}, "wwwrw"},
		"new words, retryable summary":   {invalid, prefix + "timeSeries[3]: Something new broke.", counts{codes.Unavailable: 1}, "wwwsw"},
		"one bare series":                {invalid, `Field timeSeries[2].metric.labels[0] had an invalid value of "id": Unrecognized metric label.`, nil, "ssrss"},
		"no verdict":                     {codes.Canceled, "cancelled", nil, "uuuuu"},
	} {
		synctest.Test(t, func(t *testing.T) {
			reply, failed := status.New(c.code, c.text), int32(0)
			if c.summary != nil {
				summary := &monitoringpb.CreateTimeSeriesSummary{TotalPointCount: 5}
				for code, n := range c.summary {
					failed += n
					summary.Errors = append(summary.Errors, &monitoringpb.CreateTimeSeriesSummary_Error{Status: &rpcstatus.Status{Code: int32(code)}, PointCount: n})
				}
				summary.SuccessPointCount = 5 - failed
				var err error
				reply, err = reply.WithDetails(summary)
				require.NoError(t, err)
			}
			r := newRig(t)
			r.answer = func(call int, _ *request) error { return map[int]error{0: reply.Err()}[call] }
			w := r.writer(writer.Config{})
			report := r.write(w, r.gauges(5)...)

			got := []byte("wwwww")
			for _, again := range r.sent()[1:] {
				for _, ts := range again.TimeSeries {
					got[idOf(ts)] = 's'
				}
			}
			for _, loss := range report.Losses {
				got[loss.Series] = loss.State.String()[0]
			}
			assert.Equal(t, c.want, string(got), name)
			assert.EqualValues(t, failed, w.Stats().ServiceFailures, name)
		})
	}
}

// refuses answers with err each request that holds one of the series.
func refuses(err error, ids ...int) func(int, *request) error {
	return func(_ int, req *request) error {
		if slices.ContainsFunc(ids, func(id int) bool { return holds(req, id) }) {
			return err
		}
		return nil
	}
}

var errUnheardOf = status.Error(codes.InvalidArgument, "Something that no rule knows of.")

func TestOneCulpritCostsNoOtherAndIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = refuses(errUnheardOf, 77)
		w := r.writer(writer.Config{})
		export := func() (calls int, lost []string) {
			before := len(r.sent())
			lost = losses(r.write(w, fixture.Gauges(200, time.Now())...))
			return len(r.sent()) - before, lost
		}
		for _, step := range []struct {
			after time.Duration
			calls int
		}{{0, 17}, {10 * time.Second, 2}, {10 * time.Second, 2}, {10 * time.Second, 1}, {2 * time.Minute, 2}} {
			time.Sleep(step.after)
			calls, lost := export()
			assert.Equal(t, []string{"77 rejected unclassified"}, lost)
			assert.LessOrEqual(t, calls, step.calls)
		}

		r.answer = nil
		time.Sleep(2 * time.Minute)
		_, lost := export()
		assert.Empty(t, lost, "the series recovers")
	})
}

func TestManyCulprits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = refuses(errUnheardOf, 0, 15, 30, 45, 60, 75, 90, 105, 120, 135, 150, 199)
		assert.EqualValues(t, 188, r.write(r.writer(writer.Config{}), r.gauges(200)...).Written)
	})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = func(int, *request) error { return errUnheardOf }
		assert.EqualValues(t, 200, r.write(r.writer(writer.Config{}), r.gauges(200)...).Rejected)
		assert.Len(t, r.sent(), 65)
	})
}

func TestNamedMetricIsSetApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Validate: validate.Config{Disable: []validate.Rule{"metric-domain-reserved"}}})
		all := r.gauges(201)
		for _, i := range []int{3, 150, 200} {
			all[i].Metric.Type = "compute.googleapis.com/mine"
		}
		assert.Equal(t, []string{"3 rejected metric-domain-reserved", "150 rejected metric-domain-reserved"}, losses(r.write(w, all[:200]...)))
		assert.Equal(t, []string{"0 rejected metric-domain-reserved"}, losses(r.write(w, all[200])), "any series of that metric")
		assert.Equal(t, []int{200, 198}, r.sizes())
		assert.EqualValues(t, 1, r.wait(r.start(w, fixture.Request(all[200]), writer.WithService())).Written, "the other method")
	})
}

func TestNamedMetricsGoodSeriesAreSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Validate: validate.Config{Disable: []validate.Rule{"label-key-length"}}})
		all := r.gauges(200)
		for _, ts := range all[:4] {
			ts.Metric.Type = "custom.googleapis.com/new"
		}
		all[0].Metric.Labels[strings.Repeat("k", 101)] = "v"
		assert.Equal(t, []string{"0 rejected label-key-length"}, losses(r.write(w, all...)))
		assert.Contains(t, r.sizes(), 196)
	})
}

func TestSeriesThatBreaksEveryCallIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = refuses(status.Error(codes.Internal, "stream terminated by RST_STREAM with error code: 2"), 5)
		assert.Equal(t, []string{"5 unknown retries-spent"}, losses(r.write(r.writer(writer.Config{}), r.gauges(200)...)))
		assert.Less(t, len(r.sent()), 40)
	})
}

func TestRequestTooLargeForTheServerIsHalved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		tooLarge := status.Error(codes.ResourceExhausted, "grpc: received message larger than max (30000 vs. 20000)")
		r.answer = func(_ int, req *request) error {
			return map[int]error{1: tooLarge}[cmp.Compare(len(req.TimeSeries), 100)]
		}
		assert.EqualValues(t, 200, r.write(r.writer(writer.Config{}), r.gauges(200)...).Written)
		assert.Equal(t, []int{200, 100, 100}, r.sizes())
	})
}

func TestOneBadPointDoesNotCostItsSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = func(call int, _ *request) error { return map[int]error{0: errUnheardOf}[call] }
		assert.Equal(t, []string{"0 rejected unclassified"}, losses(r.write(r.writer(writer.Config{}), r.gauge(0, 0), r.gauge(0, 10), r.gauge(0, 20))))
	})
}

func TestHalvingIsNeitherAnOutageNorAStorm(t *testing.T) {
	broken := status.Error(codes.Internal, "http2 exception")
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = refuses(broken, 0, 20, 40, 60, 80, 100, 120, 140, 160, 180)
		assert.EqualValues(t, 190, r.write(r.writer(writer.Config{}), r.gauges(200)...).Written)
	})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = func(int, *request) error { return broken }
		r.write(r.writer(writer.Config{}), r.gauges(200)...)
		assert.Less(t, len(r.sent()), 33*12, "at most 33 parts, each of which backs off for 5 minutes")
	})
}

func TestOutageThatLooksLikeACulpritCostsFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.failFor(10*time.Minute, status.Error(codes.Unknown, proxyError(500)))
		written := r.writeEvery(r.writer(writer.Config{SpoolDir: t.TempDir()}), time.Minute, 11, 300)
		assert.Equal(t, slices.Repeat([]int64{300}, 11), written)
		assert.Less(t, len(r.sent()), 300)
	})
}

func TestRefusedMetricIsTriedAgainAfter30Seconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{})
		r.write(w, r.gauge(0, 0))
		client, _ := r.guarded(writer.GuardConfig{})
		double := r.gauge(1, 0)
		double.Points[0].Value = fixture.Double(1)
		require.NoError(t, client.DeleteMetricDescriptor(t.Context(), &monitoringpb.DeleteMetricDescriptorRequest{Name: fixture.Name + "/metricDescriptors/" + double.Metric.Type}))
		time.Sleep(30*time.Second + time.Millisecond)
		assert.EqualValues(t, 1, r.write(w, double).Written)
	})
}
