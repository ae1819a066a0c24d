package batch_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

type (
	request    = monitoringpb.CreateTimeSeriesRequest
	timeSeries = monitoringpb.TimeSeries
)

var (
	now   = fixture.Now()
	rules = validate.Config{Now: fixture.Now}
)

func split(t *testing.T, req *request, repair ...validate.Rule) batch.Plan {
	t.Helper()
	plan, err := batch.Split(req, batch.Config{Validate: rules, Repair: repair})
	require.NoError(t, err)
	return plan
}

func seriesOf(plan batch.Plan) (all []*timeSeries) {
	for _, req := range slices.Concat(plan.Rounds...) {
		all = append(all, req.TimeSeries...)
	}
	return all
}

func pointsIn(req *request) (n int) {
	for _, ts := range req.TimeSeries {
		n += len(ts.Points)
	}
	return n
}

// gaugeAt returns a series with a point at each number of seconds after now, whose value is its index.
func gaugeAt(id int, seconds ...int) *timeSeries {
	ts := fixture.Gauge(id, now, 0)
	ts.Points = nil
	for i, s := range seconds {
		ts.Points = append(ts.Points, fixture.Point(time.Time{}, now.Add(time.Duration(s)*time.Second), fixture.Int(int64(i))))
	}
	return ts
}

// timeline lists a plan's points as seconds=value.
func timeline(plan batch.Plan) (points []string) {
	for _, ts := range seriesOf(plan) {
		p := ts.Points[0]
		points = append(points, fmt.Sprintf("%d=%d", p.Interval.EndTime.Seconds-now.Unix(), p.Value.GetInt64Value()))
	}
	return points
}

func lossesOf(plan batch.Plan) (losses []string) {
	for _, l := range plan.Losses {
		losses = append(losses, fmt.Sprintf("%d.%d %s%s", l.Series, l.Point, l.Rule, map[bool]string{true: " redundant"}[l.Redundant]))
	}
	return losses
}

func TestSortsCollapsesAndThins(t *testing.T) {
	plan := split(t, fixture.Request(gaugeAt(0, 20, 0, 4, 10, 10, 9999), gaugeAt(0, 20), nil))
	assert.Equal(t, []string{"0=1", "10=4", "20=0"}, timeline(plan))
	assert.Len(t, plan.Rounds, 3)
	assert.Equal(t, []string{
		"0.0 series-duplicate redundant", "0.2 sampling-period", "0.3 series-duplicate", "0.5 point-future", "2.-1 series-incomplete",
	}, lossesOf(plan))
}

func TestABadDuplicateDoesNotReplaceAGoodPoint(t *testing.T) {
	bad := gaugeAt(0, 0)
	bad.Points[0].Value = nil
	assert.Equal(t, []string{"0=0"}, timeline(split(t, fixture.Request(gaugeAt(0, 0), bad))))
}

func TestAnotherProjectsSeriesIsNotRerouted(t *testing.T) {
	foreign := gaugeAt(1, 0)
	foreign.Resource.Labels["project_id"] = "other"
	plan := split(t, fixture.Request(gaugeAt(0, 0), foreign))
	assert.Equal(t, []string{"1.0 resource-project"}, lossesOf(plan))
	assert.Len(t, seriesOf(plan), 1)

	assert.Equal(t, []string{"0.0 request-name"}, lossesOf(split(t, &request{TimeSeries: []*timeSeries{foreign}})))
	assert.Zero(t, split(t, nil))
}

func TestUsesAsFewRequestsAsOrderAllows(t *testing.T) {
	sizes := func(req *request) (rounds [][]int) {
		for _, round := range split(t, req).Rounds {
			rounds = append(rounds, nil)
			for _, r := range round {
				rounds[len(rounds)-1] = append(rounds[len(rounds)-1], len(r.TimeSeries))
			}
		}
		return rounds
	}
	assert.Equal(t, [][]int{{200, 200, 1}}, sizes(fixture.Request(fixture.Gauges(401, now)...)))
	assert.Equal(t, [][]int{{200}, {200}, {3}}, sizes(fixture.Request(append(fixture.Gauges(400, now), gaugeAt(-1, 0, 5, 10))...)))
	assert.Equal(t, [][]int{{200}, {200}, {2}}, sizes(fixture.Request(append(fixture.Gauges(201, now), fixture.Gauges(201, now.Add(time.Minute))...)...)))
}

func TestBatcherRemembersEarlierPlans(t *testing.T) {
	b, err := batch.New(batch.Config{Validate: rules})
	require.NoError(t, err)
	b.Split(fixture.Request(gaugeAt(0, 10)))
	plan := b.Split(fixture.Request(gaugeAt(0, 10, 0, 14, 15)))
	assert.Equal(t, []string{"15=3"}, timeline(plan))
	assert.Equal(t, []string{"0.0 series-duplicate redundant", "0.1 point-order", "0.2 sampling-period"}, lossesOf(plan))
}

