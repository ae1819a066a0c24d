package payload

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A textField is one value of a field in text proto. A list gives one for each entry.
type textField struct {
	name        string
	offset      int // of the name, or of the entry in a list
	valueOffset int
	kind        textKind
	scalar      string // a word as it stands, or a string's content
	fields      []textField
}

type textKind int

const (
	textWord textKind = iota // a number or an identifier
	textString
	textMessage
)

// A textParser parses text proto ahead of a window's cursor, from which its
// offsets count. It keeps the first flaw, and from then on sees no more input.
type textParser struct {
	in    *window
	next  int
	limit int
	flaw  *flaw
}

func newTextParser(in *window) *textParser {
	return &textParser{in: in, limit: maxSeriesBytes}
}

func (p *textParser) fail(offset int, message string) {
	if p.flaw == nil {
		p.flaw = &flaw{offset: offset, message: message}
	}
}

func (p *textParser) current() int {
	if p.next >= p.limit {
		p.fail(0, errTooLarge.Error())
	}
	if p.flaw != nil {
		return endOfInput
	}
	return p.in.at(p.next)
}

// peek passes white space and comments, and returns the byte after them.
func (p *textParser) peek() int {
	for inComment := false; ; p.next++ {
		c := p.current()
		inComment = c == '#' || inComment && c != '\n'
		if c == endOfInput || !inComment && !isSpace(c) {
			return c
		}
	}
}

// accept passes the next byte if it is one of marks.
func (p *textParser) accept(marks string) bool {
	c := p.peek()
	found := c != endOfInput && strings.IndexByte(marks, byte(c)) >= 0
	if found {
		p.next++
	}
	return found
}

func (p *textParser) expected(what string) {
	before := p.next
	if p.peek() == endOfInput {
		p.fail(len(strings.TrimRight(string(p.in.ahead(0)[:before]), " \t\r\n")), cutShort)
		return
	}
	text := p.in.ahead(0)[p.next:]
	_, size := utf8.DecodeRune(text)
	p.fail(p.next, "malformed text proto: expected "+what+", found "+quote(string(text[:size])))
}

func isWordByte(c int) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '.' || c == '-' || c == '+'
}

func (p *textParser) word(what string) string {
	if !isWordByte(p.peek()) {
		p.expected(what)
	}
	start := p.next
	for isWordByte(p.current()) {
		p.next++
	}
	return string(p.in.ahead(0)[start:p.next])
}

// name parses a field's name and its colon. The name of an Any's type keeps its opening bracket.
func (p *textParser) name() (name string) {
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
func (p *textParser) appendField(fields []textField, depth int) []textField {
	p.peek()
	offset := p.next
	name := p.name()
	if !p.accept("[") {
		fields = append(fields, p.value(name, offset, depth))
	} else if !p.accept("]") {
		for more := true; more && len(fields) <= maxEntries; more = p.accept(",") {
			p.peek()
			fields = append(fields, p.value(name, p.next, depth))
		}
		if len(fields) <= maxEntries && !p.accept("]") {
			p.expected("',' or ']'")
		}
	}
	if len(fields) > maxEntries {
		p.fail(offset, tooMany)
	}
	p.accept(",;")
	return fields
}

func (p *textParser) value(name string, offset, depth int) textField {
	c := p.peek()
	f := textField{name: name, offset: offset, valueOffset: p.next}
	switch c {
	case '{', '<':
		f.kind = textMessage
		if depth >= maxDepth {
			p.fail(p.next, tooDeep)
		}
		closing := "}"
		if p.next++; c == '<' {
			closing = ">"
		}
		for p.flaw == nil && !p.accept(closing) {
			f.fields = p.appendField(f.fields, depth+1)
		}
	case '"', '\'':
		var content []byte
		for ; c == '"' || c == '\''; c = p.peek() { // adjacent strings are joined
			content = p.appendString(content, c)
		}
		f.kind, f.scalar = textString, string(content)
	default:
		f.scalar = p.word("a value")
	}
	return f
}

func (p *textParser) appendString(content []byte, closing int) []byte {
	for p.next++; ; {
		switch c := p.current(); c {
		case closing:
			p.next++
			return content
		case endOfInput:
			p.fail(p.next, cutShort)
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

func (p *textParser) appendEscape(content []byte) []byte {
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
			return appendCodePoint(content, rune(r))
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
func (p *textParser) digits(base, most int) (value uint64, count int) {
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
