package prometheus

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/state"
)

func TestTypesGiveGooglesSeries(t *testing.T) {
	created := fmt.Sprint(epoch.Unix() - 60)
	for name, c := range map[string]struct{ lines, want []string }{
		"counter":              {[]string{"hits_total 1"}, []string{"hits_total/counter 1 @0"}},
		"gauge named _total":   {[]string{"TYPE pods_total gauge", "pods_total 1"}, []string{"pods_total/gauge 1 @0"}},
		"gauge with quantile":  {[]string{"TYPE p gauge", "p,quantile=0.50 1"}, []string{"p/gauge,quantile=0.5 1 @0"}},
		"the sender's own":     {[]string{"up 1", "scrape_duration_seconds 2"}, []string{"up/gauge 1 @0", "scrape_duration_seconds/gauge 2 @0"}},
		"declared unknown":     {[]string{"TYPE u unknown", "u 1", "u -1 @5"}, []string{"u/unknown 1 @0", "u/unknown:counter 1 @0", "u/unknown -1 @5"}},
		"info and state set":   {[]string{"TYPE b info", "TYPE s stateset", "b_info 1", "s,s=on 1"}, []string{"b_info/gauge 1 @0", "s/gauge,s=on 1 @0"}},
		"gauge histogram":      {[]string{"TYPE q gaugehistogram", "q_bucket,le=1.0 1", "q_gcount 1"}, []string{"q_bucket/gauge,le=1 1 @0", "q_gcount/gauge 1 @0"}},
		"gauge named _count":   {[]string{"TYPE s summary", "TYPE s_count gauge", "s_count 1"}, []string{"s_count/gauge 1 @0"}},
		"summary named _count": {[]string{"s_count,quantile=1.0,__type__=summary 1", "s_count_count 2"}, []string{"s_count/summary,quantile=1 1 @0", "s_count_count/summary 2 @0"}},
		"summary by its labels": {
			[]string{"s_sum 3", "s_count 2", "s,quantile=0.0 1"},
			[]string{"s_sum/summary:counter 3 @0", "s_count/summary 2 @0", "s/summary,quantile=0 1 @0"},
		},
		"gauge that shares a counter's family": {
			[]string{"TYPE alloc counter", "alloc 1", "alloc_total 2"}, []string{"alloc/gauge 1 @0", "alloc_total/counter 2 @0"},
		},
		"_created after its counter": {[]string{"c_total 1", "c_created " + created}, []string{"c_total/counter 1 @0 from -60"}},
		"_created that is a gauge too": {
			[]string{"TYPE c_created gauge", "c_total 1", "c_created " + created}, []string{"c_total/counter 1 @0 from -60", "c_created/gauge 1.77850074e+09 @0"},
		},
		"_created that is a count": {[]string{"TYPE c_created gauge", "c_total 1", "c_created 5"}, []string{"c_total/counter 1 @0", "c_created/gauge 5 @0"}},
		"_created across a restart": {
			[]string{"c_total 9", "c_created " + created, "c_total 1 @15", fmt.Sprint("c_created ", epoch.Unix()+5, " @15")},
			[]string{"c_total/counter 9 @0 from -60", "c_total/counter 1 @15 from 5"},
		},
		"empty label":     {[]string{"up,a= 1"}, []string{"up/gauge 1 @0"}},
		"repeated label":  {[]string{"up,a=1,b=2,a=3 1", "up,job=a,job=b 1"}, []string{"payload-syntax", "payload-syntax"}},
		"invalid project": {[]string{"up,project_id=a/b 1"}, []string{"request-name"}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, newRig(t).send(c.lines...)) })
	}
}

func TestSeriesLabelsWinOverTheDefaults(t *testing.T) {
	r := newRig(t)
	r.cfg.Resource = map[string]string{"cloud.region": "us-east1", "cluster": "c", "namespace": "n"}
	r.restart()
	r.send("up,job=j,namespace=own 1", "up,project_id=other-project,location=us-west1 1")
	first, second := r.last.Points[0], r.last.Points[1]
	assert.Equal(t, map[string]string{"location": "us-east1", "cluster": "c", "namespace": "own", "job": "j", "instance": ""}, first.Series.Resource.Labels)
	assert.Equal(t, "us-west1", second.Series.Resource.Labels["location"])
	assert.Equal(t, []string{"demo-project", "other-project"}, []string{first.Project, second.Project})
	assert.Equal(t, []string{"demo-project", "other-project"}, r.last.Projects)
}

func TestStaleMarkerIsLeftOutButNotOtherNaNs(t *testing.T) {
	assert.Equal(t, []string{"up/gauge NaN @0"}, newRig(t).sendWith(func(req *Request) {
		s, _ := req.Series([]Label{{"__name__", "up"}}, NoType)
		req.Add(Sample{Series: s, Time: epoch.UnixMilli(), Value: math.Float64frombits(staleMarker)})
	}, "up NaN"))
}

