package explain

import (
	"strconv"
	"strings"
	"unicode/utf16"
)

// quoted is a string in a log, as JSON, logfmt, CSV, Python or JavaScript quotes it.
type quoted struct {
	source  string // with its quotes
	closed  bool   // false if the line ends first
	raw     bool   // its writer escaped nothing
	doubled bool   // its writer doubled quotes, as in CSV and YAML, and escaped nothing else
}

// nextQuote returns the offset at which a quoted string opens, or len(text).
// An apostrophe within a word opens none.
func nextQuote(text string) int {
	for from := range len(text) {
		if c := text[from]; c != '"' && c != '\'' && c != '`' {
			continue
		}
		if from == 0 || strings.IndexByte(" \t:=,([{", text[from-1]) >= 0 || text[from-1] == 'b' && text[from] == '\'' && from > 1 && text[from-2] == ' ' {
			return from
		}
	}
	return len(text)
}

// readQuoted reads the string that opens text.
func readQuoted(text string) quoted {
	mark := text[0]
	doubled := false
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\' && !doubled:
			i++
		case text[i] != mark:
		case i+1 < len(text) && text[i+1] == mark && i > 1:
			doubled = true
			i++
		case i+1 == len(text) || strings.IndexByte(" \t,:;)]}>", text[i+1]) >= 0:
			return quoted{source: text[:i+1], closed: true, doubled: doubled}
		default:
			// This quote opens something, so the string runs to the line's last.
			if body := strings.TrimRight(text, " ,)>"); len(body) > i+1 && body[len(body)-1] == mark {
				return quoted{source: body, closed: true, raw: true}
			}
			return quoted{source: text, raw: true}
		}
	}
	return quoted{source: text, doubled: doubled}
}

// text returns the string's value. It keeps an escape that it does not know,
// since no one language's rules hold for a whole log.
func (q quoted) text() string {
	mark, body := q.source[:1], q.source[1:]
	if q.closed {
		body = body[:len(body)-1]
	}
	if q.raw {
		return body
	}
	if q.doubled {
		return strings.ReplaceAll(body, mark+mark, mark)
	}
	if !strings.Contains(body, `\`) {
		return body
	}
	var out strings.Builder
	out.Grow(len(body))
	for body != "" {
		n := strings.IndexByte(body, '\\')
		switch {
		case n < 0:
			n, _ = out.WriteString(body)
		case n > 0:
			out.WriteString(body[:n])
		case len(body) > 1 && strings.IndexByte("\"'`/", body[1]) >= 0:
			out.WriteByte(body[1])
			n = 2
		default:
			n = unescape(&out, body)
		}
		body = body[n:]
	}
	return out.String()
}

// unescape writes the value of the escape that opens s, and returns its length.
func unescape(out *strings.Builder, s string) int {
	const pair = len(`\ud83d\ude00`)
	if len(s) >= pair && s[1] == 'u' && s[6:8] == `\u` {
		high, _ := strconv.ParseUint(s[2:6], 16, 16)
		low, _ := strconv.ParseUint(s[8:pair], 16, 16)
		if r := utf16.DecodeRune(rune(high), rune(low)); r > 0xffff {
			out.WriteRune(r)
			return pair
		}
	}
	r, multibyte, tail, err := strconv.UnquoteChar(s, 0)
	switch {
	case err != nil:
		out.WriteByte('\\')
		return 1
	case multibyte:
		out.WriteRune(r)
	default:
		out.WriteByte(byte(r))
	}
	return len(s) - len(tail)
}
