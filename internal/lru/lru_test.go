package lru

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var m Map[int, int]
	var order []int
	values := map[int]int{}
	for step := range 10_000 {
		key := random.IntN(20)
		want, held := values[key]
		hint := Hint(random.IntN(15))
		got, found := 0, false
		if v := m.Find(key, &hint); v != nil {
			got, found = *v, true
		}
		require.Equal(t, []any{want, held}, []any{got, found})

		order = slices.DeleteFunc(order, func(k int) bool { return k == key })
		if random.IntN(3) == 0 {
			got, found = m.Delete(key)
			delete(values, key)
		} else {
			v, existed := m.Renew(key, Hint(random.IntN(15)))
			got, found, *v = *v, existed, step
			order, values[key] = append(order, key), step
		}
		require.Equal(t, []any{want, held}, []any{got, found})

		if m.Trim(10); len(order) > 10 {
			delete(values, order[0])
			order = order[1:]
		}
		require.Equal(t, len(order), m.Len())
		if oldest, _, found := m.Oldest(); len(order) > 0 {
			require.Equal(t, order[0], oldest)
		} else {
			require.False(t, found)
		}
	}
	require.LessOrEqual(t, int(m.nodes), 12, "freed nodes are used again")
}

func TestALargeMapAgreesWithABuiltInOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var m Map[int, int]
	values := map[int]int{}
	for step := range 100_000 {
		key := random.IntN(5 * blockSize)
		want, held := values[key]
		var got int
		var found bool
		if random.IntN(3) == 0 {
			got, found = m.Delete(key)
			delete(values, key)
		} else {
			got, found = m.Put(key, step)
			values[key] = step
		}
		require.True(t, got == want && found == held, "step %d", step)
	}
	oldestFirst := slices.SortedFunc(maps.Keys(values), func(a, b int) int { return values[a] - values[b] })
	require.Equal(t, oldestFirst, slices.Collect(m.Keys()))
}

// BenchmarkFill is what a history pays when every series is new.
func BenchmarkFill(b *testing.B) {
	const entries = 100_000
	b.ReportAllocs()
	for b.Loop() {
		var m Map[[2]uint64, [6]int64]
		for i := range uint64(entries) {
			if _, found := m.Get([2]uint64{i, i}); !found {
				m.Put([2]uint64{i, i}, [6]int64{})
			}
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*entries), "ns/entry")
}
