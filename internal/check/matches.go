package check

import (
	"strings"

	"github.com/tsgate/tsgate/internal/descriptor"
)

// matches remembers the descriptor that had all of a Family's labels. The Family's next
// point then needs neither a lookup by name nor a comparison of label keys.
//
// The invariant: no entry is used after a change to any descriptor.
type matches struct {
	byFamily map[*Family]match
	// version is the store's when the entries were made.
	version uint64
}

type match struct {
	project    string
	descriptor *descriptor.Descriptor
}

// get returns the descriptor of s, if s is known to conform to it. Otherwise it returns nil.
func (m *matches) get(store *descriptor.Store, project string, s *Sample) *descriptor.Descriptor {
	found := m.byFamily[s.Family]
	if d := found.descriptor; d != nil && m.version == store.Version() && found.project == project && d.Kind == s.Kind && d.ValueType == s.ValueType {
		return d
	}
	return nil
}

// put notes that d has a kind, and all the labels of s.
func (m *matches) put(store *descriptor.Store, project string, s *Sample, d *descriptor.Descriptor) {
	if m.byFamily == nil || m.version != store.Version() || len(m.byFamily) >= maxFamilies {
		m.byFamily, m.version = map[*Family]match{}, store.Version()
	}
	m.byFamily[s.Family] = match{strings.Clone(project), d}
}
