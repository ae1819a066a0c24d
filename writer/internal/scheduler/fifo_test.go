package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFifoAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var q fifo[int]
	var want []int
	for i := range 10_000 {
		if len(want) == 0 || random.IntN(2) == 0 {
			q.push(i)
			want = append(want, i)
		} else {
			require.Equal(t, want[0], q.front())
			require.Equal(t, want[0], q.pop())
			want = want[1:]
		}
		require.True(t, q.len() == len(want) && slices.Equal(want, q.all()))
	}
}

func TestFifoKeepsOnlyTheMemoryThatItNeeds(t *testing.T) {
	var q fifo[int]
	q.push(0)
	for i := range 100_000 {
		q.push(i)
		q.pop()
	}
	assert.Less(t, cap(q.items), 10, "it never emptied")
	for i := range 2 * maxKeptQueue {
		q.push(i)
	}
	for q.len() > 0 {
		q.pop()
	}
	assert.Zero(t, cap(q.items))
}
