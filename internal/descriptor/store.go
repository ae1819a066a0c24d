package descriptor

import (
	"slices"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/lru"
)

// The bounds of a Store.
const (
	// MaxDescriptors is the bound across projects. It is several projects' quota.
	MaxDescriptors = 250_000
	// MaxBytes bounds the declared messages, on which the service states no limit.
	MaxBytes = 256 << 20
	// maxLabels bounds a descriptor when label-count is disabled.
	maxLabels = 2000
)

// Options say whether a Store may forget. With the zero value it forgets nothing,
// counts each project's Usage, and takes no new metric once it has MaxDescriptors.
type Options struct {
	// CacheSize, if positive, makes the store a cache of that many descriptors. A new
	// metric evicts the one that changed longest ago, and Usage is not counted.
	CacheSize int
	// TTL, if positive, is how long a cache keeps what it learned from a write.
	TTL time.Duration
}

// Store holds the descriptors of any number of projects, on top of a Set that they all
// share. Times are in microseconds. It is not safe for concurrent use.
type Store struct {
	listed  *Set
	options Options

	// byName holds nil for a listed descriptor that was deleted.
	byName     lru.Map[Name, *Descriptor]
	usage      map[string]Usage
	generation uint32
	version    uint64
	// bytes is the sum of the descriptors' sizes.
	bytes int

	// Between Begin and End, journal has what is needed to undo each change.
	journaling bool
	journal    []change
}

// change is the state that one put replaced.
type change struct {
	name     Name
	old      *Descriptor
	existed  bool
	usage    Usage
	hadUsage bool
}

// NewStore returns a store in which each project has just the listed descriptors.
func NewStore(listed *Set, options Options) *Store {
	return &Store{listed: listed, options: options, usage: map[string]Usage{}}
}

// Get returns a metric's descriptor, or nil.
func (s *Store) Get(name Name) *Descriptor {
	if d, found := s.byName.Get(name); found {
		return d
	}
	return s.listed.Get(name.Type)
}

// Version returns a number that changes whenever a result of Get may have.
func (s *Store) Version() uint64 { return s.version }

// Usage returns what a project has used of its quotas.
func (s *Store) Usage(project string) Usage {
	if u, found := s.usage[project]; found {
		return u
	}
	return s.listed.usage
}

// Expire forgets what was learned more than the TTL ago. The times given to Expire and
// Learn must not go back.
func (s *Store) Expire(now int64) {
	for s.options.TTL > 0 {
		name, d, found := s.byName.Oldest()
		if !found || d != nil && now-d.learnedAt <= s.options.TTL.Microseconds() {
			return
		}
		s.remove(name)
	}
}

// Learn creates or extends a metric's descriptor from a point that was written, as the
// service does. old is what Get returns for the metric. Learn returns what Get returns
// afterwards, which is old if the point showed nothing new.
func (s *Store) Learn(name Name, old *Descriptor, point Shape, now int64) *Descriptor {
	if old == nil {
		point.Labels = union(nil, point.Labels[:min(len(point.Labels), maxLabels)])
		return s.put(name, Descriptor{Shape: point, learnedAt: now}, now)
	}
	added := old.MissingLabels(point.Labels)
	addsLabels := len(added) > 0 && len(old.Labels)+len(added) <= maxLabels
	addsKind := old.Kind == UnsetKind && point.Kind != UnsetKind
	if !addsLabels && !addsKind {
		return old
	}
	next := *old
	next.learnedAt = now
	if addsLabels {
		next.Labels = union(old.Labels, added)
	}
	if addsKind {
		next.Kind = point.Kind
	}
	return s.put(name, next, now)
}

// Delete removes a metric's descriptor, and reports whether it had one.
func (s *Store) Delete(name Name) bool {
	if s.Get(name) == nil {
		return false
	}
	if s.remove(name); s.listed.Get(name.Type) != nil {
		s.byName.Put(name, nil)
	}
	if u := s.Usage(name.Project); !s.isCache() && u.add(name.Type, -1) {
		s.usage[name.Project] = u
	}
	return true
}

// Begin starts a group of calls to Learn that End can undo.
func (s *Store) Begin() { s.journaling = true }

// End keeps or undoes what was learned since Begin.
func (s *Store) End(undo bool) {
	if undo {
		for _, c := range slices.Backward(s.journal) {
			if s.remove(c.name); c.existed {
				s.insert(c.name, c.old)
			}
			if delete(s.usage, c.name.Project); c.hadUsage {
				s.usage[c.name.Project] = c.usage
			}
		}
	}
	s.journaling, s.journal = false, nil
}

func (s *Store) isCache() bool { return s.options.CacheSize > 0 }

func (s *Store) hasRoom(name Name) bool {
	_, found := s.byName.Get(name)
	return found || s.isCache() || s.byName.Len() < MaxDescriptors
}

// put stores d if there is room, and returns what Get then returns. A new metric gets a
// new generation, and counts against its project as created at now.
func (s *Store) put(name Name, d Descriptor, now int64) *Descriptor {
	old := s.Get(name)
	if !s.hasRoom(name) {
		return old
	}
	// The caller's strings may be slices of a much larger buffer.
	name = Name{strings.Clone(name.Project), strings.Clone(name.Type)}
	if s.journaling {
		c := change{name: name}
		c.old, c.existed = s.byName.Get(name)
		c.usage, c.hadUsage = s.usage[name.Project]
		s.journal = append(s.journal, c)
	}
	if old != nil {
		d.Generation = old.Generation
	} else {
		s.generation++
		d.Generation = s.generation
		if u := s.Usage(name.Project); !s.isCache() && u.add(name.Type, +1) {
			u.noteCreation(now)
			s.usage[name.Project] = u
		}
	}
	s.insert(name, &d)
	return &d
}

func (s *Store) insert(name Name, d *Descriptor) {
	s.version++
	old, _ := s.byName.Put(name, d)
	s.bytes += sizeOf(d) - sizeOf(old)
	if s.isCache() && s.byName.Len() > s.options.CacheSize {
		oldest, _, _ := s.byName.Oldest()
		s.remove(oldest)
	}
}

func (s *Store) remove(name Name) {
	s.version++
	old, _ := s.byName.Delete(name)
	s.bytes -= sizeOf(old)
}

func sizeOf(d *Descriptor) int {
	if d == nil {
		return 0
	}
	return d.size
}
