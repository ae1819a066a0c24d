// Package budget bounds the points that a writer holds, in memory or on disk, and keeps
// projects that are stuck from starving one that is not.
//
// The only project of a writer may use the whole limit. Once there is a second, the
// projects share three quarters of it, first come first served. The last quarter is a
// reserve, of which each project may hold only a part:
//
//   - A project whose points are being written may hold half of what is free, and at
//     least one request's worth.
//   - One whose earlier points were written, and that has only now brought more, may hold
//     a quarter of what is free. Most projects write in bursts, and some cannot wait.
//   - Any other may hold a part that shrinks with the number of projects, and at least
//     one point. One point is enough to find out whether the project can be written to.
//
// So the total passes the limit only where a project would otherwise have nothing: by
// the reserve if the first project has taken everything, and by those least amounts.
package budget

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/lru"
)

const (
	// requestPoints is one request's worth.
	requestPoints = 200
	// writingFor is how long a written point shows that its project is not stuck.
	writingFor = time.Second
	// maxWriting bounds the projects for which that is remembered.
	maxWriting = 1024
)

var (
	// ErrFull means that there is no room, and the caller would not wait.
	ErrFull = errors.New("writer: buffer full")
	// ErrStopped means that the wait's Stop channel was closed.
	ErrStopped = errors.New("writer: closed")
)

// Load is an amount of points.
type Load struct{ Points, Bytes int }

// Plus returns the sum of two loads.
func (l Load) Plus(o Load) Load { return Load{l.Points + o.Points, l.Bytes + o.Bytes} }

func (l Load) minus(o Load) Load  { return Load{l.Points - o.Points, l.Bytes - o.Bytes} }
func (l Load) over(n int) Load    { return Load{l.Points / n, l.Bytes / n} }
func (l Load) within(o Load) bool { return l.Points <= o.Points && l.Bytes <= o.Bytes }

// Wait says how long to wait for room.
type Wait struct {
	Context context.Context
	// Stop may be nil.
	Stop <-chan struct{}
	// Never makes Take return ErrFull instead of waiting.
	Never bool
}

// Claim asks for room for some points of a project.
type Claim struct {
	Project string
	Points  int
	// Size returns the bytes of point i.
	Size func(i int) int
	// All is set if room for only the first few points is of no use. A claim that is
	// larger than the limit is then taken when nothing else is held, unless Strict is set.
	All, Strict bool
}

// Budget is safe for concurrent use.
type Budget struct {
	limit Load

	mu       sync.Mutex
	total    account
	accounts map[string]account
	// first is the first project seen, and shared is set once there has been another.
	first  string
	shared bool
	// writing holds the projects that have had a point written, and lost none long after it.
	writing lru.Map[string, progress]
	// refused holds the projects that found no room since they last gave some back.
	refused map[string]struct{}
	// freed is closed when room is given back. It is nil while nobody waits.
	freed chan struct{}
}

// account is what is held, and the part of that which is from the reserve.
type account struct{ held, reserved Load }

// progress is when a project last had a point written, and when it last began to hold points.
type progress struct{ writtenAt, resumedAt time.Time }

// New returns an empty Budget.
func New(limit Load) *Budget {
	return &Budget{limit: limit, accounts: map[string]account{}, refused: map[string]struct{}{}}
}

// Take charges the project for the first points of the claim, as many as fit, and returns
// how many. It waits until at least one fits.
func (b *Budget) Take(wait Wait, claim Claim) (int, error) {
	for {
		taken, freed := b.tryTake(claim)
		if taken > 0 {
			return taken, nil
		}
		if wait.Never {
			return 0, ErrFull
		}
		select {
		case <-freed:
		case <-wait.Stop:
			return 0, ErrStopped
		case <-wait.Context.Done():
			return 0, wait.Context.Err()
		}
	}
}

func (b *Budget) tryTake(claim Claim) (taken int, freed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.see(claim.Project)
	own := b.accounts[claim.Project]
	common := b.limit
	if b.shared {
		common = common.minus(common.over(4))
	}
	common = common.minus(b.total.held.minus(b.total.reserved))
	share, least := b.shareOfReserve(claim.Project, own)

	var took account
	for ; taken < claim.Points; taken++ {
		point := Load{1, claim.Size(taken)}
		held := took.held.Plus(point)
		// What can never fit is taken when nothing else is held.
		oversize := b.total.held.Points == 0 && (taken == 0 || claim.All && !claim.Strict)
		if !held.minus(took.reserved).within(common) && !oversize {
			if after := own.held.Plus(held); !after.within(share) && after.Points > least {
				break
			}
			took.reserved = took.reserved.Plus(point)
		}
		took.held = held
	}
	if taken == claim.Points || taken > 0 && !claim.All {
		if last, found := b.writing.Get(claim.Project); found && own.held.Points == 0 {
			b.writing.Put(claim.Project, progress{last.writtenAt, time.Now()})
		}
		b.charge(claim.Project, took)
		return taken, nil
	}
	if own.held.Points > 0 {
		b.refused[claim.Project] = struct{}{}
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return 0, b.freed
}

// see needs b.mu.
func (b *Budget) see(project string) {
	if b.first == "" {
		b.first = project
	}
	b.shared = b.shared || project != b.first
}

// shareOfReserve returns the most that a project may hold and still draw on the reserve,
// and the number of points that it may hold even if the reserve is empty. It needs b.mu.
func (b *Budget) shareOfReserve(project string, own account) (share Load, least int) {
	if !b.shared {
		return Load{}, 0
	}
	free := b.limit.over(4).minus(b.total.reserved).Plus(own.reserved)
	last, found := b.writing.Get(project)
	if found && time.Since(last.writtenAt) < writingFor {
		return free.over(2), max(1, min(requestPoints, b.limit.Points/4))
	}
	others := len(b.accounts)
	if own.held.Points > 0 {
		others--
	}
	parts := 2 * max(1, others)
	if found && (own.held.Points == 0 || time.Since(last.resumedAt) < writingFor) {
		parts = min(parts, 4)
	}
	return free.over(parts), 1
}

// Charge takes room whether or not there is any.
func (b *Budget) Charge(project string, load Load) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.see(project)
	b.charge(project, account{held: load})
}

// Release gives room back, to the reserve first. Written says that a point of it was written.
func (b *Budget) Release(project string, load Load, written bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	reserved := b.accounts[project].reserved
	b.charge(project, account{Load{}.minus(load), Load{-min(reserved.Points, load.Points), -min(reserved.Bytes, load.Bytes)}})
	if written {
		b.writing.Put(project, progress{writtenAt: time.Now()})
		b.writing.Trim(maxWriting)
	} else if last, found := b.writing.Get(project); found && min(time.Since(last.writtenAt), time.Since(last.resumedAt)) >= writingFor {
		b.writing.Delete(project)
	}
	delete(b.refused, project)
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// charge needs b.mu.
func (b *Budget) charge(project string, change account) {
	add := func(a account) account { return account{a.held.Plus(change.held), a.reserved.Plus(change.reserved)} }
	b.total = add(b.total)
	if own := add(b.accounts[project]); own == (account{}) {
		delete(b.accounts, project)
	} else {
		b.accounts[project] = own
	}
}

// Short reports whether the project holds over half of the limit, or has found no room
// since it last gave some back.
func (b *Budget) Short(project string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, refused := b.refused[project]
	return refused || !b.accounts[project].held.within(b.limit.over(2))
}

// Held returns what all projects hold.
func (b *Budget) Held() Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total.held
}

// HeldBy returns what one project holds.
func (b *Budget) HeldBy(project string) Load {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accounts[project].held
}
