package series

import "slices"

// Labels is a label map, sorted by key.
type Labels struct {
	Keys, Values []string
	// Changed is set if the keys differ from those of the map loaded before.
	Changed bool

	// prefixes has an element for each of Keys.
	prefixes []labelPrefix
}

// labelPrefix is a label's encoding up to its value. The two lengths that depend on the
// value are placeholders. It has a fixed size, so copying it takes no call.
type labelPrefix [32]byte

const (
	// labelFraming is the three tags and three lengths of a short label.
	labelFraming = 6
	// maxPrefixedKey is the longest key that fits in a labelPrefix.
	maxPrefixedKey = len(labelPrefix{}) - labelFraming
)

func prefixOf(key string) (prefix labelPrefix) {
	if len(key) <= maxPrefixedKey {
		appendLabel(prefix[:0], key, "")
	}
	return prefix
}

// load tries the last map's keys first. Neighbouring series nearly always share
// theirs, and looking them up costs half of iterating and sorting.
func (l *Labels) load(m map[string]string) {
	l.Changed = len(m) != len(l.Keys) || !l.lookUp(m)
	if !l.Changed {
		return
	}
	l.Keys = l.Keys[:0]
	for key := range m {
		l.Keys = append(l.Keys, key)
	}
	slices.Sort(l.Keys)
	l.Values = slices.Grow(l.Values[:0], len(m))[:len(m)]
	l.lookUp(m)
	l.prefixes = slices.Grow(l.prefixes[:0], len(m))
	for _, key := range l.Keys {
		l.prefixes = append(l.prefixes, prefixOf(key))
	}
}

func (l *Labels) lookUp(m map[string]string) (found bool) {
	for i, key := range l.Keys {
		if l.Values[i], found = m[key]; !found {
			return false
		}
	}
	return true
}

// appendTo appends the labels [from, to), with the bytes that appendLabel
// gives. It also returns a length that no key and value together exceed.
func (l *Labels) appendTo(b []byte, from, to int) (_ []byte, longest int) {
	const maxSize = shortLabel + labelFraming
	longest = shortLabel
	for i := from; i < to; i++ {
		key, value := l.Keys[i], l.Values[i]
		size := len(key) + len(value)
		if size > shortLabel || len(key) > maxPrefixedKey {
			b, longest = appendLabel(b, key, value), max(longest, size)
			continue
		}
		b = slices.Grow(b, maxSize)
		label := (*[maxSize]byte)(b[len(b) : len(b)+maxSize])
		*(*labelPrefix)(label[:]) = l.prefixes[i]
		label[1], label[len(key)+labelFraming-1] = byte(size+labelFraming-2), byte(len(value))
		copy(label[len(key)+labelFraming:], value)
		b = b[:len(b)+size+labelFraming]
	}
	return b, longest
}
