package input

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf8"
)

// excerptReach is how many bytes an excerpt shows on each side of its position.
const excerptReach = 100

// A Position is a line and a column. Both count from 1, and Column counts
// characters. Binary input has only the zero Position.
type Position struct{ Line, Column int }

// After returns the position that follows text, which starts at p.
func (p Position) After(text []byte) Position {
	if p.Line == 0 {
		return p
	}
	if breaks := bytes.Count(text, []byte{'\n'}); breaks > 0 {
		p = Position{p.Line + breaks, 1}
		text = text[bytes.LastIndexByte(text, '\n')+1:]
	}
	const highBits = 0x8080808080808080
	for len(text) >= 8 && binary.LittleEndian.Uint64(text)&highBits == 0 {
		p.Column += 8
		text = text[8:]
	}
	p.Column += utf8.RuneCount(text)
	return p
}

// A Place is a Position together with the text around it.
type Place struct {
	text   []byte
	offset int
	Position
}

// Rest returns the text from the place on, as far as it had been read.
func (p Place) Rest() []byte { return p.text[p.offset:] }

// Plus returns the place n bytes on.
func (p Place) Plus(n int) Place {
	to := min(p.offset+n, len(p.text))
	return Place{p.text, to, p.After(p.text[p.offset:to])}
}

// Detached returns a place that holds only the text that its excerpt needs.
func (p Place) Detached() Place {
	from := max(0, p.offset-excerptReach-1)
	to := min(len(p.text), p.offset+excerptReach+utf8.UTFMax)
	return Place{bytes.Clone(p.text[from:to]), p.offset - from, p.Position}
}

// Excerpt returns the place's line, cut to about 200 bytes with "..." at each cut
// end. caret is the place's byte offset in line.
func (p Place) Excerpt() (line string, caret int) {
	before := p.text[characterStart(p.text, max(0, p.offset-excerptReach)):p.offset]
	opening := ""
	if i := bytes.LastIndexByte(before, '\n'); i >= 0 {
		before = before[i+1:]
	} else if (Position{1, 1}).After(before).Column < p.Column {
		opening = "..."
	}
	end := max(p.offset, characterStart(p.text, min(len(p.text), p.offset+excerptReach)))
	after, _, whole := bytes.Cut(p.text[p.offset:end], []byte{'\n'})
	closing := ""
	if !whole && end < len(p.text) {
		closing = "..."
	}
	line = opening + string(before)
	return line + strings.TrimSuffix(string(after), "\r") + closing, len(line)
}

// characterStart moves i back to the first byte of its character.
func characterStart(text []byte, i int) int {
	for back := i; back >= 0 && back > i-utf8.UTFMax && back < len(text); back-- {
		if utf8.RuneStart(text[back]) {
			return back
		}
	}
	return i
}
