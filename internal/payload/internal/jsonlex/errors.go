package jsonlex

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// Options make a jsontext.Decoder pass invalid UTF-8 on. They also turn off its
// search for repeated names, which our decoders find far more cheaply.
var Options = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Describe names a well-formed value, for a message.
func Describe(raw []byte) string {
	switch jsontext.Value(raw).Kind() {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "the string " + input.Quote(string(Unquote(raw)))
	case '0':
		return "the number " + strings.ReplaceAll(input.Quote(string(raw)), `"`, "")
	}
	return string(raw)
}

// SyntaxError rewords the error of a jsontext.Decoder that started at text.
func SyntaxError(err error, text []byte) *input.Error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, input.ErrTooLarge):
		return &input.Error{Message: input.ErrTooLarge.Error()}
	case !isSyntax || errors.Is(err, io.ErrUnexpectedEOF):
		return &input.Error{Offset: len(bytes.TrimRight(text, " \t\r\n")), Message: input.CutShort}
	}
	offset := min(int(syntax.ByteOffset), len(text))
	// After a comma in an object, the decoder stops at the brace.
	if before := bytes.TrimRight(text[:offset], " \t\r\n"); bytes.HasSuffix(before, []byte(",")) && bytes.HasPrefix(text[offset:], []byte("}")) {
		offset = len(before) - 1
	}
	return &input.Error{Offset: offset, Message: "malformed JSON: " + syntax.Err.Error() + SyntaxHint(text[offset:])}
}

// SyntaxHint names the likely cause of malformed JSON at the start of text.
func SyntaxHint(text []byte) string {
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
