package payload

import "fmt"

func isSpace(c int) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// next moves the cursor over white space, and returns the byte there. It
// reports comments, and passes them too.
func (r *jsonReader) next() int {
	c := r.in.at(0)
	if isSpace(c) {
		r.gap = r.in.here()
	}
	for ; ; c = r.in.at(0) {
		switch {
		case isSpace(c):
			r.in.advance(1)
		case c == '#' || c == '/' && r.in.at(1) == '/':
			r.comment("\n")
		case c == '/' && r.in.at(1) == '*':
			r.comment("*/")
		default:
			return c
		}
	}
}

func (r *jsonReader) comment(end string) {
	r.gap = r.in.here()
	r.out.fault(r.gap, "", "malformed JSON: JSON allows no comments")
	for ; r.in.at(0) != endOfInput; r.in.advance(1) {
		if r.in.has(0, end) {
			r.in.advance(len(end))
			return
		}
	}
}

// entries calls entry at the start of each entry of the array at the cursor.
// entry may return true from a landmark, if that is the array's next entry.
func (r *jsonReader) entries(entry func(first int) bool) bool {
	r.in.advance(1)
	if r.next() == ']' {
		r.in.advance(1)
		return true
	}
	for {
		r.landed = none
		c := r.next()
		if c == endOfInput {
			return r.expected("a value")
		}
		if !entry(c) || r.out.stopped {
			return false
		}
		if r.landed != none {
			continue
		}
		if more, ok := r.separator(']'); !more && (ok || r.landed != nextSeries || !r.out.inRequest()) {
			return ok
		}
	}
}

// separator reads what follows an entry or member: a comma, or the closing bracket.
func (r *jsonReader) separator(closing int) (more, ok bool) {
	switch c := r.next(); {
	case c == closing:
		r.in.advance(1)
		return false, true
	case c == ',':
		comma := r.in.here()
		r.in.advance(1)
		if r.next() != closing {
			return true, true
		}
		r.out.fault(comma, "", "malformed JSON: JSON allows no trailing comma")
		r.in.advance(1)
		return false, true
	case c == '"' && closing == '}', c == '{' && closing == ']' && !r.atNextRecord():
		r.out.fault(r.in.here(), "", "malformed JSON: a comma is missing before this value")
		return true, true
	}
	return false, r.expected(fmt.Sprintf("',' or '%c'", closing))
}

// members calls member at the value of each member of the object at the cursor
// that is a field of s, is not null and is not a repeat.
func (r *jsonReader) members(s *shape, member func(name string, key place) bool) bool {
	r.in.advance(1)
	if r.next() == '}' {
		r.in.advance(1)
		return true
	}
	var seen uint
	for {
		r.landed = none
		more, ok := false, r.member(s, &seen, member)
		if ok {
			more, ok = r.separator('}')
		}
		if !more && (ok || r.landed != seriesKey) {
			return ok
		}
	}
}

// key reads a member's name and its colon.
func (r *jsonReader) key() (key string, at place, ok bool) {
	if r.next() != '"' {
		return "", at, r.expected("a field name in double quotes")
	}
	r.dec.start(r.in, 0)
	key, at = r.dec.string(), r.in.here()
	if f := r.dec.flaw; f != nil {
		return "", at, r.lose(at.plus(f.offset), f.message)
	}
	r.in.advance(r.dec.offset())
	if r.next() != ':' {
		return "", at, r.expected("':'")
	}
	r.in.advance(1)
	if r.next() == endOfInput || r.atNextRecord() {
		return "", at, r.expected("a value")
	}
	return key, at, true
}

func (r *jsonReader) member(s *shape, seen *uint, read func(string, place) bool) bool {
	key, at, ok := r.key()
	if !ok {
		return false
	}
	i := s.find(key)
	switch {
	case i < 0:
		r.out.fault(at, "", s.unknown(key))
		// The series under a misspelt key are still read, so that they are checked and counted.
		if s == requestShape && r.in.at(0) == '[' && nearMiss(key, []string{"timeSeries"}) != "" {
			return read("time_series", at)
		}
		return r.skipValue()
	case *seen&(1<<i) != 0:
		r.out.fault(at, s.names[i], "field "+quote(key)+" is given twice")
		if s.names[i] == "name" {
			return r.skipValue()
		}
	}
	*seen |= 1 << i
	if r.in.has(0, "null") {
		return r.skipValue()
	}
	return read(s.names[i], at)
}

func (r *jsonReader) startField(name string) {
	r.dec.start(r.in, 0)
	r.dec.path = append(r.dec.path, step{name: name})
}

func (r *jsonReader) skipValue() bool {
	r.dec.start(r.in, 0)
	r.dec.skip()
	return r.finishValue("")
}

// finishValue moves past the value that the decoder has read, and reports its flaw.
func (r *jsonReader) finishValue(field string) bool {
	if r.dec.flaw == nil {
		r.in.advance(r.dec.offset())
		return true
	}
	at := r.in.here()
	f, _, ok := r.passFlawed()
	r.out.fault(at.plus(f.offset), field, f.message)
	return ok
}
