package explain

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tsgate/tsgate/internal/reply"
)

// Bounds on one line that is put together from many.
const (
	maxFoldedBytes = 1 << 20
	maxFoldedLines = 10_000
)

// logLine is a line as its program wrote it, which may have been pasted as several.
type logLine struct {
	text   string
	number int // of the line in which a message starts, or else of the first
	marks  marks
	// blankAfter is set if blank lines follow, which are not given as lines of their own.
	blankAfter bool
}

// unfolder joins the lines into which a terminal, a web page or YAML has folded
// a long one. Nothing marks a fold, so it goes by the lines' widths and words.
// A wrong join adds stray words to a reason, but a missed one loses the rest of
// a reply. So it joins unless it has a reason not to.
type unfolder struct {
	lines  []string
	number int
	marks  marks
	size   int
	// messageLines counts the lines from the one in which a message starts.
	messageLines int
	// blankAfter is set if blank lines have come since the last of lines.
	blankAfter bool
	// blockIndent is the least indentation of the text of a YAML block, or 0 outside one.
	blockIndent int

	// The rest describes lines[:measured]. Most lines never need it.
	measured int
	width    int // of the widest line
	nesting  brackets
	tail     string // the end of the text, squeezed
}

// add takes the next line. If that starts a new one, add returns the line before it.
func (u *unfolder) add(text string, number int) (done logLine, ok bool) {
	if len(u.lines) > 0 && strings.HasPrefix(u.lines[0], "> ") {
		// Markdown repeats its mark of a quotation on every line.
		if rest, quoted := strings.CutPrefix(text, "> "); quoted && !sameStart(u.lines[0][2:], rest) {
			text = rest
		}
	}
	blank := indentOf(text) == len(text)
	// People who lay a reply out by hand put blank lines between its pieces.
	if blank && u.messageLines > 0 && endsWithAny(strings.TrimRight(u.lines[len(u.lines)-1], " "), ":;}") {
		u.blankAfter = true
		return done, false
	}
	m, leavesBlock := marksOf(text), !blank && indentOf(text) < u.blockIndent
	if len(u.lines) > 0 && (leavesBlock || !u.continues(text, m)) {
		done, ok = u.flush()
	}
	if u.blankAfter = false; leavesBlock {
		u.blockIndent = 0
	}
	if u.blockIndent == 0 && hasAnySuffix(text, ": >", ": >-", ": |", ": |-") && yamlBlockKey.MatchString(text) {
		u.blockIndent = indentOf(text) + 1
	}
	if len(u.lines) == 0 || u.messageLines == 0 && m.has(markMessage) {
		u.number = number
	}
	if u.messageLines > 0 || m.has(markMessage) {
		u.messageLines++
	}
	u.lines, u.marks, u.size = append(u.lines, text), u.marks|m, u.size+len(text)
	return done, ok
}

// flush returns the line that is being put together, if any.
func (u *unfolder) flush() (done logLine, ok bool) {
	if len(u.lines) == 0 {
		return done, false
	}
	done = logLine{u.lines[0], u.number, u.marks, u.blankAfter}
	if len(u.lines) > 1 {
		done.text = join(u.lines)
		done.marks = marksOf(done.text)
	}
	*u = unfolder{lines: u.lines[:0], blockIndent: u.blockIndent}
	return done, true
}

// continues reports whether next, which holds the marks m, is the rest of the last line.
func (u *unfolder) continues(next string, m marks) bool {
	first, last := u.lines[0], strings.TrimRight(u.lines[len(u.lines)-1], " ")
	text := trimIndent(next)
	if text == "" || u.size+len(next) > maxFoldedBytes || len(u.lines) == maxFoldedLines || u.startsAnother(text, last, m) {
		return false
	}
	if u.blankAfter {
		return opensSeries.MatchString(text) || strings.HasSuffix(last, reply.Preamble+":") && !m.has(markWrapper) && m.has(markOwn)
	}
	u.measure()
	indented := indentOf(next) > indentOf(first)
	switch {
	case indented && opensYAMLString(first) && !yamlKey.MatchString(text):
		return true
	case indentOf(next) > 1 && endsWithAny(last, "{[") && !u.nesting.quoted && (u.messageLines == 0 || continuation(text)):
		return false // indented JSON
	case u.messageLines == 0 && !u.nesting.open() && endsTrailer(first, last):
		return hasAnyPrefix(text, "~", "[", "{", "errors:") && isFrame(first)
	case indentOf(first) > 0 && !indented && hasAnySuffix(last, `",`, "',") && !u.nesting.open():
		return false // the next field of an object
	}
	full, even := u.geometry(next)
	switch {
	case u.spansPhrase(text) || even && !isFrame(next) || u.nesting.quoted && full:
		return true
	case isFrame(next) || startsWithLevel(text):
		return false
	case u.nesting.open():
		// Either the line was folded, or its logger cut it short.
		return full || indented || endsWithAny(last, ",:;=") || u.messageLines > 0 && !startsReply(text, m)
	case continuation(text) && (indentOf(next) > 0 || !strings.ContainsAny(text[:1], ".,)]}")) || text == "{" || text == "---":
		return false
	case u.messageLines == 0:
		// Without a client's own prefix, a message can start only at a line's start or after a colon.
		bare := !m.has(markWrapper) && (startsReply(text, m) || m&markMessage == markVague && len(u.lines) == 1)
		return endsWithAny(last, ":=") && !indented || full && !bare
	default:
		return u.continuesMessage(text, m, full, indented)
	}
}

