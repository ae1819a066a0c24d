package explain

import "strings"

// enders are what wrappers and loggers print on the same line after a message.
var enders = []string{
	"\t{", "error details: name", `\nerror details: name`, "#012",
	" [type_url: ", " [total_point_count: ", " [reason: ", " [detail: ", " [links {", " [{'@type'", " [violations {",
}

// nesting follows the quotes and braces within which labels are shown.
type nesting struct {
	quoted, escaped bool
	braces          int
}

func (n *nesting) step(c byte) {
	switch {
	case n.escaped:
		n.escaped = false
	case c == '\\':
		n.escaped = true
	case c == '"':
		n.quoted = !n.quoted
	case c == '{' && !n.quoted:
		n.braces++
	case c == '}' && !n.quoted && n.braces > 0:
		n.braces--
	}
}

func (n *nesting) outside() bool { return !n.quoted && n.braces == 0 }

func insideLabels(message string) bool {
	var n nesting
	for i := range len(message) {
		n.step(message[i])
	}
	return !n.outside()
}

// messageLen returns how much of text is the message that opens it. The message
// ends at a wrapper's details or at the next of several joined errors, unless
// those words are in a label.
func messageLen(text string) int {
	// maxContext bounds the words that a program puts before a joined error.
	const maxContext = 200
	var n nesting
	joint := -1
	for i := range len(text) {
		if rest := text[i:]; n.outside() && strings.IndexByte("\t \\#e;rg", rest[0]) >= 0 {
			for _, ender := range enders {
				if strings.HasPrefix(rest, ender) {
					return i
				}
			}
			switch {
			case strings.HasPrefix(rest, "; "):
				joint = i
			case strings.HasPrefix(rest, goWrapper), strings.HasPrefix(rest, "googleapi: Error"):
				if joint >= 0 && i-joint < maxContext {
					return joint
				}
				return i
			}
		}
		n.step(text[i])
	}
	return len(text)
}

// stillEscaped reports whether a message, with after behind it, is written as
// inside a quoted string.
func stillEscaped(message, after string) bool {
	quote := strings.IndexByte(message, '"')
	return quote > 0 && message[quote-1] == '\\' || quote < 0 && strings.HasPrefix(after, `\n`)
}
