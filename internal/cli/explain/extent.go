package explain

import "strings"

// enders are what wrappers and loggers print on the same line after a message.
var enders = []string{
	"\t{", "error details: name", `\nerror details: name`, "#012",
	" [type_url: ", " [total_point_count: ", " [reason: ", " [detail: ", " [links {", " [{'@type'", " [violations {",
	" debug_error_string:", ", Details=[",
}

// notable marks each pair of bytes that changes the nesting, or starts an ender, a
// joint or a wrapper. Looking a pair up is much quicker than trying each phrase.
var notable = func() (pairs [128][128]bool) {
	for _, text := range append([]string{"; ", goWrapper, restWrapper}, enders...) {
		pairs[text[0]][text[1]] = true
	}
	for _, c := range `\"{}` {
		for next := range pairs[c] {
			pairs[c][next] = true
		}
	}
	return pairs
}()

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
	joint, isJSON := -1, isTelemetry(text)
	for i := 0; i < len(text); i++ {
		// Most bytes change nothing, and start nothing.
		for !n.escaped && i+1 < len(text) && !notable[text[i]&127][text[i+1]&127] {
			i++
		}
		if rest := text[i:]; n.outside() {
			switch {
			case hasAnyPrefix(rest, enders...):
				return i
			case strings.HasPrefix(rest, "; "):
				joint = i
			case hasAnyPrefix(rest, goWrapper, restWrapper):
				if joint >= 0 && i-joint < maxContext {
					return joint
				}
				return i
			}
		}
		if n.step(text[i]); isJSON && n.outside() {
			return i + 1
		}
	}
	return len(text)
}

// stillEscaped reports whether a message, with after behind it, is written as
// inside a quoted string.
func stillEscaped(message, after string) bool {
	quote := strings.IndexByte(message, '"')
	return quote > 0 && message[quote-1] == '\\' || quote < 0 && strings.HasPrefix(after, `\n`)
}
