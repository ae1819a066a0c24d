// Package jsonlex converts JSON's strings and numbers without changing them. JSON
// libraries replace invalid UTF-8 and round large numbers, and the rules must see both.
package jsonlex

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

// An Interner shares the strings that a file repeats, which is nearly all of
// them. It is a cache of fixed size: a new string replaces the one in its slot.
type Interner [4096]string

// Intern returns text as a string.
func (in *Interner) Intern(text []byte) string {
	const longest = 256
	if len(text) > longest {
		return string(text)
	}
	slot := &in[xxh3.Hash(text)%uint64(len(in))]
	if *slot != string(text) {
		*slot = string(text)
	}
	return *slot
}

// Unquote returns the content of a well-formed JSON string. Invalid UTF-8 stays,
// and a lone surrogate becomes the three invalid bytes that stand for it.
func Unquote(raw []byte) []byte {
	text := raw[1 : len(raw)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	out := make([]byte, 0, len(text))
	for {
		plain, rest, found := bytes.Cut(text, []byte{'\\'})
		out = append(out, plain...)
		switch {
		case !found:
			return out
		case rest[0] == 'u':
			out, text = appendEscapedRune(out, rest[1:])
		default:
			out, text = append(out, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, rest[0])]), rest[1:]
		}
	}
}

// appendEscapedRune decodes what follows `\u`: four hex digits, and the other half of a surrogate pair.
func appendEscapedRune(out, text []byte) (_, rest []byte) {
	hex := func(digits []byte) rune {
		n, _ := strconv.ParseUint(string(digits[:4]), 16, 16)
		return rune(n)
	}
	r, rest := hex(text), text[4:]
	if utf16.IsSurrogate(r) && bytes.HasPrefix(rest, []byte(`\u`)) {
		if pair := utf16.DecodeRune(r, hex(rest[2:])); pair != utf8.RuneError {
			return utf8.AppendRune(out, pair), rest[6:]
		}
	}
	return AppendCodePoint(out, r), rest
}

// AppendCodePoint is utf8.AppendRune, except that it does not replace a surrogate.
func AppendCodePoint(out []byte, r rune) []byte {
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, r)
	}
	return append(out, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}

// AppendQuoted appends s as a JSON string, and leaves invalid UTF-8 as it is.
func AppendQuoted(out []byte, s string) []byte {
	out = append(out, '"')
	for _, c := range []byte(s) {
		if c < ' ' || c == '"' || c == '\\' {
			out = fmt.Appendf(out, `\u%04x`, c)
		} else {
			out = append(out, c)
		}
	}
	return append(out, '"')
}

// AppendFloat appends f as protojson would: NaN and the infinities are strings.
func AppendFloat(out []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(out, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(out, `"-Infinity"`...)
	}
	return strconv.AppendFloat(out, f, 'g', -1, 64)
}

// IsString reports whether a value is a string.
func IsString(raw []byte) bool { return len(raw) > 0 && raw[0] == '"' }

// Bare returns the text of a well-formed scalar, which may or may not be quoted.
func Bare(raw []byte) []byte {
	if IsString(raw) {
		return Unquote(raw)
	}
	return raw
}

func isNumber(text []byte) bool {
	return jsontext.Value(text).Kind() == '0' && jsontext.Value(text).IsValid()
}

// Float converts a well-formed scalar: a number, quoted or not, or protojson's
// name for NaN or an infinity.
func Float(raw []byte) (f float64, ok bool) {
	text := Bare(raw)
	switch string(text) {
	case "NaN":
		return math.NaN(), true
	case "Infinity":
		return math.Inf(1), true
	case "-Infinity":
		return math.Inf(-1), true
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return f, err == nil && (!IsString(raw) || isNumber(text))
}

// Int parses an integer of the given size. It also takes one that is written as 1.0 or 1e3.
func Int(text []byte, bits int) (int64, bool) {
	n, err := strconv.ParseInt(string(text), 10, bits)
	if err != nil {
		n, err = strconv.ParseInt(wholeDigits(text), 10, bits)
	}
	return n, err == nil
}

// Uint is Int for an unsigned integer.
func Uint(text []byte, bits int) (uint64, bool) {
	n, err := strconv.ParseUint(string(text), 10, bits)
	if err != nil {
		n, err = strconv.ParseUint(wholeDigits(text), 10, bits)
	}
	return n, err == nil
}

// wholeDigits returns a whole number in plain decimal, and "" for any other text.
func wholeDigits(text []byte) string {
	if exact, ok := Exact(text); ok && exact.IsInt() {
		return exact.Num().String()
	}
	return ""
}

// Exact parses a number without rounding, if it is short enough for that to be cheap.
func Exact(text []byte) (*big.Rat, bool) {
	exponent := bytes.IndexAny(text, "eE")
	if len(text) > 64 || exponent >= 0 && len(text)-exponent > len("e+000") || !isNumber(text) {
		return nil, false
	}
	return new(big.Rat).SetString(string(text))
}

// NextToken returns the offset of the first name or value at or after from.
func NextToken(text []byte, from int) int {
	return len(text) - len(bytes.TrimLeft(text[from:], " \t\r\n,:"))
}
