// Package terminal makes users' text safe to print, and colours output where
// that is wanted.
package terminal

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Escape returns s as one line that can neither drive a terminal nor reorder or
// hide the text around it. Control and format characters, line separators and
// invalid UTF-8 are written as in a Go string: \n, \x1b, \u202e, \xff.
func Escape(s string) string {
	start := strings.IndexFunc(s, func(r rune) bool { return r == utf8.RuneError || acts(r) })
	if start < 0 {
		return s
	}
	var out strings.Builder
	out.WriteString(s[:start])
	for s = s[start:]; s != ""; {
		r, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		if acts(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(char)
			char = quoted[1 : len(quoted)-1]
		}
		out.WriteString(char)
		s = s[size:]
	}
	return out.String()
}

// EscapeLines is Escape for text whose line feeds are meant.
func EscapeLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, "\n")
}

// acts reports whether r does something other than show itself.
func acts(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Noncharacter_Code_Point)
}

// A Palette colours text. The zero value leaves it plain.
type Palette struct{ Enabled bool }

// PaletteFor returns a palette that colours only if w is a terminal and the
// environment allows it (https://no-color.org).
func PaletteFor(w io.Writer) Palette {
	return Palette{Enabled: Is(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// A Style is a parameter of the terminal's "select graphic rendition" command.
type Style string

// Styles.
const (
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "1;31"
	Green  Style = "1;32"
	Yellow Style = "1;33"
	Cyan   Style = "1;36"
)

// Paint returns text in the style.
func (p Palette) Paint(style Style, text string) string {
	if !p.Enabled {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
