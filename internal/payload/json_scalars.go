package payload

import (
	"bytes"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

// An interner shares the strings that a file repeats, which is nearly all of
// them. It is a cache of fixed size: a newcomer takes its slot.
type interner [4096]string

func (in *interner) intern(text []byte) string {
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

// unquote returns the content of a well-formed JSON string. Unlike jsontext it
// replaces nothing: invalid UTF-8 stays, and a lone surrogate becomes the three
// invalid bytes that stand for it, so that the validator finds both.
func unquote(raw []byte) []byte {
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
	return appendCodePoint(out, r), rest
}

// appendCodePoint is utf8.AppendRune, except that it does not replace a surrogate.
func appendCodePoint(out []byte, r rune) []byte {
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, r)
	}
	return append(out, 0xe0|byte(r>>12), 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
}

func isString(raw []byte) bool { return len(raw) > 0 && raw[0] == '"' }

// bare returns the text of a scalar, which may or may not be quoted.
func bare(raw []byte) []byte {
	if isString(raw) {
		return unquote(raw)
	}
	return raw
}

func describe(raw []byte) string {
	switch jsontext.Value(raw).Kind() {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "the string " + quote(string(unquote(raw)))
	case '0':
		return "the number " + strings.ReplaceAll(quote(string(raw)), `"`, "")
	}
	return string(raw)
}

func (d *decoder) string() string {
	raw := d.scalar("a string")
	if !isString(raw) {
		d.reject(raw, "a string")
		return ""
	}
	return d.strings.intern(unquote(raw))
}

func (d *decoder) bool() bool {
	const want = "true or false"
	raw := d.scalar(want)
	if string(raw) != "true" && string(raw) != "false" {
		d.reject(raw, want)
	}
	return string(raw) == "true"
}

func isNumber(text []byte) bool {
	return jsontext.Value(text).Kind() == '0' && jsontext.Value(text).IsValid()
}

func (d *decoder) double() float64 {
	const want = "a number that fits a double"
	raw := d.scalar("a number")
	text := bare(raw)
	switch string(text) {
	case "NaN":
		return math.NaN()
	case "Infinity":
		return math.Inf(1)
	case "-Infinity":
		return math.Inf(-1)
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil || isString(raw) && !isNumber(text) {
		d.reject(raw, want)
	}
	return f
}

func (d *decoder) int32() int32 { return int32(d.integer(32, "a 32-bit integer")) }

func (d *decoder) int64() int64 {
	if d.peek() == '{' {
		return d.long()
	}
	return d.integer(64, "a 64-bit integer")
}

func (d *decoder) integer(bits int, want string) int64 {
	raw := d.scalar(want)
	n, ok := parseInteger(bare(raw), bits)
	if !ok {
		d.reject(raw, want)
	}
	return n
}

// parseInteger also takes a whole number that is written as 1.0 or 1e3.
func parseInteger(text []byte, bits int) (int64, bool) {
	if n, err := strconv.ParseInt(string(text), 10, bits); err == nil {
		return n, true
	}
	exact, ok := parseExact(text)
	if !ok || !exact.IsInt() {
		return 0, false
	}
	n, err := strconv.ParseInt(exact.Num().String(), 10, bits)
	return n, err == nil
}

// parseExact parses a number without rounding, if it is short enough for that to be cheap.
func parseExact(text []byte) (*big.Rat, bool) {
	exponent := bytes.IndexAny(text, "eE")
	if len(text) > 64 || exponent >= 0 && len(text)-exponent > len("e+000") || !isNumber(text) {
		return nil, false
	}
	return new(big.Rat).SetString(string(text))
}

// long decodes the two halves in which Node.js holds a 64-bit integer.
func (d *decoder) long() int64 {
	start := d.nextOffset()
	d.noteDialect(start, "a Node.js object with an integer in two halves")
	var low, high int32
	halves := 0
	for name := range d.fields(longShape) {
		switch name {
		case "low":
			low, halves = d.int32(), halves+1
		case "high":
			high, halves = d.int32(), halves+1
		case "unsigned":
			d.bool()
		}
	}
	if halves != 2 {
		d.mismatch(start, "a 64-bit integer", "an object")
	}
	return int64(high)<<32 | int64(uint32(low))
}

func (d *decoder) enum(values map[string]int32) int32 {
	const want = "the name or number of an enum value"
	if d.peek() != '"' {
		return int32(d.integer(32, want))
	}
	raw := d.raw()
	n, ok := values[string(bare(raw))]
	if !ok && raw != nil {
		d.fail(d.offset()-len(raw), formatPath(d.path)+": "+unknownEnum(string(bare(raw)), slices.Sorted(maps.Keys(values))))
	}
	return n
}

func unknownEnum(word string, names []string) string {
	return "unknown value " + quote(word) + "; " + suggest(word, names)
}