// continuesMessage is for a last line that ends in a message, outside any quote or bracket.
func (u *unfolder) continuesMessage(text string, m marks, full, indented bool) bool {
	untrimmed := u.lines[len(u.lines)-1]
	switch last := strings.TrimRight(untrimmed, " "); {
	case awaitsMore(last) || strings.ContainsAny(text[:1], ".,:;)]}") || indexesAlone.MatchString(text):
		return true
	case full && last != untrimmed && !m.has(markWrapper) && !sameStart(reply.Preamble, text):
		return true // some programs leave the space at the end of the line
	case startsReply(text, m) && (m.has(markWrapper) || !full || u.messageLines == 1 || reply.EndsWhole(last)):
		return false
	case endsWithAny(last, `"`) || reply.EndsWhole(last):
		// After what may be the end, only another sentence, a detail or the rest of a name can follow.
		return (full || indented) && (u.messageLines > 1 || strings.ContainsAny(text[:1], "([") || endsWithAny(last, ".") && startsName(text))
	default:
		return full || indented || u.messageLines > 1
	}
}

// startsAnother is the quick test that most lines of a log pass.
func (u *unfolder) startsAnother(text, last string, m marks) bool {
	first := u.lines[0]
	if first == "---" || len(first) == indentOf(first) || isGoFrame(first) || isGoFrame(text) || startsWithTime(text) {
		return true
	}
	if endsWithAny(last, "}") && strings.HasPrefix(text, "go.opentelemetry.io/") {
		return true // the stack trace under a Collector's error
	}
	if startsLike(text, "lines 9") || strings.HasPrefix(text, "Hint: Some lines were") {
		return true // what less and systemctl print under a log
	}
	// The parts of a reply may start alike, and so may its preamble and a later sentence.
	if endsWithAny(last, ":;(") || strings.HasSuffix(last, `\"`) || strings.HasPrefix(text, "One or more ") && strings.HasSuffix(last, "order.") {
		return false
	}
	return sameStart(first, text) || m.has(markWrapper) && sameStart(last, text)
}

// endsTrailer reports whether the lines are a whole frame or detail of the kind that follows a message.
func endsTrailer(first, last string) bool {
	return (endsWithAny(last, `)]}>"`) || strings.HasSuffix(last, " more")) && (isFrame(first) || continuation(first))
}

// awaitsMore reports whether a line ends where no message can: at a separator, or at a wrapper's HTTP status.
func awaitsMore(last string) bool {
	return endsWithAny(last, ":;=,") || startsLike(lastBytes(last, len(": 400")), ": 999") || len(last) == len("400") && startsLike(last, "999")
}

// startsName reports whether text may be the rest of a dotted name.
func startsName(text string) bool {
	return 'a' <= text[0] && text[0] <= 'z' && strings.ContainsAny(word(text), "./_")
}

// startsReply reports whether a line, which holds the marks m, reads as a reply of its own.
func startsReply(text string, m marks) bool {
	if !m.has(markMessage) {
		return false
	}
	if m.has(markWrapper) || strings.Contains(text, reply.Preamble) {
		return true
	}
	start, _ := reply.Locate(text)
	return start == 0 && 'A' <= text[0] && text[0] <= 'Z' && (text[1] > 'Z' || text[1] == ' ') && !containsAny(text, "; ", ": timeSeries[")
}

