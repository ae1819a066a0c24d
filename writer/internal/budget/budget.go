// Package budget bounds what a writer holds, in memory or on disk, and keeps projects that
// are stuck from starving one that is not.
//
//  1. Projects share the limit, first come, first served.
//  2. Past the limit is a reserve, a quarter of its size. A project that is being delivered
//     may hold half of what is free there, and at least one request's worth.
//  3. Any project may always hold one point, or one request's worth if its caller cannot wait.
//
// A project is being delivered from the time that a point of it is written until it is paused.
package budget

import (
	"context"
	"errors"
	"sync"

	"github.com/tsgate/tsgate/internal/lru"
)

const (
	// maxProjects bounds the projects that rule 3 lets in, and those remembered as delivered.
	maxProjects = 10_000
	// fewProjects is how many Await lets in however much they bring.
	fewProjects = 64
)

var (
	// ErrFull means that there is no room, and the caller would not wait.
	ErrFull = errors.New("writer: buffer full")
	// ErrStopped means that the wait's Stop channel was closed.
	ErrStopped = errors.New("writer: closed")
)

// Wait says how long to wait for room.
type Wait struct {
	Context context.Context
	// Stop may be nil.
	Stop <-chan struct{}
	// Never makes Take return ErrFull instead of waiting.
	Never bool
}

// Claim asks for room for some items of a project.
type Claim struct {
	Project string
	Items   int
	// Size returns the bytes of item i.
	Size func(i int) int
	// All is set if room for only the first few items is of no use. A claim that is
	// larger than the limit is then taken when nothing else is held.
	All bool
}

// Budget is safe for concurrent use.
type Budget struct {
	limit, reserve Load
	// request is one request's worth.
	request Load

	mu        sync.Mutex
	total     Load
	accounts  map[string]*account
	delivered lru.Map[string, struct{}]
	// freed is closed when room is given back. It is nil while nobody waits.
	freed chan struct{}
}

// account is what a project holds.
type account struct {
	held Load
	// refused is set if it has found no room since it last gave some back.
	refused bool
}

// New returns an empty Budget. request is what one full request takes of it.
func New(limit, request Load) *Budget {
	reserve := limit.over(4)
	return &Budget{limit: limit, reserve: reserve, request: request.min(reserve), accounts: map[string]*account{}}
}

// Limit returns the limit, without the reserve.
func (b *Budget) Limit() Load { return b.limit }

// Take charges the project for the first items of the claim, as many as fit, and returns
// how many. It waits until at least one fits.
func (b *Budget) Take(wait Wait, claim Claim) (taken int, err error) {
	err = b.await(wait, claim.Project, func() bool {
		room := b.room(claim.Project, wait.Never || claim.All && !b.overdrawn())
		if claim.All && b.total.Items == 0 {
			room.least = claim.Items
		}
		for taken = 0; taken < claim.Items && room.Take(claim.Size(taken)); {
			taken++
		}
		if taken == 0 || claim.All && taken < claim.Items {
			taken = 0
			return false
		}
		b.charge(claim.Project, room.Taken)
		return true
	})
	return taken, err
}

// Await waits until the project has room for an item of that size, and takes none. It is for
// a caller who will then bring an amount that it cannot divide.
//
// Each new project may so pass the limit by any amount. Past twice the limit, only the first
// fewProjects may, and those that are being delivered.
func (b *Budget) Await(wait Wait, project string, size int) error {
	return b.await(wait, project, func() bool {
		if !b.isDelivered(project) && len(b.accounts) >= fewProjects && !b.total.over(2).within(b.limit) {
			return false
		}
		room := b.room(project, true)
		return room.Fits(size)
	})
}

// await calls try under the lock until it succeeds, again each time that room is given back.
func (b *Budget) await(wait Wait, project string, try func() bool) error {
	for {
		b.mu.Lock()
		if try() {
			b.mu.Unlock()
			return nil
		}
		if own := b.accounts[project]; own != nil {
			own.refused = true
		}
		if b.freed == nil {
			b.freed = make(chan struct{})
		}
		freed := b.freed
		b.mu.Unlock()
		if wait.Never {
			return ErrFull
		}
		select {
		case <-freed:
		case <-wait.Stop:
			return ErrStopped
		case <-wait.Context.Done():
			return wait.Context.Err()
		}
	}
}

// Room returns what a project that can wait may take now. The caller must charge what it takes.
func (b *Budget) Room(project string) Room {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.room(project, false)
}

// room applies the package's three rules. It needs b.mu.
func (b *Budget) room(project string, cannotWait bool) Room {
	room, own := Room{free: b.limit.minus(b.total)}, b.heldBy(project)
	room.held = own
	if own.Items == 0 && len(b.accounts) >= maxProjects {
		return room
	}
	room.least = 1 - own.Items
	if b.isDelivered(project) {
		// The halves are taken first, since a limit may be as large as an int.
		half := b.limit.over(2).Plus(b.reserve.minus(b.total).minus(own).over(2))
		// Thousands of projects may be draining at once, so their least parts must fit in the reserve too.
		least := b.request.min(b.reserve.over(b.delivered.Len()))
		room.free = room.free.max(half).max(least.minus(own))
	}
	if cannotWait {
		room.free = room.free.max(b.request.minus(own))
	}
	return room
}

// These need b.mu.

func (b *Budget) isDelivered(project string) bool {
	_, found := b.delivered.Get(project)
	return found
}

func (b *Budget) overdrawn() bool { return !b.total.minus(b.reserve).within(b.limit) }

func (b *Budget) heldBy(project string) Load {
	if own := b.accounts[project]; own != nil {
		return own.held
	}
	return Load{}
}

func (b *Budget) charge(project string, load Load) {
	own := b.accounts[project]
	if own == nil {
		own = &account{}
		b.accounts[project] = own
	}
	if b.total, own.held = b.total.Plus(load), own.held.Plus(load); own.held == (Load{}) {
		delete(b.accounts, project)
	}
}

// Charge takes room whether or not there is any.
func (b *Budget) Charge(project string, load Load) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.charge(project, load)
}

// Release gives room back. Written says that a point of the project was written.
func (b *Budget) Release(project string, load Load, written bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if written {
		b.delivered.Put(project, struct{}{})
		b.delivered.Trim(maxProjects)
	}
	b.charge(project, Load{}.minus(load))
	if own := b.accounts[project]; own != nil {
		own.refused = false
	}
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// Excess returns how much to give up, if rule 3 has taken the total past the reserve. That is
// enough to free half of the reserve, so that it is not needed again at once.
func (b *Budget) Excess() (excess Load, overdrawn bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total.minus(b.reserve.over(2)).minus(b.limit), b.overdrawn()
}

// Paused notes that the project is not being delivered.
func (b *Budget) Paused(project string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.delivered.Delete(project)
}

// Delivered reports whether the project is being delivered.
func (b *Budget) Delivered(project string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.isDelivered(project)
}

// Short reports whether the project holds half of the limit, or has found no room since it
// last gave some back.
func (b *Budget) Short(project string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.accounts[project]
	return own != nil && (own.refused || !own.held.within(b.limit.over(2)))
}

// Held returns what all projects hold.
func (b *Budget) Held() Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// HeldBy returns what one project holds.
func (b *Budget) HeldBy(project string) Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.heldBy(project)
}