func TestSamplesWaitForTheirTypeInOrder(t *testing.T) {
	r := newRig(t)
	assert.Empty(t, r.send("g 1", "never 1"))
	assert.Empty(t, r.wait(48*time.Second))
	assert.Empty(t, r.send("TYPE g gauge", "g 2 @48"), "it must not overtake")
	assert.Equal(t, []string{"g/gauge 1 @0", "g/gauge 2 @48"}, r.wait(time.Second))
	assert.Equal(t, []string{"g/gauge 3 @49"}, r.send("g 3 @49"))

	assert.Empty(t, r.wait(40*time.Second))
	assert.Equal(t, []string{"never/unknown 1 @0", "never/unknown:counter 1 @0"}, r.wait(time.Second))
	assert.Zero(t, r.store.Table(state.PrometheusWaiting).Len())

	r.restart()
	assert.Len(t, r.send("g 4 @90", "never 2 @90"), 3, "neither waits again")
}

func TestWaitStartsAgainAfterAnOutage(t *testing.T) {
	r := newRig(t)
	r.send("g,job=a 1", "g,job=b,k=v 2")
	r.now = r.now.Add(time.Hour)
	r.restart()
	assert.Empty(t, r.wait(time.Minute))
	r.send("TYPE g gauge")
	assert.Equal(t, []string{"g/gauge 1 @0", "g/gauge,k=v 2 @0"}, r.due(false))
	assert.Equal(t, "b", r.last.Points[1].Series.Resource.Labels["job"])
}

func TestRuleResultIsAGaugeOnceItHasWaited(t *testing.T) {
	r := newRig(t)
	assert.Empty(t, r.send("job:latency:p99,quantile=0.99 1"))
	assert.Equal(t, []string{"job:latency:p99/gauge,quantile=0.99 1 @0"}, r.due(true))
}

func TestBareCounterWaitsForANamesakeInAnotherShard(t *testing.T) {
	r := newRig(t)
	assert.Empty(t, r.send("TYPE a counter", "TYPE b counter", "a 1", "b 1"))
	assert.Empty(t, r.wait(5*time.Second))
	r.send("a_total 1")
	assert.Equal(t, []string{"a/gauge 1 @0", "b/counter 1 @0"}, r.wait(5*time.Second))
}

func TestTypeThatIsNoLongerDeclaredLapses(t *testing.T) {
	r := newRig(t)
	r.send("TYPE x gauge")
	for range 25 {
		r.now = r.now.Add(time.Minute)
		r.send("TYPE x counter")
	}
	assert.Equal(t, []string{"x/counter 1 @0"}, r.send("x 1"))
}

func TestTablesAreBounded(t *testing.T) {
	r := newRig(t)
	r.cfg.Memory = 20_000
	r.restart()
	requests := 0
	for ; !r.Full(); requests++ {
		require.Less(t, requests, 1000)
		r.send(fmt.Sprintf("g,i=%d 1", requests))
	}
	r.send("TYPE g gauge")
	assert.Len(t, r.due(false), requests)
	assert.False(t, r.Full())

	var refused []string
	for i := range 1000 {
		refused = append(refused, r.send(fmt.Sprintf("h_bucket,le=1,i=%d 1", i))...)
	}
	assert.Contains(t, refused, "series-limit")
	assert.Less(t, r.store.Table(state.PrometheusSeries).Bytes(), 21_000)
	assert.Len(t, r.wait(90*time.Second), 1000-len(refused), "every other part is counted as lost too")
	bytesAfter := func(silence time.Duration) int {
		r.now = r.now.Add(silence)
		for range 1000 {
			r.send()
		}
		return r.store.Table(state.PrometheusSeries).Bytes()
	}
	assert.LessOrEqual(t, bytesAfter(2*time.Hour), r.cfg.Memory/2)
	assert.Zero(t, bytesAfter(24*time.Hour))

	r.sendWith(func(req *Request) {
		for i := range maxFamilies + 100 {
			req.Metadata = append(req.Metadata, Metadata{fmt.Sprint("m", i), Gauge})
		}
	})
	assert.Equal(t, maxFamilies, r.store.Table(state.PrometheusTypes).Len())
}

func TestKnownScalarsNeedNoStateAndNoAllocation(t *testing.T) {
	r := newRig(t)
	r.send("TYPE g gauge", "c_total 1")
	req := r.NewRequest()
	series := [][]Label{{{"__name__", "g"}, {"job", "j"}, {"b", "1"}, {"a", "2"}}, {{"__name__", "c_total"}, {"job", "k"}}}
	allocations := testing.AllocsPerRun(10, func() {
		req.Reset()
		for i := range 100 {
			s, _ := req.Series(series[i%2], NoType)
			req.Add(Sample{Series: s, Time: epoch.UnixMilli(), Value: 1})
		}
		r.Assemble(r.store, r.now, req)
	})
	assert.Len(t, req.Batch.Points, 100)
	assert.LessOrEqual(t, allocations, 1.0, "the list of projects")
	assert.Empty(t, r.store.Changes())
}
