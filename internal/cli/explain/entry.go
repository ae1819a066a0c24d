package explain

import (
	"bytes"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
)

// Bounds on what one entry of a log keeps in memory.
const (
	maxDrafts  = 128      // replies that a repeat is compared with
	maxDetails = 64 << 10 // bytes around a message that are searched for its details
	maxHeader  = 8 << 10  // bytes of earlier lines that are searched for the kind of call
	maxBreaks  = 16       // line breaks in one message
	maxChain   = 500      // lines from a Python exception to the one that it caused
)

// entry holds the replies of one entry of a log, which later lines may repeat
// or add details to.
type entry struct {
	carried
	drafts []*draft
	last   *draft   // takes the details that follow
	open   *draft   // its message reached the end of the last line
	held   []string // lines that may prove to be the rest of open's message
	before []byte   // the text before the first message
	marks  marks
	chain  int // how many more lines belong to a chained Python exception

	messageDepth int // the depth in JSON of the first message
}

// carried is what outlasts an entry.
type carried struct {
	done   []Found
	line   int // the entry's first
	indent int // of that line

	header      []byte // the lines since the last one with a time or a reply
	timedLine   string // the last line that had a time
	lastMessage string

	format format
	depth  int  // of open JSON objects
	closed bool // an object has just closed
}

// format is the kind of document that spans the entry's lines, if any.
type format int

const (
	plainLines format = iota
	indentedJSON
	yamlDocument
)

// close ends the entry, and reads its replies.
func (e *entry) close() {
	if len(e.drafts) > 0 || e.marks.has(markLoss) {
		e.done = append(e.done, e.replies()...)
	}
	if len(e.drafts) > 0 || e.format != plainLines || len(e.header) > maxHeader {
		e.header = e.header[:0]
	} else {
		e.header = append(e.header, e.before[:min(len(e.before), maxHeader)]...)
	}
	clear(e.drafts)
	*e = entry{carried: e.carried, before: e.before[:0], drafts: e.drafts[:0]}
}

// begin closes the entry, and starts another with the line.
func (e *entry) begin(line logLine) {
	e.close()
	e.line, e.indent, e.format, e.depth, e.closed = line.number, indentOf(line.text), plainLines, 0, false
	switch {
	case line.text == "---":
		e.format = yamlDocument
	case strings.HasSuffix(line.text, "{"):
		e.format = indentedJSON
	}
	if hasTime(line.text) {
		e.header = e.header[:0]
		// A time in a line with a message may be one that the message quotes.
		if !line.marks.has(markMessage) || startsWithTime(line.text) {
			e.timedLine = line.text
		}
	}
}

// goesOn reports whether a line belongs to the entry.
func (e *entry) goesOn(line logLine) bool {
	text := strings.TrimSpace(line.text)
	switch {
	case e.format == indentedJSON && e.depth > 0 && (indentOf(line.text) > 0 || continuation(text)) && !startsWithTime(text):
		return true
	case e.format == yamlDocument && (indentOf(line.text) > 0 || isYAMLField(line)):
		return true
	case len(e.drafts) == 0:
		return false
	case !line.marks.mayHoldReply() && line.marks.has(markChain):
		e.chain = maxChain
	}
	if e.chain > 0 {
		e.chain--
		return true
	}
	if text == "{" && e.depth <= 0 {
		return indentOf(line.text) > e.indent
	}
	return indentOf(line.text) > e.indent || line.marks.has(markTrail) || continuation(text)
}

// continuation reports whether text is a line that wrappers print after a message.
func continuation(text string) bool {
	if key, ok := strings.CutPrefix(text, `"`); ok {
		key = strings.TrimPrefix(key, "@")
		return hasAnyPrefix(key[len(word(key)):], `":`, `" :`)
	}
	return text == "[" || hasAnyPrefix(text, "]", "}", ">", ")", ",", "More details:", "Details:", "Reason: ", "debug_error_string",
		"value: ", "type_url: ", "reason: ", "domain: ", "code: ", "details: ", "errors {", "metadata {", "links {") && !strings.HasPrefix(text, "> ")
}

