// Package explain finds the service's replies in logs and pasted errors, and
// says what each cause cost and how to fix it.
package explain

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a log. Its length has none.
const (
	maxLine = 16 << 20
	// maxDepth is how many times a message may have been quoted.
	maxDepth = 8
)

// Scan yields the replies in a log, in order and each once, however often its
// wrapper repeats it. An error ends the sequence.
func Scan(log io.Reader) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		lines := bufio.NewScanner(transform.NewReader(log, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, maxLine)
		lines.Split(splitLines())
		var s scanner
		drain := func() bool {
			for _, found := range s.done {
				if !yield(found, nil) {
					return false
				}
			}
			s.done = s.done[:0]
			return true
		}
		for s.err == nil && lines.Scan() {
			s.take(lines.Text())
			if !drain() {
				return
			}
		}
		s.finish()
		if !drain() {
			return
		}
		switch err := lines.Err(); {
		case s.err != nil:
			yield(Found{}, s.err)
		case errors.Is(err, bufio.ErrTooLong):
			yield(Found{}, fmt.Errorf("line %d is longer than %d MiB", s.taken+1, maxLine>>20))
		case err != nil:
			yield(Found{}, err)
		}
	}
}

// splitLines returns a bufio.ScanLines for which a CR alone ends a line too.
func splitLines() bufio.SplitFunc {
	searched := 0 // of the line in hand, which is offered again after each read
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		if n := bytes.IndexAny(data[searched:], "\r\n"); n >= 0 {
			searched += n
		} else {
			searched = len(data)
		}
		line, rest := data[:searched], data[searched:]
		// A CRLF that passes through a terminal gains another CR.
		switch after := bytes.TrimPrefix(bytes.TrimPrefix(rest, []byte("\r")), []byte("\r")); {
		case len(after) == 0 && !atEOF || len(data) == 0:
			return 0, nil, nil
		case len(after) > 0 && after[0] == '\n':
			advance = len(data) - len(after) + 1
		default:
			advance = min(len(line)+1, len(data))
		}
		searched = 0
		return advance, line, nil
	}
}

// scanner reads a log as entries: a line, and the lines that go on from it, such
// as a stack trace. A quoted string that may hold a reply is decoded and read as
// a log in its turn, so no log format is parsed as such.
type scanner struct {
	entry
	unfolder      unfolder
	taken         int    // how many lines have been read
	number        int    // of the current line
	previous      string // the line before it
	previousMarks marks
	entered       int  // how many quoted strings have been entered
	onTopic       bool // the current line speaks of metrics

	nonBlank int    // how many lines hold anything
	first    string // the first of them
	drafted  bool   // some reply was drafted
	err      error
}

// place is where a piece of text stands.
type place struct {
	depth  int
	origin int // tells the quoted strings apart; 0 is the log itself
	// lead is the text before the quoted string, which may give the code.
	lead string
}

var colours = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")

// take reads the next line of the log, which may be a piece of a folded one.
func (s *scanner) take(text string) {
	s.taken++
	if strings.Contains(text, "\x1b[") {
		text = colours.ReplaceAllString(text, "")
	}
	// A web page keeps runs of spaces by making them non-breaking.
	text = strings.ReplaceAll(text, "\u00a0", " ")
	if line, ok := s.unfolder.add(text, s.taken); ok {
		s.read(line)
		// A live log may not give another line for a while, so an entry ends as early as it can.
		if len(s.drafts) > 0 && s.chain == 0 && startsWithTime(text) && !s.unfolder.marks.has(markTrail|markChain) {
			s.close()
		}
	}
}

func (s *scanner) read(line logLine) {
	text := line.text
	s.number = line.number
	if strings.TrimSpace(text) == "" {
		s.open = nil
		return
	}
	if s.nonBlank++; s.nonBlank == 1 {
		s.first = text
	}
	if !s.extend(text) {
		if !s.goesOn(line) {
			s.begin(line)
		}
		switch {
		case line.marks.mayHoldReply() || line.marks.has(markLoss) || s.previousMarks.has(markCode):
			s.onTopic = line.marks.has(markTopic)
			s.pieces(text, s.previous, place{})
		case s.format == indentedJSON:
			s.noteSyntax(text)
			s.note("\n")
		default:
			s.note(text)
			s.note("\n")
		}
		s.marks |= line.marks
	}
	if s.previous, s.previousMarks = text, line.marks; line.blankAfter {
		s.open = nil
	}
}