func (u *unfolder) measure() {
	for _, line := range u.lines[u.measured:] {
		u.width = max(u.width, widthOf(line))
		u.nesting.read(line)
		u.tail = lastBytes(u.tail+squeeze(lastBytes(line, 2*reach)), reach)
	}
	u.measured = len(u.lines)
}

// geometry reports two signs that the last line was folded. It is full if next's first
// word would not have fitted on it. It is even if it is exactly as wide as the lines on
// both sides, as in a terminal.
func (u *unfolder) geometry(next string) (full, even bool) {
	last, nextWidth := widthOf(u.lines[len(u.lines)-1]), widthOf(next)
	word, _, _ := strings.Cut(strings.TrimLeft(next, " "), " ")
	// A page in a proportional font folds at widths that differ by about this much.
	slack := last / 8
	full = last+1+len(word)+slack > max(u.width, nextWidth)
	return full, u.width == last && nextWidth == u.width && last >= minWidth
}

// minWidth is the narrowest terminal. Lines that are even but narrower are a list.
const minWidth = 16

// spansPhrase reports whether a known phrase runs over the break before text.
func (u *unfolder) spansPhrase(text string) bool {
	around, found := phraseAround(u.tail, squeeze(text[:min(len(text), reach)]))
	if around.startsMessage && u.messageLines == 0 {
		u.messageLines = 1
	}
	return found
}

// widthOf returns the columns that a line takes.
func widthOf(line string) int { return utf8.RuneCountInString(line) }

// brackets follows the double quotes and brackets of a line.
type brackets struct {
	quoted, escaped bool
	depth           int
}

func (b *brackets) open() bool { return b.quoted || b.depth > 0 }

func (b *brackets) read(text string) {
	for i := range len(text) {
		switch c := text[i]; {
		case b.escaped:
			b.escaped = false
		case c == '\\':
			b.escaped = true
		case c == '"':
			b.quoted = !b.quoted
		case b.quoted:
		case c == '{' || c == '(' || c == '[':
			b.depth++
		case c == '}' || c == ')' || c == ']':
			b.depth = max(0, b.depth-1)
		}
	}
}

// sameStart reports whether two lines start alike apart from their digits, as the
// lines of one logger do.
func sameStart(a, b string) bool {
	const enough = 8
	a, b = trimIndent(a), trimIndent(b)
	if len(a) < enough || len(b) < enough {
		return false
	}
	for i := range enough {
		if a[i] != b[i] && (!isDigit(a[i]) || !isDigit(b[i])) {
			return false
		}
	}
	return true
}

// isFrame reports whether a line is a frame of a stack trace, or introduces one.
func isFrame(line string) bool {
	text := trimIndent(line)
	if indentOf(line) > 1 || strings.HasPrefix(line, "\t") {
		return hasAnyPrefix(text, "at ", "... ", `File "`, "status = ", "details = ", "debug_error_string", "Suppressed: ")
	}
	return hasAnyPrefix(text, "Caused by: ", "Traceback (", "error details: ")
}

// isGoFrame reports whether a line is the place of a frame in Go's stack trace.
func isGoFrame(line string) bool {
	end := len(line)
	for end > 0 && isDigit(line[end-1]) {
		end--
	}
	return end < len(line) && strings.HasSuffix(line[:end], ".go:") && !containsAny(trimIndent(line), " ", "\t")
}

func startsWithLevel(text string) bool {
	return strings.ContainsAny(text, " :") && hasAnyPrefix(strings.TrimPrefix(text, "["), "ERROR", "WARN", "INFO", "DEBUG", "SEVERE", "FATAL", "E! ", "W! ", "I! ")
}

var (
	yamlKey      = regexp.MustCompile(`^(?:- )?[a-z][\w.]*:(?: ['"]|$)`)
	yamlBlockKey = regexp.MustCompile(`^[ -]*[a-z][\w.]*: [>|]-?$`)
	// opensSeries matches a line that starts with a list of indexes or a resource's labels.
	opensSeries  = regexp.MustCompile(`^(?:timeSeries\[|[a-z][a-z0-9_]+\{)`)
	indexesAlone = regexp.MustCompile(`^timeSeries\[[\d,-]+\];? *$`)
)

// opensYAMLString reports whether a line is a YAML key with a quoted value.
func opensYAMLString(line string) bool {
	key, value, _ := strings.Cut(strings.TrimLeft(line, " -"), ": ")
	return len(key) < 40 && !strings.ContainsAny(key, ` "`) && hasAnyPrefix(value, `"`, "'") && !hasAnySuffix(line, `",`, "',")
}
