package prepare_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/series"
)

type point struct {
	sample check.Sample
	given  int
}

func (p *point) Sample() *check.Sample { return &p.sample }

// family is that of every point.
var family = check.Family{Metric: "custom.googleapis.com/m"}

func newPoint(given int, id uint64, end int64) *point {
	return &point{check.Sample{Key: series.Key{Hi: id % 2, Lo: id / 2}, Family: &family, End: end}, given}
}

func newPreparer(t testing.TB) *prepare.Preparer {
	t.Helper()
	checker, err := check.New(check.Config{})
	require.NoError(t, err)
	return prepare.New(checker, nil)
}

func TestOrderAgreesWithAPlainSort(t *testing.T) {
	pr := newPreparer(t)
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		ids, first := 1+random.Uint64N(1<<random.IntN(16)), map[series.Key]int{}
		points := make([]*point, random.IntN(1<<random.IntN(14)))
		for i := range points {
			points[i] = newPoint(i, random.Uint64N(ids), random.Int64N(20))
			if _, seen := first[points[i].sample.Key]; !seen {
				first[points[i].sample.Key] = i
			}
		}
		place := func(a, b *point) int {
			return cmp.Or(first[a.sample.Key]-first[b.sample.Key], cmp.Compare(a.sample.End, b.sample.End))
		}
		// Of the points in one place, the last one given sorts first, and is kept.
		want := slices.SortedFunc(slices.Values(points), func(a, b *point) int { return cmp.Or(place(a, b), b.given-a.given) })
		want = slices.CompactFunc(want, func(a, b *point) bool { return place(a, b) == 0 })

		dropped := 0
		got, _ := prepare.Order(pr, points, func(*point, prepare.Decision) { dropped++ })
		require.True(t, slices.Equal(want, got), "seed %d", seed)
		require.Equal(t, len(points)-len(want), dropped, "seed %d", seed)
	}
}

func BenchmarkOrder(b *testing.B) {
	pr := newPreparer(b)
	for _, size := range []struct{ series, points int }{{200, 200}, {2_000_000, 2_000_000}, {20_000, 2_000_000}} {
		b.Run(fmt.Sprintf("series=%d/points=%d", size.series, size.points), func(b *testing.B) {
			given, points := make([]*point, size.points), make([]*point, size.points)
			for i := range given {
				given[i] = newPoint(i, uint64(i%size.series), int64(i))
			}
			b.ReportAllocs()
			for b.Loop() {
				copy(points, given)
				prepare.Order(pr, points, nil)
			}
		})
	}
}
