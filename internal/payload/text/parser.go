package text

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A parsedField is one value of a field in text proto. A list gives one for each entry.
type parsedField struct {
	name        string
	offset      int // of the name, or of the entry in a list
	valueOffset int
	kind        valueKind
	scalar      string // a word's text, or a string's content
	fields      []parsedField
}

type valueKind int

const (
	wordValue valueKind = iota // a number or an identifier
	stringValue
	messageValue
)

// A parser parses text proto ahead of a window's cursor, from which its
// offsets count. It keeps the first error, and after that behaves as if the input had ended.
type parser struct {
	in    *input.Window
	next  int
	limit int
	err   *input.Error
}

func newParser(in *input.Window) *parser {
	return &parser{in: in, limit: input.MaxValueBytes}
}

func (p *parser) fail(offset int, message string) {
	if p.err == nil {
		p.err = &input.Error{Offset: offset, Message: message}
	}
}

func (p *parser) current() int {
	if p.next >= p.limit {
		p.fail(0, input.ErrTooLarge.Error())
	}
	if p.err != nil {
		return input.EOF
	}
	return p.in.At(p.next)
}

// peek passes white space and comments, and returns the byte after them.
func (p *parser) peek() int {
	for inComment := false; ; p.next++ {
		c := p.current()
		inComment = c == '#' || inComment && c != '\n'
		if c == input.EOF || !inComment && !input.IsSpace(c) {
			return c
		}
	}
}

// accept passes the next byte if it is one of marks.
func (p *parser) accept(marks string) bool {
	c := p.peek()
	found := c != input.EOF && strings.IndexByte(marks, byte(c)) >= 0
	if found {
		p.next++
	}
	return found
}

func (p *parser) expected(what string) {
	before := p.next
	if p.peek() == input.EOF {
		p.fail(len(strings.TrimRight(string(p.in.Ahead(0)[:before]), " \t\r\n")), input.CutShort)
		return
	}
	text := p.in.Ahead(0)[p.next:]
	_, size := utf8.DecodeRune(text)
	p.fail(p.next, "malformed text proto: expected "+what+", found "+input.Quote(string(text[:size])))
}

func isWordByte(c int) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '.' || c == '-' || c == '+'
}

func (p *parser) word(what string) string {
	if !isWordByte(p.peek()) {
		p.expected(what)
	}
	start := p.next
	for isWordByte(p.current()) {
		p.next++
	}
	return string(p.in.Ahead(0)[start:p.next])
}

// name parses a field's name and its colon. The name of an Any's type keeps its opening bracket.
func (p *parser) name() (name string) {
	if p.accept("[") {
		for name = "[" + p.word("a type URL"); p.accept("/") && len(name) < 1024; {
			name += "/" + p.word("a type name")
		}
		if !p.accept("]") {
			p.expected("']'")
		}
	} else {
		name = p.word("a field name")
	}
	if !p.accept(":") && p.peek() != '{' && p.peek() != '<' && p.peek() != '[' {
		p.expected("':' or '{'")
	}
	return name
}

// appendField parses a field, with the separator that may follow it.
func (p *parser) appendField(fields []parsedField, depth int) []parsedField {
	p.peek()
	offset := p.next
	name := p.name()
	if !p.accept("[") {
		fields = append(fields, p.value(name, offset, depth))
	} else if !p.accept("]") {
		for more := true; more && len(fields) <= input.MaxEntries; more = p.accept(",") {
			p.peek()
			fields = append(fields, p.value(name, p.next, depth))
		}
		if len(fields) <= input.MaxEntries && !p.accept("]") {
			p.expected("',' or ']'")
		}
	}
	if len(fields) > input.MaxEntries {
		p.fail(offset, input.TooMany)
	}
	p.accept(",;")
	return fields
}

func (p *parser) value(name string, offset, depth int) parsedField {
	c := p.peek()
	f := parsedField{name: name, offset: offset, valueOffset: p.next}
	switch c {
	case '{', '<':
		f.kind = messageValue
		if depth >= input.MaxDepth {
			p.fail(p.next, input.TooDeep)
		}
		closing := "}"
		if p.next++; c == '<' {
			closing = ">"
		}
		for p.err == nil && !p.accept(closing) {
			f.fields = p.appendField(f.fields, depth+1)
		}
	case '"', '\'':
		var content []byte
		for ; c == '"' || c == '\''; c = p.peek() { // adjacent strings are joined
			content = p.appendString(content, c)
		}
		f.kind, f.scalar = stringValue, string(content)
	default:
		f.scalar = p.word("a value")
	}
	return f
}

func (p *parser) appendString(content []byte, closing int) []byte {
	for p.next++; ; {
		switch c := p.current(); c {
		case closing:
			p.next++
			return content
		case input.EOF:
			p.fail(p.next, input.CutShort)
			return content
		case '\n':
			p.fail(p.next, "malformed text proto: the string is not closed on its line")
		case '\\':
			content = p.appendEscape(content)
		default:
			content = append(content, byte(c))
			p.next++
		}
	}
}

func (p *parser) appendEscape(content []byte) []byte {
	start := p.next
	p.next++
	c := p.current()
	if i := strings.IndexByte(`abfnrtv?\'"`, byte(c)); i >= 0 {
		p.next++
		return append(content, "\a\b\f\n\r\t\v?\\'\""[i])
	}
	switch c {
	case 'u', 'U':
		p.next++
		length := 4
		if c == 'U' {
			length = 8
		}
		if r, digits := p.digits(16, length); digits == length && r <= utf8.MaxRune {
			return jsonlex.AppendCodePoint(content, rune(r))
		}
	case 'x', 'X':
		p.next++
		if b, digits := p.digits(16, 2); digits > 0 {
			return append(content, byte(b))
		}
	default:
		if b, digits := p.digits(8, 3); digits > 0 && b <= 0xff {
			return append(content, byte(b))
		}
	}
	p.fail(start, "malformed text proto: invalid escape in a string")
	return content
}

// digits parses a number of at most the given length.
func (p *parser) digits(base, most int) (value uint64, count int) {
	for ; count < most; count++ {
		digit, err := strconv.ParseUint(string(rune(p.current())), base, 8)
		if err != nil {
			break
		}
		value = value*uint64(base) + digit
		p.next++
	}
	return value, count
}
