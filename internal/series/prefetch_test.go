package series

import (
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestPrefetchedYieldsEverySeriesWhateverItLacks(t *testing.T) {
	all := append(fixture.Gauges(2*prefetchAhead, fixture.Now()), nil, &monitoringpb.TimeSeries{Points: []*monitoringpb.Point{nil}})
	assert.Equal(t, maps.Collect(slices.All(all)), maps.Collect(Prefetched(all)))
}

// BenchmarkPrefetched shows what reading ahead buys on series that are in no cache. It
// reports its time as a share of a plain loop's.
func BenchmarkPrefetched(b *testing.B) {
	all := fixture.Gauges(100_000, fixture.Now())
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	var id Identity
	reuse := make([]byte, 0, 1024)
	encode := func(each iter.Seq2[int, *monitoringpb.TimeSeries]) {
		for _, ts := range each {
			id.Load(fixture.Project, ts)
			if _, _, err := Encode(reuse, &id, ts, 0); err != nil {
				b.Fatal(err)
			}
		}
	}
	reportShare(b, 1, func() { encode(Prefetched(all)) }, func() { encode(slices.All(all)) })
}
