package state

import (
	"math/rand/v2"
	"testing"

	"github.com/tsgate/tsgate/internal/series"
)

// BenchmarkUpdate reads and writes each of a million rows, in the order of their first
// writing and in another. The difference is what the guess in locate buys.
func BenchmarkUpdate(b *testing.B) {
	table, keys, value := New(false).Table(Streams), make([]series.Key, 1_000_000), make([]byte, 40)
	for i := range keys {
		keys[i] = Derive(series.Key{}, uint64(i))
		table.Put(keys[i], value[:20+i%21])
	}
	update := func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			key := keys[i%len(keys)]
			table.Put(key, value[:len(table.Get(key))])
		}
	}
	b.Run("same order", update)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	b.Run("shuffled", update)
}
