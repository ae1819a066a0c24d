package lru

import (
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
		got, found := m.GetAt(key, &hint)
		require.Equal(t, []any{want, held}, []any{got, found})

		order = slices.DeleteFunc(order, func(k int) bool { return k == key })
		if random.IntN(3) == 0 {
			got, found = m.Delete(key)
			delete(values, key)
		} else {
			got, found = m.PutAt(key, Hint(random.IntN(15)), step)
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
	require.LessOrEqual(t, len(m.nodes), 12, "freed nodes are used again")
}
