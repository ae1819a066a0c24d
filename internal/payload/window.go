package payload

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"unicode/utf8"
)

const (
	firstBlockSize = 16 << 10
	blockSize      = 256 << 10
	// excerptReach is how many bytes an excerpt shows on each side of its position.
	excerptReach = 100
)

// A window is a cursor over a stream, with any amount of lookahead. It never
// overwrites a byte: when its block is full it moves to a new one, so a place
// can point into a block for as long as it likes. It reads only when asked for
// a byte that it lacks, so input from a live pipe is handled as it comes.
type window struct {
	r   io.Reader
	err error // why r gives no more

	block  []byte
	cursor int
	// position is that of block[counted], and is zero for binary input.
	position Position
	counted  int
}

func newWindow(r io.Reader, format Format) *window {
	w := &window{r: r}
	if format != Binary {
		w.position = Position{1, 1}
	}
	return w
}

// ahead returns the bytes from the cursor on: at least n, unless the input ends first.
func (w *window) ahead(n int) []byte {
	if len(w.block)-w.cursor < n {
		w.fill(n)
	}
	return w.block[w.cursor:]
}

// endOfInput is what at returns in place of a byte.
const endOfInput = -1

// at returns the byte that lies i past the cursor.
func (w *window) at(i int) int {
	if rest := w.ahead(i + 1); i < len(rest) {
		return int(rest[i])
	}
	return endOfInput
}

// has reports whether text lies i past the cursor.
func (w *window) has(i int, text string) bool {
	for j := range len(text) {
		if w.at(i+j) != int(text[j]) {
			return false
		}
	}
	return true
}

func (w *window) advance(n int) { w.cursor += n }

// startsLine reports whether the cursor follows a line break.
func (w *window) startsLine() bool { return w.cursor > 0 && w.block[w.cursor-1] == '\n' }

func (w *window) fill(n int) {
	for len(w.block)-w.cursor < n && w.err == nil {
		if len(w.block) == cap(w.block) {
			w.nextBlock()
		}
		var got int
		got, w.err = w.r.Read(w.block[len(w.block):cap(w.block)])
		w.block = w.block[:len(w.block)+got]
	}
}

// nextBlock carries over the unread bytes, and enough before them for an excerpt.
func (w *window) nextBlock() {
	from := max(0, w.cursor-excerptReach-1)
	if w.counted < from {
		from = characterStart(w.block, from)
		w.count(max(from, w.counted))
	}
	kept := w.block[from:]
	size := min(max(firstBlockSize, 2*cap(w.block)), blockSize)
	size = max(size, 1<<bits.Len(uint(len(kept)+len(kept)/2)))
	w.block = append(make([]byte, 0, size), kept...)
	w.cursor -= from
	w.counted -= from
}

func (w *window) count(to int) {
	w.position = w.position.after(w.block[w.counted:to])
	w.counted = to
}

// here returns the place of the cursor. Its text reaches as far as has been read.
func (w *window) here() place {
	w.count(w.cursor)
	return place{text: w.block, offset: w.cursor, Position: w.position}
}

// A lookahead reads on from a window's cursor without moving it.
type lookahead struct {
	in          *window
	next, limit int
}

func (l *lookahead) Read(p []byte) (int, error) {
	if l.next >= l.limit {
		return 0, errTooLarge
	}
	rest := l.in.ahead(l.next + 1)
	if len(rest) <= l.next {
		return 0, io.EOF
	}
	// Most values are small, and what is copied past their end is wasted.
	n := copy(p, rest[l.next:min(len(rest), l.limit, 2*l.next+1024)])
	l.next += n
	return n, nil
}

// A place is a Position together with the text around it.
type place struct {
	text   []byte
	offset int
	Position
}

// plus returns the place n bytes on.
func (p place) plus(n int) place {
	to := min(p.offset+n, len(p.text))
	return place{p.text, to, p.after(p.text[p.offset:to])}
}

// detached returns a place that holds only what its excerpt needs.
func (p place) detached() place {
	from := max(0, p.offset-excerptReach-1)
	to := min(len(p.text), p.offset+excerptReach+utf8.UTFMax)
	return place{bytes.Clone(p.text[from:to]), p.offset - from, p.Position}
}

// after returns the position that follows text, which starts at p.
func (p Position) after(text []byte) Position {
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

// characterStart moves i back to the first byte of its character.
func characterStart(text []byte, i int) int {
	for back := i; back >= 0 && back > i-utf8.UTFMax && back < len(text); back-- {
		if utf8.RuneStart(text[back]) {
			return back
		}
	}
	return i
}
