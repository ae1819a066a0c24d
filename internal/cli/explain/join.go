package explain

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/reply/phrase"
)

// A terminal breaks a line at a fixed column, and drops nothing. A page or an editor
// breaks it between words, and drops the space. Known phrases show which was done.

// reach is how far from a break a phrase may start or end, in bytes.
const reach = 128

// spacing is what a known phrase says about its own spaces.
type spacing struct {
	// spaceAt[i] is set if a space comes before byte i of the squeezed phrase.
	spaceAt       []bool
	startsMessage bool
}

// vocabulary holds the known phrases, squeezed.
var vocabulary = sync.OnceValue(func() *phrase.Set[*spacing] {
	all := map[string]*spacing{}
	add := func(startsMessage bool, phrases ...string) {
		for _, text := range phrases {
			key := strings.ToLower(squeeze(text))
			if all[key] == nil {
				all[key] = &spacing{spaceAt: make([]bool, len(key)+1)}
			}
			s, at := all[key], 0
			s.startsMessage = s.startsMessage || startsMessage
			for _, word := range strings.Split(text, " ")[:strings.Count(text, " ")] {
				at += len(squeeze(word))
				s.spaceAt[at] = true
			}
		}
	}
	for text := range reply.Phrases() {
		add(true, text)
	}
	for c := codes.Canceled; c <= codes.Unauthenticated; c++ {
		name := codeName(c)
		add(true, goWrapper+" = "+c.String()+" desc = ", "Exception: "+name+": ", strconv.Itoa(int(c))+" "+name+": ", "StatusCode."+name)
		add(false, `"status": "`+name)
	}
	for name := range codesByName {
		add(true, "api_core.exceptions."+name+": ")
	}
	add(true, goWrapper+" = ", "googleapi: Error ", "io.grpc.StatusRuntimeException: ")
	add(false, reply.Sentences()...)
	add(false, "error details: name = ", "details: name = Unknown desc = ", "total_point_count", " success_point_count", " errors:{status:{code:",
		"} point_count:", " [type_url: ", " [total_point_count", "google.monitoring.v3."+summaryType, ", badRequest", "Exporting failed. Dropping data.",
		"Exporting failed. Rejecting data.", willRetry+" after interval.", queueFull, "otelcol.component.id", "otelcol.signal", "dropped_items")
	return phrase.NewSet(all)
})

// squeeze drops the white space, which folding changes, and the backslashes, which quoting adds.
func squeeze(s string) string {
	kept := make([]byte, 0, len(s))
	for i := range len(s) {
		if c := s[i]; c > ' ' && c != '\\' {
			kept = append(kept, c)
		}
	}
	return string(kept)
}

// seam is what the known phrases say about a break.
type seam struct{ space, startsMessage bool }

// phraseAround looks for a phrase that covers the break between two squeezed texts.
// The longest decides. A phrase that starts or ends with a space covers that space.
func phraseAround(left, right string) (s seam, found bool) {
	longest := 0
	for m := range vocabulary().All(left + right) {
		at := len(left) - m.Start
		if at < 0 {
			break
		}
		if m.End < len(left) {
			continue
		}
		space := m.Value.spaceAt[at]
		if !space && (at == 0 || m.End == len(left)) {
			continue
		}
		s.startsMessage = s.startsMessage || m.Value.startsMessage
		if m.End-m.Start > longest {
			longest, s.space = m.End-m.Start, space
		}
	}
	return s, longest > 0
}

// fold is a break between two lines.
type fold struct {
	tail, head string // the words on either side; empty if a space survived there
	width      int    // of the line before it
	tabbed     bool   // that line has a tab, so it took more columns than its width
	known      bool   // a phrase covers the break
	space      bool   // that phrase has a space there
}

// join puts folded lines together again.
func join(lines []string) string {
	widths := make([]int, len(lines))
	for i, line := range lines {
		// A fold leaves at most one space. More are padding.
		if widths[i] = widthOf(line); strings.HasSuffix(line, "  ") {
			lines[i] = line[:len(strings.TrimRight(line, " "))+1]
		}
	}
	lines, margin := trimMargin(lines)
	if text, ok := joinYAMLEscapes(lines, margin); ok {
		return text
	}
	folds, width := foldsOf(lines, widths), slices.Max(widths)
	fixed := atFixedColumn(folds, width, width-margin)
	var text strings.Builder
	for i, f := range folds {
		text.WriteString(lines[i])
		if f.droppedSpace(fixed, width, width-margin, len(folds) == 1 && margin == 0) {
			text.WriteByte(' ')
		}
	}
	text.WriteString(lines[len(lines)-1])
	return text.String()
}

// trimMargin removes the indentation of the lines after the first. If they share
// none of two spaces or more, it shortens any to one space.
func trimMargin(lines []string) (trimmed []string, margin int) {
	indent := lines[1][:len(lines[1])-len(strings.TrimLeft(lines[1], " "))]
	indented := 0
	for _, line := range lines[1:] {
		if strings.HasPrefix(line, indent) {
			indented++
		}
	}
	if len(indent) < 2 || 2*indented < len(lines)-1 {
		for i, line := range lines[1:] {
			if strings.HasPrefix(line, "  ") {
				lines[1+i] = line[indentOf(line)-1:]
			}
		}
		return lines, 0
	}
	for i := 1; i < len(lines); i++ {
		lines[i] = strings.TrimPrefix(lines[i], indent)
	}
	return lines, len(indent)
}

