package payload

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// syntaxFlaw words an error of a jsontext.Decoder that started at text.
func syntaxFlaw(err error, text []byte) flaw {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return flaw{message: errTooLarge.Error()}
	case !isSyntax || errors.Is(err, io.ErrUnexpectedEOF):
		return flaw{offset: len(bytes.TrimRight(text, " \t\r\n")), message: cutShort}
	}
	offset := min(int(syntax.ByteOffset), len(text))
	return flaw{offset: offset, message: "malformed JSON: " + syntax.Err.Error() + syntaxHint(text[offset:])}
}

// syntaxHint names the likely cause of malformed JSON at the start of text.
func syntaxHint(text []byte) string {
	text = text[:min(len(text), 200)]
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return bytes.HasPrefix(text, []byte(p)) })
	}
	rest := bytes.TrimLeft(text[min(1, len(text)):], " \t\r\n")
	switch {
	case has(",") && len(rest) > 0 && (rest[0] == '}' || rest[0] == ']'):
		return "; JSON allows no trailing comma"
	case has("//", "/*", "#"):
		return "; JSON allows no comments"
	case has("'", "\u201c", "\u201d", "\u2018"):
		return "; JSON strings take straight double quotes"
	case has("```"):
		return "; remove the Markdown fence"
	case has("NaN", "Infinity"):
		return `; write "NaN", "Infinity" and "-Infinity" in quotes`
	case has("True", "False", "None"):
		return "; this is Python's spelling, so print the value with json.dumps"
	case len(text) > 2 && text[0] == 0 && text[1] != 0 && text[2] == 0:
		return "; if this is UTF-16, save it with a byte order mark, or as UTF-8"
	case has("\u00a0"):
		return "; replace the non-breaking space with a plain one"
	}
	return ""
}

// protoPrefix matches how the protobuf library starts an error. Its position is
// within a fragment, so it would mislead.
var protoPrefix = regexp.MustCompile(`^proto:[\s\x{a0}]*(syntax error )?(\(line \d+:\d+\): )?`)

func protoMessage(err error) string {
	quoted := quote(protoPrefix.ReplaceAllString(err.Error(), ""))
	return strings.ReplaceAll(strings.TrimSuffix(quoted[1:], `"`), `\"`, `"`)
}
