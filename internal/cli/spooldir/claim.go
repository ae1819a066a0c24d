package spooldir

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	// lockName is locked by the relay that takes points into the folder. The spool has a
	// lock of its own, which a process that only delivers the backlog holds too.
	lockName = "relay.lock"
	// ownerName holds the identity of the relay that claimed the folder last.
	ownerName = "relay.owner"
	// maxSiblings is far more relays than one machine has the memory for.
	maxSiblings = 10_000
)

// A Claim keeps other relays out of a folder.
type Claim struct {
	Dir string
	// Sibling is set if Dir is not the root of its family.
	Sibling bool

	owner string
	lock  *flock.Flock
}

// Claims yields a claim on each folder of a family that no other relay has, best first.
// The caller must release each.
//
// A folder holds its relay's totals, so a relay comes back to the one that it had. It is
// known by its identity, which is any words that tell it from the others.
func Claims(root string, identity []string) iter.Seq2[*Claim, error] {
	owner := fmt.Sprintf("%x\n", sha256.Sum256([]byte(strings.Join(identity, "\x00"))))
	return func(yield func(*Claim, error) bool) {
		for dir := range candidates(root, owner) {
			if err := os.MkdirAll(dir, 0o700); err != nil {
				yield(nil, err)
				return
			}
			c := &Claim{Dir: dir, Sibling: dir != root, owner: owner, lock: flock.New(filepath.Join(dir, lockName))}
			// If the lock cannot be made, as on a full disk, the spool's own still excludes others.
			if locked, err := c.lock.TryLock(); (locked || err != nil) && !yield(c, nil) {
				return
			}
		}
	}
}

// candidates yields the folders that the owner had last, then the others, then new ones.
func candidates(root, owner string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var own, others []string
		for _, dir := range Family(root) {
			if last, _ := os.ReadFile(filepath.Join(dir, ownerName)); string(last) == owner {
				own = append(own, dir)
			} else {
				others = append(others, dir)
			}
		}
		existing := slices.Concat(own, others)
		for _, dir := range existing {
			if !yield(dir) {
				return
			}
		}
		for number := 2; number <= maxSiblings; number++ {
			if dir := sibling(root, number); !slices.Contains(existing, dir) && !yield(dir) {
				return
			}
		}
	}
}

// Announce records the folder's owner. It also asks a process that is delivering the
// folder's backlog to let go: see [Watch].
func (c *Claim) Announce() {
	_ = os.WriteFile(filepath.Join(c.Dir, ownerName), []byte(c.owner), 0o600) // a full disk must not stop the relay
}

// Release lets another relay claim the folder.
func (c *Claim) Release() { _ = c.lock.Unlock() }

// Watch returns a function that reports whether a relay has announced a claim on dir since
// Watch was called. It takes no lock, so it never makes a folder seem taken.
func Watch(dir string) (claimed func() bool) {
	announced := func() time.Time {
		if info, err := os.Stat(filepath.Join(dir, ownerName)); err == nil {
			return info.ModTime()
		}
		return time.Time{}
	}
	before := announced()
	return func() bool { return !announced().Equal(before) }
}
