package input

import (
	"fmt"
	"strconv"
	"strings"
)

// An Error is the first thing wrong with a value. It has no Position yet.
type Error struct {
	// Offset counts bytes from the start of the value.
	Offset int
	// Field is a path in proto names. It may be empty.
	Field   string
	Message string
}

// A ContentError stops reading because of what a source holds, not because of an I/O failure.
type ContentError string

func (e ContentError) Error() string { return string(e) }

// CutShort is the message for input that ends too soon.
const CutShort = "the file ends in the middle of a value; it may have been cut short"

// Messages about limits, which all formats share.
var (
	ErrTooLarge = ContentError(fmt.Sprintf("the value is over %d MiB, which is the limit for one series or data point", MaxValueBytes>>20))
	TooDeep     = fmt.Sprintf("values are nested more than %d deep, which is the limit", MaxDepth)
	TooMany     = fmt.Sprintf("a list or map has more than %d entries, which is the limit", MaxEntries)
)

// A Step is one part of a field path.
type Step struct {
	Name  string // a field or, if Keyed, a map's key
	Keyed bool
	Index int // of a list's entry, if there is no name
}

// FormatPath writes a path as findings do, such as `points[0].value`.
func FormatPath(path []Step) string {
	var b strings.Builder
	for _, s := range path {
		switch {
		case s.Keyed:
			b.WriteString("[" + Quote(s.Name) + "]")
		case s.Name == "":
			b.WriteString("[" + strconv.Itoa(s.Index) + "]")
		case b.Len() > 0:
			b.WriteString("." + s.Name)
		default:
			b.WriteString(s.Name)
		}
	}
	return b.String()
}

// Quote makes users' text fit for a message: short, and with nothing unprintable.
func Quote(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.Quote(text[:characterStart([]byte(text[:most+1]), most)]) + "..."
	}
	return strconv.Quote(text)
}
