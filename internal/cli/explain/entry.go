package explain

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
)

// Bounds on what one entry of a log keeps in memory.
const (
	maxDrafts  = 32       // replies that a repeat is compared with
	maxDetails = 64 << 10 // bytes after a message that are searched for its details
	maxBreaks  = 16       // line breaks in one message
	maxChain   = 500      // lines from a Python exception to the one that it caused
)

// entry holds the replies of one entry of a log, which later lines may repeat
// or add details to.
type entry struct {
	drafts []*draft
	done   []*draft // of earlier entries, ready to be read
	last   *draft   // takes the details that follow
	open   *draft   // its message reached the end of the last line
	held   []string // lines that may prove to be the rest of open's message
	indent int      // of the entry's first line
	chain  int      // how many more lines belong to a chained Python exception
}

func (e *entry) close() {
	*e = entry{done: append(e.done, e.drafts...), indent: e.indent}
}

var (
	// continuation matches the lines that wrappers print after a message.
	continuation = regexp.MustCompile(`^(?:[\]}>),]|\[$|"[@\w.]+" ?:|(?:More d|D)etails:|Reason: |debug_error_string|` +
		`(?:value|type_url|reason|domain|code|details): |(?:errors|metadata|links) \{)`)
	// continuationMarks may follow a prefix that the logger gives every line.
	continuationMarks = []string{"Caused by: ", "error details: name", "_point_count", "\tat ", `\tat `, "#011at "}
	chainMarks        = []string{"was the direct cause of", "During handling of the above"}
	// nextObject stands between two entries of a JSON array on one line.
	nextObject = regexp.MustCompile(`\}\s*,\s*\{\s*$`)
	// restatement precedes a message that tells again of the same failure.
	restatement = regexp.MustCompile(`Caused by: |debug_error_string|grpc_message|\bdetail"? ?[:=] ?$|name = DebugInfo`)
)

// goesOn reports whether a line belongs to the entry.
func (e *entry) goesOn(line string) bool {
	if len(e.drafts) == 0 {
		return false
	}
	text := strings.TrimSpace(line)
	if containsAny(text, chainMarks) && !mayHoldReply(text) {
		e.chain = maxChain
	}
	if e.chain > 0 {
		e.chain--
		return true
	}
	if indentOf(line) > e.indent || continuation.MatchString(text) {
		return true
	}
	if start, ok := findStart(text); ok {
		// A reply of the line's own may come after a trace of other causes.
		text = text[:min(start.wrapper, 200)]
	}
	return containsAny(text, continuationMarks) || strings.Contains(text, "... ") && strings.Contains(text, " more")
}

// add takes a draft, unless it repeats one. Lead is the text before it.
func (e *entry) add(d *draft, lead string) {
	e.chain, e.held, e.open = 0, nil, d
	restates := e.last != nil && (restatement.MatchString(lead) || d.vague || e.last.vague)
	i := slices.IndexFunc(e.drafts, d.repeats)
	switch {
	case i >= 0:
		e.last = e.drafts[i]
		e.last.absorb(d)
	case restates:
		e.last.absorb(d)
	default:
		if len(e.drafts) == maxDrafts {
			e.done, e.drafts = append(e.done, e.drafts[0]), e.drafts[1:]
		}
		e.drafts, e.last = append(e.drafts, d), d
	}
}

// note keeps text that follows a message, for the details that it may hold.
func (e *entry) note(text string) {
	if e.last == nil {
		return
	}
	if strings.Contains(text, "{") && nextObject.MatchString(text) && !strings.Contains(e.last.details.String(), "@type") {
		e.close()
		return
	}
	e.last.details.WriteString(text[:min(len(text), maxDetails-e.last.details.Len())])
}

// extend reports whether a line is the next line of the open message, and if
// so adds it.
func (e *entry) extend(line string) bool {
	d := e.open
	if d == nil || d.breaks >= maxBreaks ||
		hasWrapper(line) || strings.Contains(line, reply.Preamble) || strings.HasPrefix(line, "error details: ") {
		return false
	}
	if d.quote != "" {
		line = readQuoted(d.quote + line).text()
	}
	awaited := d.awaits(line)
	if !awaited && !insideLabels(d.message) {
		return false
	}
	d.breaks++
	e.held = append(e.held, line)
	joined := d.message + "\n" + strings.Join(e.held, "\n")
	end := messageLen(joined)
	// Open labels hold a line break only if they close; else the log cut them short.
	if whole := d.trim(joined[:end]); !awaited && (insideLabels(whole) || reply.Parse(codes.Unknown, whole, nil, 0).Cut) {
		return !mayHoldReply(line)
	}
	d.message, e.held = joined[:end], nil
	e.note(joined[end:] + "\n")
	return true
}

func containsAny(s string, marks []string) bool {
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(s, mark) })
}
