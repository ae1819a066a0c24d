// Package phrase finds any of many phrases in one pass over a text, ignoring case.
package phrase

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// MinLength is the length of the shortest phrase that a Set can hold.
const MinLength = 4

const hashBits = 14

// Set holds ASCII phrases, each with a value. It is safe for concurrent use.
type Set[V any] struct {
	// first maps the hash of four bytes to the number, from 1, of the longest
	// entry that starts with them. Most places in a text map to none.
	first   [1 << hashBits]uint16
	entries []entry[V]
}

type entry[V any] struct {
	text  string
	value V
	next  uint16 // the number of the next shorter entry with the same hash, or 0
}

// NewSet returns the set of the map's keys. It panics if one is too short.
func NewSet[V any](phrases map[string]V) *Set[V] {
	s := new(Set[V])
	for text, value := range phrases {
		s.entries = append(s.entries, entry[V]{text: text, value: value})
	}
	slices.SortFunc(s.entries, func(a, b entry[V]) int { return cmp.Or(len(a.text)-len(b.text), strings.Compare(a.text, b.text)) })
	for i := range s.entries {
		first := &s.first[hash(s.entries[i].text[:MinLength])]
		s.entries[i].next, *first = *first, uint16(i+1)
	}
	return s
}

// hash gives upper and lower case the same value, by setting the bit in which they differ.
func hash(s string) uint32 {
	word := uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
	return (word | 0x20202020) * 0x9e3779b1 >> (32 - hashBits)
}

// Match is a phrase in a text.
type Match[V any] struct {
	Start, End int
	Value      V
}

// All yields every match, from left to right. Of those that start at one place,
// the longest comes first.
func (s *Set[V]) All(text string) iter.Seq[Match[V]] {
	return func(yield func(Match[V]) bool) {
		for at := 0; ; at++ {
			var number uint16
			if at, number = candidate(&s.first, text, at); number == 0 {
				return
			}
			for number != 0 {
				e := &s.entries[number-1]
				// The last byte rules out most phrases that only start alike.
				end := at + len(e.text)
				if end <= len(text) && text[end-1]|0x20 == e.text[len(e.text)-1]|0x20 && strings.EqualFold(text[at:end], e.text) &&
					!yield(Match[V]{at, end, e.value}) {
					return
				}
				number = e.next
			}
		}
	}
}

// candidate returns the next offset at which a phrase may start, and its entry's number.
func candidate(first *[1 << hashBits]uint16, text string, from int) (at int, number uint16) {
	for at = from; at+MinLength <= len(text); at++ {
		if number = first[hash(text[at:at+MinLength])]; number != 0 {
			return at, number
		}
	}
	return 0, 0
}

// First returns the first match that All yields.
func (s *Set[V]) First(text string) (Match[V], bool) {
	for m := range s.All(text) {
		return m, true
	}
	return Match[V]{}, false
}