// isYAMLField reports whether a line is a top-level field of a log entry as gcloud prints it.
func isYAMLField(line logLine) bool {
	key := word(line.text)
	return key != "" && strings.HasPrefix(line.text[len(key):], ":") && (key == "textPayload" || !line.marks.has(markMessage))
}

// restates reports whether the text before a message says that it tells of the same failure again.
func restates(lead string) bool {
	return containsAny(lead, "Caused by: ", "debug_error_string", "grpc_message", "name = DebugInfo") ||
		strings.HasSuffix(strings.TrimRight(lead, `" :=`), "detail")
}

// add takes a draft, unless it repeats one. Lead is the text before it.
func (e *entry) add(d *draft, lead string) {
	e.chain, e.held, e.open = 0, nil, d
	i := slices.IndexFunc(e.drafts, d.repeats)
	switch {
	case i >= 0:
		e.last = e.drafts[i]
		e.last.absorb(d)
	case e.last != nil && e.last.insideSummary:
		e.last.message += "; " + d.message[:min(len(d.message), max(0, maxDetails-len(e.last.message)))]
	case e.last != nil && (restates(lead) || d.vague || e.last.vague):
		e.last.absorb(d)
	default:
		if len(e.drafts) == maxDrafts {
			e.close()
			e.open = d
		}
		if len(e.drafts) == 0 {
			// The room is for a summary and a logger's fields.
			d.details.Grow(len(e.before) + 192)
			d.details.Write(e.before)
			d.insideSummary = bytes.Contains(e.before, []byte(`"summary"`)) && !strings.HasPrefix(d.message, reply.Preamble)
			e.messageDepth = e.depth
		}
		e.drafts, e.last = append(e.drafts, d), d
	}
}

// note keeps text that surrounds a message, for the details that it may hold.
func (e *entry) note(text string) {
	if e.last == nil {
		e.before = append(e.before, text[:min(len(text), maxDetails-len(e.before))]...)
	} else {
		e.last.details.WriteString(text[:min(len(text), maxDetails-e.last.details.Len())])
	}
}

// noteSyntax is note for text outside any string. It ends the entry between two
// objects of a JSON array.
func (e *entry) noteSyntax(text string) {
	from := 0
	for i := range len(text) {
		switch text[i] {
		case '}':
			e.depth, e.closed = e.depth-1, true
		case '{':
			if e.closed && e.endsAtObject() {
				e.note(text[from:i])
				e.close()
				from = i
			}
			e.depth, e.closed = e.depth+1, false
		case ',', ' ', '\t', '\n':
		default:
			e.closed = false
		}
	}
	e.note(text[from:])
}

// endsAtObject reports whether the object that has just closed was a whole entry.
func (e *entry) endsAtObject() bool {
	if len(e.drafts) > 0 {
		return e.depth < e.messageDepth && !e.last.insideSummary
	}
	// Cloud Logging's API puts its entries in an array inside one object.
	return e.depth == 0 || e.depth == 1 && bytes.Contains(e.before, []byte(`"insertId"`))
}

// extend reports whether a line is the next line of the open message, and if
// so adds it.
func (e *entry) extend(line string) bool {
	d := e.open
	if d == nil || d.breaks >= maxBreaks || strings.HasPrefix(line, "error details: ") || startsWithTime(line) ||
		holds(line, markWrapper) || strings.Contains(line, reply.Preamble) {
		return false
	}
	if d.quote != "" {
		line = readQuoted(d.quote + line).text()
	}
	awaited := d.awaits(line)
	if !awaited && !insideLabels(d.message) {
		e.open = nil
		return false
	}
	d.breaks++
	e.held = append(e.held, line)
	joined := d.message + "\n" + strings.Join(e.held, "\n")
	end := messageLen(joined)
	// Open labels hold a line break only if they close; else the log cut them short.
	if whole := d.trim(joined[:end]); !awaited && (insideLabels(whole) || reply.Parse(codes.Unknown, whole, nil, 0).Cut) {
		return !holds(line, markMessage|markCode)
	}
	d.message, e.held = joined[:end], nil
	e.note(joined[end:] + "\n")
	return true
}
