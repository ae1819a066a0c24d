package json

import (
	"fmt"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/spelling"
)

// next moves the cursor over white space, and returns the byte there. It
// reports comments, and passes them too.
func (r *reader) next() int {
	c := r.in.At(0)
	if input.IsSpace(c) {
		r.lastSpace = r.in.Here()
	}
	for ; ; c = r.in.At(0) {
		switch {
		case input.IsSpace(c):
			r.in.Advance(1)
		case c == '#' || c == '/' && r.in.At(1) == '/':
			r.comment("\n")
		case c == '/' && r.in.At(1) == '*':
			r.comment("*/")
		default:
			return c
		}
	}
}

func (r *reader) comment(end string) {
	r.lastSpace = r.in.Here()
	r.out.Fault(r.lastSpace, "", "malformed JSON: JSON allows no comments")
	for ; r.in.At(0) != input.EOF; r.in.Advance(1) {
		if r.in.Has(0, end) {
			r.in.Advance(len(end))
			return
		}
	}
}

// entries calls entry at the start of each entry of the array at the cursor.
// After a syntax error, entry may skip ahead. It returns true if it stopped at this array's next entry.
func (r *reader) entries(entry func(first int) bool) bool {
	r.in.Advance(1)
	if r.next() == ']' {
		r.in.Advance(1)
		return true
	}
	for {
		r.resumedAt = none
		c := r.next()
		if c == input.EOF {
			return r.expected("a value")
		}
		if !entry(c) || r.out.Stopped() {
			return false
		}
		if r.resumedAt != none {
			continue
		}
		if more, ok := r.separator(']'); !more && (ok || r.resumedAt != nextSeries || !r.out.InRequest()) {
			return ok
		}
	}
}

// separator reads what follows an entry or member: a comma, or the closing bracket.
func (r *reader) separator(closing int) (more, ok bool) {
	switch c := r.next(); {
	case c == closing:
		r.in.Advance(1)
		return false, true
	case c == ',':
		comma := r.in.Here()
		r.in.Advance(1)
		if r.next() != closing {
			return true, true
		}
		r.out.Fault(comma, "", "malformed JSON: JSON allows no trailing comma")
		r.in.Advance(1)
		return false, true
	case c == '"' && closing == '}', c == '{' && closing == ']' && !r.atNextRecord():
		r.out.Fault(r.in.Here(), "", "malformed JSON: a comma is missing before this value")
		return true, true
	}
	return false, r.expected(fmt.Sprintf("',' or '%c'", closing))
}

// members calls member at the value of each member of the object at the cursor
// that is a field of s, is not null and is not a repeat.
func (r *reader) members(s *shape, member func(name string, key input.Place) bool) bool {
	r.in.Advance(1)
	if r.next() == '}' {
		r.in.Advance(1)
		return true
	}
	var seen uint
	for {
		r.resumedAt = none
		more, ok := false, r.member(s, &seen, member)
		if ok {
			more, ok = r.separator('}')
		}
		if !more && (ok || r.resumedAt != seriesKey) {
			return ok
		}
	}
}

// key reads a member's name and its colon.
func (r *reader) key() (key string, at input.Place, ok bool) {
	if r.next() != '"' {
		return "", at, r.expected("a field name in double quotes")
	}
	r.dec.start(r.in, 0)
	key, at = r.dec.string(), r.in.Here()
	if f := r.dec.err; f != nil {
		return "", at, r.failAndResync(at.Plus(f.Offset), f.Message)
	}
	r.in.Advance(r.dec.offset())
	if r.next() != ':' {
		return "", at, r.expected("':'")
	}
	r.in.Advance(1)
	if r.next() == input.EOF || r.atNextRecord() {
		return "", at, r.expected("a value")
	}
	return key, at, true
}

func (r *reader) member(s *shape, seen *uint, read func(string, input.Place) bool) bool {
	key, at, ok := r.key()
	if !ok {
		return false
	}
	i := s.find(key)
	switch {
	case i < 0 && s == exportShape:
		if signal := otlp.OtherSignal(key); signal != "" {
			r.out.Fault(at, "", "the export also holds OTLP "+signal+", which tsgate does not read")
		}
		return r.skipValue()
	case i < 0:
		r.out.Fault(at, "", s.unknown(key))
		// The series under a misspelt key are still read, so that they are checked and counted.
		if s == requestShape && r.in.At(0) == '[' && spelling.NearMiss(key, []string{"timeSeries"}) != "" {
			return read("time_series", at)
		}
		return r.skipValue()
	case *seen&(1<<i) != 0:
		r.out.Fault(at, s.names[i], "field "+input.Quote(key)+" is given twice")
		if s.names[i] == "name" || s == exportShape {
			return r.skipValue()
		}
	}
	*seen |= 1 << i
	if r.in.Has(0, "null") {
		return r.skipValue()
	}
	return read(s.names[i], at)
}

func (r *reader) startField(name string) {
	r.dec.start(r.in, 0)
	r.dec.path = append(r.dec.path, input.Step{Name: name})
}

func (r *reader) skipValue() bool {
	r.dec.start(r.in, 0)
	r.dec.skip()
	return r.finishValue("")
}

// finishValue moves past the value that the decoder has read, and reports its error.
func (r *reader) finishValue(field string) bool {
	if r.dec.err == nil {
		r.in.Advance(r.dec.offset())
		return true
	}
	at := r.in.Here()
	f, _, ok := r.skipInvalid()
	r.out.Fault(at.Plus(f.Offset), field, f.Message)
	return ok
}