func TestConfigIsChecked(t *testing.T) {
	_, err := batch.Split(nil, batch.Config{Repair: []validate.Rule{"point-order"}})
	assert.ErrorContains(t, err, "point-order has no repair")
	_, err = batch.Split(nil, batch.Config{Validate: validate.Config{HistorySize: -1}})
	assert.Error(t, err)
}

func TestEmulatorTakesEveryPlan(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		cfg := batch.Config{Validate: validate.Config{Now: fixture.Now, Lenient: seed%2 == 1}}
		if seed%3 == 0 {
			cfg.Repair = batch.Repairable()
		}
		req := fixture.Messy(random, now, 500, 0.2)
		before := proto.Clone(req)
		plan, err := batch.Split(req, cfg)
		require.NoError(t, err)
		require.True(t, proto.Equal(before, req), "seed %d changed its input", seed)

		server, err := emulator.New(emulator.Config{Validate: cfg.Validate})
		require.NoError(t, err)
		client, err := monitoring.NewMetricClient(t.Context(), server.ClientOptions()...)
		require.NoError(t, err)
		perSeries := map[batch.Key]int{}
		longest := 0
		for _, round := range plan.Rounds {
			random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
			for _, legal := range round {
				require.NoError(t, client.CreateTimeSeries(t.Context(), legal), "seed %d", seed)
				for _, ts := range legal.TimeSeries {
					key := batch.KeyOf(legal.Name, ts)
					perSeries[key]++
					longest = max(longest, perSeries[key])
				}
			}
		}
		stats := server.Stats()
		require.Equal(t, pointsIn(req), stats.Accepted+len(plan.Losses), "seed %d", seed)
		require.Equal(t, max(longest, (stats.Accepted+199)/200), stats.Requests, "seed %d", seed)
		require.NoError(t, client.Close())
		require.NoError(t, server.Close())
	}
}

func TestKeyNeverChanges(t *testing.T) {
	ts := fixture.Gauge(7, now, 1)
	key := batch.KeyOf(fixture.Name, ts)
	assert.Equal(t, "925c28f2711248e9d8166266265998b3", key.String())

	ts.Resource.Labels["project_id"] = fixture.Project
	assert.Equal(t, key, batch.KeyOf(fixture.Name, ts))
	assert.NotEqual(t, key, batch.KeyOf("projects/other", fixture.Gauge(7, now, 1)))
}

func TestFirstPointGivenDecidesANewMetricsType(t *testing.T) {
	stray := gaugeAt(0, -10)
	stray.Points[0].Value = fixture.Double(1)
	assert.Equal(t, []string{"1.0 value-type-mismatch"}, lossesOf(split(t, fixture.Request(gaugeAt(0, 0, 10), stray))))
}

func TestAProjectNumberIsPartOfTheIdentity(t *testing.T) {
	numbered := func(number string) *timeSeries {
		ts := gaugeAt(0, 0)
		ts.Resource.Labels["project_id"] = number
		return ts
	}
	plan := split(t, fixture.Request(gaugeAt(0, 0), numbered("111"), numbered("222"), numbered("111")))
	assert.Equal(t, []string{"1.0 series-duplicate redundant"}, lossesOf(plan))
}

func TestShardIsEvenAndMovesFewSeries(t *testing.T) {
	const series = 11_000
	var sizes [11]int
	for i := range series {
		key := batch.KeyOf(fixture.Name, fixture.Gauge(i, now, 1))
		require.Contains(t, []int{key.Shard(10), 10}, key.Shard(11), "a series moves only to the new shard")
		require.Zero(t, key.Shard(1))
		require.GreaterOrEqual(t, key.Shard(math.MaxInt), 0)
		sizes[key.Shard(11)]++
	}
	for _, size := range sizes {
		assert.InEpsilon(t, series/len(sizes), size, 0.1)
	}
	assert.Panics(t, func() { batch.Key{}.Shard(0) })
}

// The values are those of the published algorithm.
func TestShardNeverChanges(t *testing.T) {
	assert.Equal(t, 43, batch.Key{7: 42}.Shard(57))
	assert.Equal(t, 361, batch.Key{4: 0xde, 0xad, 0x10, 0xcc}.Shard(666))
	assert.Equal(t, 520, batch.Key{6: 1}.Shard(1024))
}

func TestSeriesPastAResourcesLimitIsLost(t *testing.T) {
	cfg := batch.Config{Validate: validate.Config{Now: fixture.Now, Limits: validate.Limits{SeriesPerResource: 2}}}
	plan, err := batch.Split(fixture.Request(fixture.Gauges(3, now)...), cfg)
	require.NoError(t, err)
	assert.Len(t, seriesOf(plan), 2)
	require.Len(t, plan.Losses, 1)
	assert.Equal(t, validate.Rule("series-cardinality"), plan.Losses[0].Rule)
}