// finish ends the log. A log of one line was offered as an error, so its words
// need not be the service's own.
func (s *scanner) finish() {
	if line, ok := s.unfolder.flush(); ok && s.err == nil {
		s.read(line)
	}
	if s.nonBlank == 1 && !s.drafted && !s.marks.has(markLoss) {
		s.add(&draft{line: s.number, message: s.first, needsProof: true}, "")
	}
	s.close()
}

// block reads the text of a quoted string.
func (s *scanner) block(text string, at place) {
	if at.depth > maxDepth {
		s.err = fmt.Errorf("line %d is quoted more than %d times over", s.number, maxDepth)
		return
	}
	s.entered++
	at.origin, s.open = s.entered, nil
	previous := ""
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if !s.extend(line) {
			s.pieces(line, previous, at)
		}
		previous, at.lead = line, ""
	}
}

// pieces reads one line from left to right, as plain text and quoted strings.
func (s *scanner) pieces(line, previous string, at place) {
	s.open = nil
	next := -1 // where a quoted string opens, kept so that the line is searched once
	for from := 0; from < len(line); {
		rest := line[from:]
		if next < from {
			next = from + nextQuote(rest)
		}
		quote := next - from
		if start, ok := findStart(rest[:quote]); ok && (!start.vague || s.onTopic || at.depth == 0 && from == 0 && start.opensLine(rest)) {
			from += s.message(rest, start, at.lead+leadOf(line, from+start.wrapper, previous), at)
			continue
		}
		if strings.HasSuffix(rest[:quote], "{") && isTelemetry(rest[quote-1:]) {
			from += s.message(rest, start{wrapper: quote - 1, message: quote - 1}, at.lead+leadOf(line, from+quote-1, previous), at)
			continue
		}
		s.noteSyntax(rest[:quote])
		if quote == len(rest) {
			break
		}
		lead := leadOf(line, from+quote, previous)
		q := readQuoted(rest[quote:])
		s.closed = false
		s.quoted(q, lead, at)
		from += quote + len(q.source)
	}
	s.note("\n")
}

func (s *scanner) quoted(q quoted, lead string, at place) {
	inner := place{depth: at.depth + 1, lead: lead}
	switch {
	case isMessageField(lead) && !holds(q.source, markWrapper):
		s.entered++
		s.add(&draft{line: s.number, message: q.text(), hint: codeIn(lead), origin: s.entered, needsProof: true}, lead)
		s.drafted = true
	case holds(strings.TrimSuffix(q.source, `"`), markMessage|markCode|markLoss) || strings.Contains(q.source, "point_count"):
		s.block(q.text(), inner)
	default:
		s.note(q.source)
	}
	if q.closed {
		s.open = nil
	} else if s.open != nil && !q.raw {
		s.open.quote = q.source[:1]
	}
}

// message drafts the reply that starts in rest, and returns how much it read.
func (s *scanner) message(rest string, start start, lead string, at place) int {
	s.noteSyntax(rest[:start.wrapper])
	text := rest[start.message:]
	n := messageLen(text)
	if n == 0 && start.wrapper == start.message {
		// What looked like a message opens with a wrapper's details.
		s.note(text[:1])
		return start.message + 1
	}
	if strings.HasSuffix(text[:n], ": ") && strings.HasPrefix(text[n:], goWrapper) {
		return start.message + n // it only wraps the error that follows
	}
	if stillEscaped(text[:n], text[n:]) {
		// The text was copied from inside a quoted string.
		q := readQuoted(`"` + rest[start.wrapper:])
		q.raw = false // it is known to have escapes, and reading it raw would find it again
		s.block(q.text(), place{depth: at.depth + 1, lead: lead})
		return start.wrapper + max(1, len(q.source)-1)
	}
	d := &draft{line: s.number, message: text[:n], hint: start.hint, origin: at.origin, joinable: start.joinable, vague: start.vague}
	if start.wrapper == start.message {
		d.hint = codeIn(lead)
	}
	s.add(d, lead)
	s.drafted = true
	if n < len(text) {
		s.open = nil
	}
	return start.message + n
}

// leadOf returns the text that comes shortly before an offset in a line.
func leadOf(line string, offset int, previous string) string {
	const length = 160
	lead := lastBytes(line[:offset], length)
	if hasAnyPrefix(lead[indentOf(lead):], `"message"`, "details =") {
		return lastBytes(previous, length) + "\n" + lead
	}
	return lead
}
