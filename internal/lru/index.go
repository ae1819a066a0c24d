package lru

// index is a hash table from a key's hash to the number of its node. It uses linear
// probing, and is at most three quarters full.
//
// A slot holds no key. So the table is a third the size of a built-in map of series
// keys, a miss reads one cache line, and growing it reads no node.
type index struct {
	slots []slot // the length is a power of two
	count int
}

// slot is empty if node is 0.
type slot struct {
	hash uint32
	node int32
}

const minSlots = 8

func (x *index) wrap(i uint32) uint32 { return i & uint32(len(x.slots)-1) }

// add needs the node not to be in the index.
func (x *index) add(s slot) {
	if x.count++; 4*x.count > 3*len(x.slots) {
		old := x.slots
		x.slots = make([]slot, max(minSlots, 2*len(old)))
		for _, moved := range old {
			if moved.node != 0 {
				x.place(moved)
			}
		}
	}
	x.place(s)
}

func (x *index) place(s slot) {
	i := x.wrap(s.hash)
	for x.slots[i].node != 0 {
		i = x.wrap(i + 1)
	}
	x.slots[i] = s
}

// remove needs the slot to be in the index.
func (x *index) remove(s slot) {
	gap := x.wrap(s.hash)
	for x.slots[gap] != s {
		gap = x.wrap(gap + 1)
	}
	// A search stops at an empty slot, so each later slot whose search passes the gap fills it.
	for i := x.wrap(gap + 1); x.slots[i].node != 0; i = x.wrap(i + 1) {
		if x.wrap(i-x.slots[i].hash) >= x.wrap(i-gap) {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = slot{}
	x.count--
}
