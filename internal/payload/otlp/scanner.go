package otlp

import (
	"bytes"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A scanner reads JSON ahead of a window's cursor, from which its offsets count.
// It reads punctuation, plain strings and plain numbers itself, and leaves all else
// to jsontext. It keeps the first error. After malformed JSON every method returns a
// zero value and every loop ends, so callers need no error checks.
type scanner struct {
	in    *input.Window
	text  []byte // what has been read of in, up to limit
	next  int
	limit int
	// passed is how far the cursor has moved since start.
	passed int

	// err is malformed JSON or a limit, and ends the reading.
	err *fault
	// invalid is a well-formed value that does not fit its field. Reading goes on.
	invalid *fault

	field   string // the innermost field, for messages
	depth   int
	objects int

	source input.Lookahead
	tokens jsontext.Decoder
}

// A fault is something wrong with the input.
type fault struct {
	at      input.Place
	message string
}

// start prepares for the value at the cursor. The scanner looks at most limit bytes ahead.
func (s *scanner) start(in *input.Window, limit int) {
	s.in, s.text, s.next, s.limit, s.passed = in, nil, 0, limit, 0
	s.err, s.invalid = nil, nil
	s.field, s.depth, s.objects = "", 0, 0
	s.source.In = in
}

func (s *scanner) fail(offset int, message string) {
	if s.err == nil {
		s.err = &fault{s.in.Here().Plus(offset), message}
	}
	s.text = nil
}

// reject notes a well-formed value that cannot be used.
func (s *scanner) reject(offset int, message string) {
	if s.invalid == nil && s.err == nil {
		s.invalid = &fault{s.in.Here().Plus(offset), message}
	}
}

// isolate runs read, and returns the first value that it rejects.
func (s *scanner) isolate(read func()) *fault {
	outer := s.invalid
	s.invalid = nil
	read()
	outer, s.invalid = s.invalid, outer
	return outer
}

// advance moves the window's cursor to the next token, so that the window stays small.
func (s *scanner) advance() {
	if s.peek() != input.EOF {
		s.moveCursor()
	}
}

func (s *scanner) moveCursor() {
	s.in.Advance(s.next)
	s.text, s.passed, s.next = s.text[s.next:], s.passed+s.next, 0
}

// offset is how many bytes have been read since start.
func (s *scanner) offset() int { return s.passed + s.next }

// load reports whether the input has a byte at offset, and makes text hold it.
func (s *scanner) load(offset int) bool {
	if offset >= s.limit {
		s.fail(0, input.ErrTooLarge.Error())
	}
	if s.err != nil {
		return false
	}
	s.text = s.in.Ahead(offset + 1)
	s.text = s.text[:min(len(s.text), s.limit)]
	return offset < len(s.text)
}

// peek passes white space, and returns the byte after it.
func (s *scanner) peek() int {
	if s.next < len(s.text) && s.text[s.next] > ' ' {
		return int(s.text[s.next])
	}
	return s.peekPastSpace()
}

func (s *scanner) peekPastSpace() int {
	for start := s.next; s.next < len(s.text) || s.load(s.next); s.next++ {
		c := int(s.text[s.next])
		if input.IsSpace(c) {
			continue
		}
		// Without this, the next line of JSON Lines would pass for an object of unknown fields.
		if c == '{' && s.depth > 0 && s.next > start && s.text[s.next-1] == '\n' && startsExport(s.in, s.next) {
			s.fail(start, "malformed JSON: the line ends in the middle of an export; it may have been cut short")
			break
		}
		return c
	}
	return input.EOF
}

// accept passes the next byte if it is mark.
func (s *scanner) accept(mark int) bool {
	if s.peek() != mark {
		return false
	}
	s.next++
	return true
}

// unexpected fails because the next byte is not the punctuation that must come.
func (s *scanner) unexpected(want string) {
	if s.peek() == input.EOF {
		s.fail(len(bytes.TrimRight(s.text, " \t\r\n")), input.CutShort)
		return
	}
	rest := s.text[s.next:]
	_, size := utf8.DecodeRune(rest)
	s.fail(s.next, "malformed JSON: expected "+want+", found "+input.Quote(string(rest[:size]))+jsonlex.SyntaxHint(rest))
}

// mismatch rejects the value that was just read.
func (s *scanner) mismatch(raw []byte, want string) {
	if s.err != nil || s.invalid != nil {
		return
	}
	message := "expected " + want + ", found " + jsonlex.Describe(raw)
	if s.field != "" {
		message = s.field + ": " + message
	}
	s.reject(s.next-len(raw), message)
}

// value returns the next value's text, or nil after an error.
func (s *scanner) value() []byte {
	c := s.peek()
	if s.err != nil {
		return nil
	}
	start := s.next
	var size int
	if c == '"' {
		size = plainString(s.text[start:])
	} else {
		size = plainLiteral(s.text[start:])
	}
	if size == 0 {
		if size = s.bareNonNumber(); size == 0 {
			return s.slowValue()
		}
	}
	s.next += size
	return s.text[start:s.next]
}

// bareNonNumber returns the length of an unquoted NaN or infinity, as Python's json module
// writes them, or 0. It is not JSON, but its meaning is plain.
func (s *scanner) bareNonNumber() int {
	for _, word := range [...]string{"NaN", "Infinity", "-Infinity"} {
		if s.in.Has(s.next, word) && s.load(s.next+len(word)-1) {
			return len(word)
		}
	}
	return 0
}

// plainString returns the length of the string that starts text, or 0 if the
// string has an escape or a control character, or is not closed.
func plainString(text []byte) int {
	for i := 1; i < len(text); i++ {
		if c := text[i]; c == '"' {
			return i + 1
		} else if c < ' ' || c == '\\' {
			break
		}
	}
	return 0
}

// plainLiteral returns the length of the boolean or the decimal number that starts
// text. It returns 0 for any other value, and for a number that may go on.
func plainLiteral(text []byte) int {
	if bytes.HasPrefix(text, []byte("true")) {
		return len("true")
	}
	if bytes.HasPrefix(text, []byte("false")) {
		return len("false")
	}
	start := 0
	if len(text) > 0 && text[0] == '-' {
		start++
	}
	end := pastDigits(text, start)
	if end == start || text[start] == '0' && end > start+1 {
		return 0
	}
	if end < len(text) && text[end] == '.' {
		end = pastDigits(text, end+1)
	}
	if end == len(text) || text[end-1] == '.' || text[end]|0x20 == 'e' {
		return 0
	}
	return end
}

func pastDigits(text []byte, i int) int {
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return i
}

// slowValue has jsontext find the end of any value, or what is wrong with it.
func (s *scanner) slowValue() []byte {
	if s.err != nil {
		return nil
	}
	start := s.next
	s.source.Next, s.source.Limit = start, s.limit
	s.tokens.Reset(&s.source, jsonlex.Options)
	for first := true; first || s.tokens.StackDepth() > 0; first = false {
		if _, err := s.tokens.ReadToken(); err != nil {
			e := jsonlex.SyntaxError(err, s.in.Ahead(0)[start:])
			s.fail(start+e.Offset, e.Message)
			return nil
		}
		if s.depth+s.tokens.StackDepth() > input.MaxDepth {
			s.fail(start+int(s.tokens.InputOffset())-1, input.TooDeep)
			return nil
		}
	}
	s.next += int(s.tokens.InputOffset())
	s.load(s.next - 1)
	return s.text[start:s.next]
}
