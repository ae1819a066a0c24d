package json

import (
	"bytes"
	"unicode/utf8"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// After malformed JSON, quotes and brackets can no longer be trusted. The reader
// resynchronises at a sync point: an object whose first key is that of a series or a
// request. Inside a series only a map of labels can look like that, and it follows a
// colon. Inside a string, the key's quote would be escaped.
type syncPoint int

const (
	none      syncPoint = iota
	seriesKey           // "timeSeries", in a request whose series are still to come
	nextSeries
	nextRequest // of an array
	nextRecord  // a top-level value, or the end of the input
)

// shapeByFirstKey returns the shape that has the first key of the object at the cursor, or nil.
func (r *reader) shapeByFirstKey() *shape { return shapeByKey(r.firstKey()) }

// firstKey returns the first key of the object at the cursor, if it is short enough to name a field.
func (r *reader) firstKey() string {
	const mostIndent, longestKey = 200, 40
	if r.in.At(0) != '{' {
		return ""
	}
	start := 1
	for start < mostIndent && input.IsSpace(r.in.At(start)) {
		start++
	}
	if r.in.At(start) != '"' {
		return ""
	}
	for end := start + 1; end < start+longestKey && r.in.At(end) != input.EOF; end++ {
		if r.in.At(end) == '"' {
			return r.dec.strings.Intern(r.in.Ahead(end)[start+1 : end])
		}
	}
	return ""
}

// atNextRecord reports whether the cursor is at the next line of JSON Lines,
// which means that the line before it was cut short.
func (r *reader) atNextRecord() bool {
	if !r.in.StartsLine() || r.in.At(0) != '{' {
		return false
	}
	s := r.shapeByFirstKey()
	return s != nil && (s != seriesShape || !r.inList) && r.lastSpace.Line == r.topLine && r.outerForm == ""
}

// atMember reports whether the cursor is at a key, as it is after an extra or a missing bracket.
func (r *reader) atMember() bool {
	if r.in.At(0) != '"' {
		return false
	}
	r.dec.start(r.in, 0)
	r.dec.raw()
	return r.dec.err == nil && r.in.At(r.dec.offset()) == ':'
}

// syncPointAt returns the sync point at the cursor, or none. previous is the last byte
// before the cursor that is not a space.
func (r *reader) syncPointAt(previous int) syncPoint {
	c, startsLine := r.in.At(0), r.in.StartsLine()
	if c == '"' && !r.inList && r.out.InRequest() && (r.in.Has(0, `"timeSeries"`) || r.in.Has(0, `"time_series"`)) {
		return seriesKey
	}
	if c != '{' && c != '[' || !startsLine && previous != ',' && previous != '}' {
		return none
	}
	s := r.shapeByFirstKey()
	switch {
	case s == seriesShape && r.inList:
		return nextSeries
	case startsLine && r.in.Here().Line == r.topLine+1:
		return nextRecord
	case s == nil:
		return none
	case s == seriesShape:
		return nextSeries
	case previous == ',':
		return nextRequest
	}
	return nextRecord
}

// A skipped describes malformed text that the reader has skipped.
type skipped struct {
	length int // in bytes, without the white space at its end
	points int
	whole  bool // it ended with the value, and not at a sync point
}

// resync moves the cursor on by at least a byte, to the next sync point. If balanced
// is set, it stops sooner where the brackets of the value at the cursor close.
func (r *reader) resync(balanced bool) skipped {
	var p skipped
	var nesting brackets
	previous := 0
	for n := 1; ; n++ {
		c := r.in.At(0)
		if r.resumedAt = none; c == input.EOF {
			r.resumedAt = nextRecord
		} else if n > 1 {
			r.resumedAt = r.syncPointAt(previous)
		}
		if r.resumedAt != none {
			return p
		}
		if c == '"' && r.in.Has(0, `"interval"`) {
			p.points++
		}
		r.in.Advance(1)
		if !input.IsSpace(c) {
			previous, p.length = c, n
		}
		if balanced && nesting.closedBy(byte(c)) && !nesting.mismatched && !input.IsSpace(c) && r.atEndOfValue() {
			p.whole = true
			return p
		}
	}
}

// atEndOfValue reports whether what follows could follow a whole value.
func (r *reader) atEndOfValue() bool {
	const mostSpace = 200
	i := 0
	for i < mostSpace && input.IsSpace(r.in.At(i)) {
		i++
	}
	c := r.in.At(i)
	return c == ',' || c == ']' || c == '}' || c == input.EOF
}

// brackets follows the nesting of text that may be malformed.
type brackets struct {
	depth int
	// arrays has a bit for each of the innermost 64 brackets, set if it is square.
	arrays            uint64
	mismatched        bool
	inString, escaped bool
}

// closedBy takes the next byte, and reports whether everything is closed after it.
func (b *brackets) closedBy(c byte) bool {
	switch {
	case b.escaped:
		b.escaped = false
	case b.inString:
		b.escaped, b.inString = c == '\\', c != '"' && c != '\n'
	case c == '"':
		b.inString = true
	case c == '{':
		b.depth, b.arrays = b.depth+1, b.arrays<<1
	case c == '[':
		b.depth, b.arrays = b.depth+1, b.arrays<<1|1
	case c == '}' || c == ']':
		b.mismatched = b.mismatched || (c == ']') != (b.arrays&1 == 1)
		b.depth, b.arrays = b.depth-1, b.arrays>>1
	}
	return b.depth == 0 && !b.inString
}

// skipInvalid moves past the value at the cursor, in which the decoder found an error.
func (r *reader) skipInvalid() (f *input.Error, points int, ok bool) {
	f = r.dec.err
	p := r.resync(true)
	if !p.whole && f.Offset >= p.length && r.in.At(0) != input.EOF {
		// The decoder ran on into what follows, so its error is about the wrong text.
		f = &input.Error{Offset: p.length, Message: "malformed JSON: the value is not closed; a bracket is missing, or the line was cut short"}
	}
	return f, p.points, p.whole
}

// failAndResync reports malformed JSON, and moves to the next sync point.
func (r *reader) failAndResync(at input.Place, message string) bool {
	r.out.Fault(at, "", message)
	r.resync(false)
	return false
}

// expected reports that the cursor is not at what has to come next.
func (r *reader) expected(what string) bool {
	switch {
	case r.in.At(0) == input.EOF && r.in.StartsLine():
		r.out.Fault(r.lastSpace, "", input.CutShort)
	case r.in.At(0) == input.EOF:
		r.out.Fault(r.in.Here(), "", input.CutShort)
	case r.in.StartsLine() && r.lastSpace.Line == r.topLine && (r.in.At(0) == '{' || r.in.At(0) == '['):
		r.out.Fault(r.lastSpace, "", "malformed JSON: the line ends in the middle of a request; it may have been cut short")
	default:
		return r.failAndResync(r.in.Here(), "malformed JSON: expected "+what+", found "+r.found())
	}
	r.resumedAt = nextRecord
	return false
}

func (r *reader) found() string {
	text := r.in.Ahead(1)
	_, size := utf8.DecodeRune(text)
	return input.Quote(string(text[:size])) + jsonlex.SyntaxHint(text)
}

// notJSON reports top-level text that starts no object or array.
func (r *reader) notJSON() {
	message := "expected a JSON object or array, found " + r.found()
	text := r.in.Ahead(1)
	switch {
	case bytes.HasPrefix(text, []byte("name:")) || bytes.HasPrefix(text, []byte("time_series")) || bytes.HasPrefix(text, []byte("metric")):
		message += "; if this is a text proto, use --input text"
	case text[0] == 0x12 || text[0] == 0x1a:
		message += "; if this is a binary proto, use --input binary"
	case text[0] == ',':
		message += "; put the values in an array, or drop the commas between them"
	}
	r.out.Fault(r.in.Here(), "", message)
	for r.in.Advance(1); r.in.At(0) != input.EOF; r.in.Advance(1) {
		if c := r.in.At(0); r.in.StartsLine() && (c == '{' || c == '[') || r.shapeByFirstKey() == requestShape || r.shapeByFirstKey() == exportShape {
			return
		}
	}
}

// findName looks past the rest of the series at the cursor for the request's name.
func (r *reader) findName() string {
	nesting := brackets{depth: 1}
	end := 0
	for closed := false; !closed; end++ {
		c := r.in.At(end)
		if c == input.EOF || end > input.MaxNameDistance {
			return ""
		}
		// Malformed JSON may keep the brackets from closing, but the request still ends with its line.
		if c == '\n' && (r.in.Has(end+1, `{"name"`) || r.in.Has(end+1, `{"time`)) {
			return ""
		}
		closed = nesting.closedBy(byte(c))
	}
	d := &r.dec
	// past returns the offset after a punctuation mark that comes next, or 0.
	past := func(from, mark int) int {
		for from < input.MaxValueBytes && input.IsSpace(r.in.At(from)) {
			from++
		}
		if r.in.At(from) != mark {
			return 0
		}
		return from + 1
	}
	for end = past(end, ','); end > 0; end = past(d.offset(), ',') {
		d.start(r.in, end)
		key := d.string()
		if end = past(d.offset(), ':'); d.err != nil || end == 0 {
			break
		}
		if d.start(r.in, end); key == "name" {
			return d.string()
		}
		if d.skip(); d.err != nil {
			break
		}
	}
	return ""
}
