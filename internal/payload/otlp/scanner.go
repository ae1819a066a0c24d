package otlp

import (
	"bytes"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A scanner reads JSON ahead of a window's cursor, from which its offsets count.
// It reads punctuation, plain strings and plain numbers itself, and leaves all else
// to jsontext. It keeps the first error. After that every method returns a zero
// value and every loop ends, so callers need no error checks.
type scanner struct {
	in    *input.Window
	text  []byte // what has been read of in, up to limit
	next  int
	limit int
	err   *input.Error

	field   string // the innermost field, for messages
	depth   int
	objects int

	source input.Lookahead
	tokens jsontext.Decoder
}

// start prepares for a value of at most limit bytes at the cursor.
func (s *scanner) start(in *input.Window, limit int) {
	s.in, s.text, s.next, s.limit, s.err = in, nil, 0, limit, nil
	s.field, s.depth, s.objects = "", 0, 0
	s.source.In = in
}

func (s *scanner) fail(offset int, message string) {
	if s.err == nil {
		s.err = &input.Error{Offset: offset, Message: message}
	}
	s.text = nil
}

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
	for ; s.next < len(s.text) || s.load(s.next); s.next++ {
		if c := int(s.text[s.next]); !input.IsSpace(c) {
			return c
		}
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

// mismatch fails at a value that was just read.
func (s *scanner) mismatch(raw []byte, want string) {
	if s.err != nil {
		return
	}
	message := "expected " + want + ", found " + jsonlex.Describe(raw)
	if s.field != "" {
		message = s.field + ": " + message
	}
	s.fail(s.next-len(raw), message)
}

// value returns the next value as it stands, or nil after an error.
func (s *scanner) value() []byte {
	c := s.peek()
	if s.err != nil {
		return nil
	}
	start, size := s.next, 0
	if c == '"' {
		size = plainString(s.text[start:])
	} else {
		size = plainLiteral(s.text[start:])
	}
	if size == 0 {
		return s.slowValue()
	}
	s.next += size
	return s.text[start:s.next]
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

// open enters an object or an array, and reports whether it has an entry.
func (s *scanner) open(opening, closing int, want string) bool {
	if !s.accept(opening) {
		s.mismatch(s.value(), want)
		return false
	}
	if s.depth == input.MaxDepth {
		s.fail(s.next-1, input.TooDeep)
	}
	if s.err != nil || s.accept(closing) {
		return false
	}
	s.depth++
	return true
}

// more reports whether the open object or array goes on, and leaves it if not.
func (s *scanner) more(closing int) bool {
	switch s.peek() {
	case ',':
		comma := s.next
		if s.next++; s.peek() == closing {
			s.fail(comma, "malformed JSON: JSON allows no trailing comma")
		}
		return s.err == nil
	case closing:
		s.next++
		s.depth--
	default:
		s.unexpected("',' or '" + string(rune(closing)) + "'")
	}
	return false
}

// A field is one field of a message.
type field struct {
	jsonName, protoName string
	// bit tells the fields of a message apart. The members of a oneof share one.
	bit uint32
}

func fieldsOf(m proto.Message) []field {
	descriptors := m.ProtoReflect().Descriptor().Fields()
	fields := make([]field, descriptors.Len())
	for i := range fields {
		f := descriptors.Get(i)
		fields[i] = field{f.JSONName(), string(f.Name()), 1 << i}
		if oneof := f.ContainingOneof(); oneof != nil {
			fields[i].bit = 1 << oneof.Fields().Get(0).Index()
		}
	}
	return fields
}

// fields yields the JSON name of each member of an object that is known and not
// null. The loop's body may read the value. If it does not, the value is skipped.
func (s *scanner) fields(known []field) iter.Seq[string] {
	return func(yield func(string) bool) { s.eachField(known, yield) }
}

// An object takes about 100 bytes in memory, however short its text. Real exports
// spend over 20 bytes of text on each.
const minBytesPerObject, freeObjects = 12, 100_000

func (s *scanner) eachField(known []field, yield func(string) bool) {
	if s.objects++; s.objects > freeObjects+s.next/minBytesPerObject {
		s.fail(s.next, "the export is mostly empty objects, and would take too much memory")
	}
	var seen uint32
	outer := s.field
	for more := s.open('{', '}', "an object"); more; more = s.more('}') {
		keyOffset := s.next
		f := s.key(known)
		if s.peek() == 'n' || f == nil {
			s.value()
			continue
		}
		if seen&f.bit != 0 {
			s.fail(keyOffset, "field "+input.Quote(f.jsonName)+" is given twice, or beside a field that excludes it")
		}
		seen |= f.bit
		s.field = f.jsonName
		start := s.next
		if !yield(f.jsonName) {
			return
		}
		if s.next == start {
			s.value()
		}
	}
	s.field = outer
}

// key reads a member's name and its colon. It returns nil for an unknown name.
func (s *scanner) key(known []field) *field {
	if s.peek() != '"' {
		s.unexpected("a field name in double quotes")
		return nil
	}
	// Nearly every key is a JSON name with its colon right after it.
	rest := s.text[s.next+1:]
	for i := range known {
		name := known[i].jsonName
		if n := len(name); n+1 < len(rest) && rest[n] == '"' && rest[n+1] == ':' && string(rest[:n]) == name {
			s.next += n + len(`"":`)
			return &known[i]
		}
	}
	name := jsonlex.Bare(s.value())
	if !s.accept(':') {
		s.unexpected("':'")
	}
	for i := range known {
		if f := &known[i]; f.jsonName == string(name) || f.protoName == string(name) {
			return f
		}
	}
	return nil
}
