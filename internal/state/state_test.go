package state

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/series"
)

func TestARowFitsItsClassAndNoSmallerOne(t *testing.T) {
	for n := 33; n < 1<<16; n++ {
		class := classFor(n)
		if rowBytes(class) < n || rowBytes(class-1) >= n {
			t.Fatalf("%d bytes get class %d, of %d bytes", n, class, rowBytes(class))
		}
	}
}

func contents(table *Table) map[series.Key]string {
	all := map[series.Key]string{}
	for key, value := range table.All() {
		all[key] = string(value)
	}
	return all
}

// A few keys come in the same order again and again, so the guesses often find a row that has
// been deleted, has moved, or now has another key.
func TestAGuessFindsWhatTheHashTableDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table, want := New(false).Table(Streams), map[series.Key][]byte{}
	for i := range uint64(50_000) {
		key := Derive(series.Key{}, (i+random.Uint64N(10)/8)%7)
		require.Equal(t, want[key], table.Get(key))
		if n := random.IntN(10); n < 2 {
			table.Delete(key)
			delete(want, key)
		} else if n < 8 {
			want[key] = bytes.Repeat([]byte{byte(i)}, 1<<random.IntN(8))
			table.Put(key, want[key])
		}
		require.Equal(t, want[key], table.Get(key))
		if table.Len() > 0 {
			require.Equal(t, table.buckets[table.find(key)], table.locate(key))
		}
	}
}

// Checkpoints run between random changes, and each deletes the records before it.
func TestTheRecordsSinceACheckpointRestoreTheTables(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		store, want := New(true), map[series.Key]string{}
		table := store.Table(Streams)
		var records [][]byte
		var checkpoint *Checkpoint
		var mark int
		for range 400 {
			for range random.IntN(20) {
				key := Derive(series.Key{}, random.Uint64N(500))
				switch n := random.IntN(2000); {
				case n == 0:
					table.Clear()
					clear(want)
				case n < 600:
					table.Delete(key)
					delete(want, key)
				default:
					value := bytes.Repeat([]byte{byte(n)}, random.IntN(1<<random.IntN(10)))
					table.Put(key, value)
					want[key] = string(value)
				}
				_, found := want[key]
				require.Equal(t, found, table.Get(key) != nil)
			}
			complete := checkpoint != nil && !checkpoint.Step(2000)
			if records = append(records, bytes.Clone(store.Changes())); complete {
				records, checkpoint = records[mark:], nil
			}
			if checkpoint == nil {
				checkpoint, mark = store.BeginCheckpoint(), len(records)
			}
		}
		restored := New(true)
		for _, record := range records {
			require.NoError(t, restored.Restore(record))
		}
		assert.Less(t, len(records), 100)
		assert.Equal(t, len(want), table.Len())
		assert.True(t, maps.Equal(want, contents(table)), "seed %d", seed)
		assert.True(t, maps.Equal(want, contents(restored.Table(Streams))), "seed %d, restored", seed)
	}
}

func TestACutRecordIsAnError(t *testing.T) {
	store := New(true)
	store.Table(Counters).Put(KeyOf("a"), []byte("value"))
	record := store.Changes()
	for n := 2; n < len(record); n++ {
		assert.ErrorIs(t, New(true).Restore(record[:n]), ErrRecord)
	}
}
