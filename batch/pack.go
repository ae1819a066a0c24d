package batch

import (
	"cmp"
	"container/heap"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
)

// chain is one series' points, oldest first, each as a TimeSeries.
type chain []*monitoringpb.TimeSeries

// pack fills each request with the series that have the most points left. That
// needs max(longest chain, points/size) requests, and no packing needs fewer.
func pack(name string, chains []chain, size int) (rounds [][]*monitoringpb.CreateTimeSeriesRequest) {
	longest := &longestFirst{chains: chains, order: make([]int, len(chains))}
	for i := range chains {
		longest.order[i] = i
	}
	heap.Init(longest)

	// sentIn holds the number of the round, from 1, that last took from each chain.
	sentIn := make([]int, len(chains))
	var taken []int
	for longest.Len() > 0 {
		taken = taken[:0]
		for len(taken) < size && longest.Len() > 0 {
			taken = append(taken, heap.Pop(longest).(int))
		}
		slices.Sort(taken)
		if slices.ContainsFunc(taken, func(i int) bool { return sentIn[i] == len(rounds) }) {
			rounds = append(rounds, nil)
		}
		req := &monitoringpb.CreateTimeSeriesRequest{Name: name, TimeSeries: make([]*monitoringpb.TimeSeries, len(taken))}
		for place, i := range taken {
			req.TimeSeries[place], chains[i], sentIn[i] = chains[i][0], chains[i][1:], len(rounds)
			if len(chains[i]) > 0 {
				heap.Push(longest, i)
			}
		}
		rounds[len(rounds)-1] = append(rounds[len(rounds)-1], req)
	}
	return rounds
}

// longestFirst is a heap of indexes into chains.
type longestFirst struct {
	chains []chain
	order  []int
}

func (h *longestFirst) Len() int      { return len(h.order) }
func (h *longestFirst) Swap(i, j int) { h.order[i], h.order[j] = h.order[j], h.order[i] }
func (h *longestFirst) Push(i any)    { h.order = append(h.order, i.(int)) }

func (h *longestFirst) Less(i, j int) bool {
	a, b := h.order[i], h.order[j]
	return cmp.Or(len(h.chains[b])-len(h.chains[a]), a-b) < 0
}

func (h *longestFirst) Pop() any {
	last := h.order[len(h.order)-1]
	h.order = h.order[:len(h.order)-1]
	return last
}