// joinYAMLEscapes joins a double-quoted YAML string, whose lines end with a backslash.
func joinYAMLEscapes(lines []string, margin int) (string, bool) {
	if margin == 0 || !opensYAMLString(lines[0]) || !strings.HasSuffix(lines[0], `\`) {
		return "", false
	}
	var text strings.Builder
	for _, line := range lines {
		if strings.HasPrefix(line, `\ `) {
			line = line[1:]
		}
		text.WriteString(strings.TrimSuffix(line, `\`))
	}
	return text.String(), true
}

func foldsOf(lines []string, widths []int) []fold {
	all, at := squeeze(strings.Join(lines, "")), 0
	folds := make([]fold, len(lines)-1)
	for i, line := range lines[:len(folds)] {
		at += len(squeeze(line))
		around, known := phraseAround(lastBytes(all[:at], reach), all[at:min(len(all), at+reach)])
		next := lines[i+1]
		if end := strings.IndexAny(next, " \t"); end >= 0 {
			next = next[:end]
		}
		folds[i] = fold{line[strings.LastIndexAny(line, " \t")+1:], next, widths[i], strings.Contains(line, "\t"), known, around.space}
	}
	return folds
}

// atFixedColumn reports whether the lines were broken at a column, whatever stood there.
// Room is the length of the longest word that fits on a line.
func atFixedColumn(folds []fold, width, room int) bool {
	votes, even := 0, len(folds) > 1
	for _, f := range folds {
		even = even && f.width == width
		switch {
		case f.tail != "" && f.head == "":
			votes++ // only a terminal starts a line with a space
		case f.tail == "" && f.width < width, f.tail != "" && f.known && f.space && f.width != width-1:
			votes--
		case f.tail != "" && f.known && !f.space && len(f.tail)+len(f.head) <= room && !endsWithAny(f.tail, "-/"):
			votes++
		}
	}
	// A few lines can be even by chance, but then each ends with a whole word.
	return votes > 0 || votes == 0 && even && slices.ContainsFunc(folds, func(f fold) bool { return !endsWithAny(f.tail, ":,;") })
}

// droppedSpace reports whether the break took the place of a space. Alone is set if
// it is the line's only break, so that widths show nothing.
func (f fold) droppedSpace(fixed bool, width, room int, alone bool) bool {
	switch {
	case f.tail == "" || f.head == "":
		return false
	case strings.HasPrefix(f.head, "timeSeries[") && endsWithAny(f.tail, ".}"), strings.HasSuffix(f.tail, ".:"):
		return true
	case fixed && f.width == width:
		return false
	case strings.HasSuffix(f.tail, `\`), f.insideIndexes(), f.head == "}":
		return false
	case f.known:
		return f.space
	case word(f.tail) == f.tail && !endsWithAny(f.tail, ".") && strings.HasPrefix(f.head[len(word(f.head)):], "{"):
		return false // the type before a set of labels
	case fixed:
		return !f.tabbed // copying from a terminal drops the spaces that end a line
	case strings.ContainsAny(f.head[:1], ".,:;)]}_") && !strings.HasPrefix(f.head, "..."), len(f.tail) > 1 && endsWithAny(f.tail, "-/"):
		return false
	case hasAnySuffix(strings.ReplaceAll(f.tail, `\`, ""), `":`, `",`, "):", "]:", ".:", ";", "},"), hasAnySuffix(f.tail, `."`, `}"`, `]"`, `)"`):
		return true
	case f.width == width && len(f.tail)+len(f.head) > room:
		return false // a word that fits on no line
	case alone:
		return !f.insideName()
	}
	return true
}

// insideIndexes reports whether the break is in a list such as timeSeries[0-12,15].
func (f fold) insideIndexes() bool {
	const list = "0123456789,-"
	before, after := strings.TrimRight(f.tail, list), strings.TrimLeft(f.head, list)
	return (before == "" || strings.HasSuffix(before, "[")) && (after == "" || after[0] == ']')
}

// insideName reports whether the break seems to be in a name, a number or a quoted word.
func (f fold) insideName() bool {
	if endsWithAny(f.tail, ".") && 'A' <= f.head[0] && f.head[0] <= 'Z' {
		return false
	}
	return strings.ContainsAny(f.tail, `/_[{(=".`) && !endsWithAny(f.tail, ")]}") ||
		strings.ContainsAny(f.head, `/"`) && f.head[0] != '"' && !strings.Contains(f.head, ".googleapis") ||
		isDigit(f.tail[len(f.tail)-1]) && isDigit(f.head[0]) || f.head == `"` || hasAnyPrefix(f.head, `":`, `",`, `"}`, `\":`, `\",`, `\"}`)
}
