package terminal

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "",
		`plain "text" \n`:        `plain "text" \n`,
		"año 東京 🙂 \ufffd":        "año 東京 🙂 \ufffd",
		"a\nb\r\tc\x00\x7f":      `a\nb\r\tc\x00\x7f`,
		"\x1b[31mred":            `\x1b[31mred`,
		"\u009b31m":              `\u009b31m`,
		"é\u202eabc\u2066\u200b": `é\u202eabc\u2066\u200b`,
		"a\u2028b\uffff":         `a\u2028b\uffff`,
		"cut \xe6\x9d here\xff":  `cut \xe6\x9d here\xff`,
	} {
		assert.Equal(t, want, Escape(text))
		assert.Equal(t, want, Escape(want), "escaping twice changes nothing more")
	}
}

func TestEscapeLines(t *testing.T) {
	assert.Equal(t, "a\\r\n\\x1bb\n", EscapeLines("a\r\n\x1bb\n"))
}

func TestOnlyATerminalIsColoured(t *testing.T) {
	t.Setenv("NO_COLOR", "")
	t.Setenv("TERM", "xterm")
	null, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer func() { require.NoError(t, null.Close()) }()

	assert.Equal(t, "x", PaletteFor(&bytes.Buffer{}).Paint(Red, "x"))
	assert.Equal(t, "x", PaletteFor(null).Paint(Red, "x"), "a character device need not be a terminal")
}

func TestEnvironmentTurnsColourOff(t *testing.T) {
	pty, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skip("no pseudo-terminal: ", err)
	}
	defer func() { require.NoError(t, pty.Close()) }()
	if !Is(pty) {
		t.Skip("this system's /dev/ptmx is not itself a terminal")
	}

	for _, c := range []struct{ noColor, term, want string }{
		{"", "xterm", "\x1b[1;31mx\x1b[0m"},
		{"1", "xterm", "x"},
		{"", "dumb", "x"},
	} {
		t.Setenv("NO_COLOR", c.noColor)
		t.Setenv("TERM", c.term)
		assert.Equal(t, c.want, PaletteFor(pty).Paint(Red, "x"))
	}
}
