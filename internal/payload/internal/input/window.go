// Package input holds what the decoders of all formats share: a cursor over a
// stream, positions in it, the limits on input, and the errors of decoding.
package input

import (
	"io"
	"math/bits"
)

const (
	firstBlockSize = 16 << 10
	// BlockSize is how much a Window reads at a time, once it is under way.
	BlockSize = 256 << 10
)

// EOF is what At returns in place of a byte.
const EOF = -1

// A Window is a cursor over a stream, with any amount of lookahead. It never
// overwrites a byte: when its block is full it moves to a new one, so a Place
// can point into a block for as long as it likes. It reads only when asked for
// a byte that it lacks, so input from a live pipe is handled as it comes.
type Window struct {
	r   io.Reader
	err error // why r gives no more

	block  []byte
	cursor int
	// start is the offset of block in the stream.
	start int
	// position is that of block[counted], and is zero for binary input.
	position Position
	counted  int
}

// NewWindow returns a window on r. It counts lines and columns only if r is text.
func NewWindow(r io.Reader, isText bool) *Window {
	w := &Window{r: r}
	if isText {
		w.position = Position{1, 1}
	}
	return w
}

// WindowOn returns a window on input that is already in memory. It counts no lines.
func WindowOn(data []byte) *Window { return &Window{block: data, err: io.EOF} }

// Err returns why the stream gave no more, or nil if it has not ended.
func (w *Window) Err() error { return w.err }

// Ahead returns the bytes from the cursor on: at least n, unless the input ends first.
func (w *Window) Ahead(n int) []byte {
	if len(w.block)-w.cursor < n {
		w.fill(n)
	}
	return w.block[w.cursor:]
}

// At returns the byte that lies i past the cursor, or EOF.
func (w *Window) At(i int) int {
	if rest := w.Ahead(i + 1); i < len(rest) {
		return int(rest[i])
	}
	return EOF
}

// Has reports whether text lies i past the cursor.
func (w *Window) Has(i int, text string) bool {
	for j := range len(text) {
		if w.At(i+j) != int(text[j]) {
			return false
		}
	}
	return true
}

// Advance moves the cursor over n bytes, which must have been read.
func (w *Window) Advance(n int) { w.cursor += n }

// Offset returns how many bytes lie before the cursor.
func (w *Window) Offset() int { return w.start + w.cursor }

// StartsLine reports whether the cursor follows a line break.
func (w *Window) StartsLine() bool { return w.cursor > 0 && w.block[w.cursor-1] == '\n' }

// Here returns the place of the cursor. Its text reaches as far as has been read.
func (w *Window) Here() Place {
	w.count(w.cursor)
	return Place{text: w.block, offset: w.cursor, Position: w.position}
}

func (w *Window) fill(n int) {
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
func (w *Window) nextBlock() {
	from := max(0, w.cursor-excerptReach-1)
	if w.counted < from {
		from = characterStart(w.block, from)
		w.count(max(from, w.counted))
	}
	kept := w.block[from:]
	size := min(max(firstBlockSize, 2*cap(w.block)), BlockSize)
	size = max(size, 1<<bits.Len(uint(len(kept)+len(kept)/2)))
	w.block = append(make([]byte, 0, size), kept...)
	w.start += from
	w.cursor -= from
	w.counted -= from
}

func (w *Window) count(to int) {
	w.position = w.position.After(w.block[w.counted:to])
	w.counted = to
}

// A Lookahead reads on from a window's cursor without moving it.
type Lookahead struct {
	In *Window
	// Next and Limit are distances from the cursor. Reading past Limit fails with ErrTooLarge.
	Next, Limit int
}

func (l *Lookahead) Read(p []byte) (int, error) {
	if l.Next >= l.Limit {
		return 0, ErrTooLarge
	}
	rest := l.In.Ahead(l.Next + 1)
	if len(rest) <= l.Next {
		return 0, io.EOF
	}
	// Most values are small, and what is copied past their end is wasted.
	n := copy(p, rest[l.Next:min(len(rest), l.Limit, 2*l.Next+1024)])
	l.Next += n
	return n, nil
}

// IsSpace reports whether c is white space in JSON and in text proto.
func IsSpace(c int) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }
