package reply

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

const (
	separator       = "; "
	storageFailed   = "write for resource failed: "
	descriptorsOpen = "Errors during metric descriptor creation:"
)

// parser splits a message into parts. With L an index list and R a reason, a
// part has one of these forms, newest first:
//
//	timeSeries[L] (metric.type="T", metric.labels={"k": "v"}, ...): R
//	timeSeries[L]: write for resource=type{k:v} failed with: R
//	timeSeries[L]: R
//	R: type{k:v} timeSeries[L]: metric{k:v}
//	R: timeSeries[L]
//	R
//
// Methods take the unread text and return what they leave of it.
type parser struct {
	size   int // indexes are below this
	budget int // how many more indexes may be named

	ambiguous bool // parts may have been lost or misread
	unquoted  bool // labels were shown with nothing to mark where a value ends
	suffixed  bool // a part ended with its index list

	// last is the reason that ends the text, if one does. It may have been cut short.
	last     *reason
	lastRule rule.ID
}

func newParser(size int, summary *Summary) *parser {
	if size <= 0 {
		size = assumedSize
		if summary != nil {
			size = min(size, summary.Total)
		}
	}
	return &parser{size: size, budget: namedBudget + size}
}

// list reads the parts that follow the preamble.
func (p *parser) list(s string) []Part {
	var parts []Part
	for more := true; more; {
		var part Part
		if strings.HasPrefix(s, indexOpen) {
			part, s = p.indexFirst(s)
		} else {
			part, s = p.reasonFirst(s)
		}
		parts = append(parts, part)
		if s, more = strings.CutPrefix(s, separator); !more && strings.TrimSpace(s) != "" {
			p.ambiguous = true
			_, s, more = strings.Cut(s, separator)
		}
	}
	// The service names a series once, so a second mention came from a label.
	if len(parts) > 1 && (p.unquoted || p.suffixed) && namesTwice(parts) {
		p.ambiguous = true
	}
	return parts
}

func (p *parser) indexFirst(s string) (Part, string) {
	series, s := p.indexes(s)
	var shown shownSeries
	if strings.HasPrefix(s, " (") {
		shown.quoted, s = p.example(s)
	}
	s, ok := strings.CutPrefix(s, ": ")
	if !ok {
		p.ambiguous = true
	}
	s, storage := p.storagePrefix(s, &shown)
	r, s := p.reason(s, shown.quoted, endsIndexedReason)
	part := p.part(r)
	part.Series, part.Storage, part.shown = series, part.Storage || storage, shown
	return part, s
}

func (p *parser) reasonFirst(s string) (Part, string) {
	var shown shownSeries
	s, storage := p.storagePrefix(s, &shown)
	r, s := p.reason(s, "", endsPlainReason)
	part := p.part(r)
	part.Storage, part.shown = part.Storage || storage, shown
	switch {
	case strings.HasPrefix(s, ": "+indexOpen):
		part.Series, s = p.indexes(s[len(": "):])
		p.suffixed, p.last = true, nil
	case strings.HasPrefix(s, ": "):
		part.Series, s = p.labelledIndexes(s, &part.shown)
		part.Storage, p.last = true, nil
	default:
		part.Series = p.fieldIndex(r.masked)
		// Parts of one reply share a form, and a brace here is the tail of a label set.
		if p.suffixed || p.unquoted && strings.Contains(r.text, "}") {
			p.ambiguous = true
		}
	}
	return part, s
}

// part classifies one reason of a list.
func (p *parser) part(r reason) Part {
	part := r.part()
	p.last, p.lastRule = &r, part.Rule
	if r.text == "" || r.holdsLabelText() {
		p.ambiguous = true
	}
	return part
}

// whole reads a message that refuses the request as one.
func (p *parser) whole(code codes.Code, s string) []Part {
	if id, ok := classifyClient(code, s); ok {
		return []Part{{Rule: id, Reason: s}}
	}
	if list, ok := cutPrefixFold(s, descriptorsOpen); ok && strings.Contains(list, descriptorOpen) {
		return p.descriptors(list)
	}
	// With one part there is nothing to lose, however its quotes pair up.
	var (
		alone parser
		shown shownSeries
	)
	if strings.HasPrefix(s, "write for resource=") && strings.Contains(s, failedWith) {
		s, _ = alone.storagePrefix(s, &shown)
	}
	r, _ := alone.reason(s, "", endsNever)
	part := r.part()
	part.shown = shown
	part.Series = p.fieldIndex(r.masked)
	return []Part{part}
}

const descriptorOpen = "(metric: "

// descriptors reads `{(metric: M, error: E), ...}.` into one part for each rule.
func (p *parser) descriptors(s string) []Part {
	s, closed := strings.CutSuffix(strings.TrimSuffix(s, "."), "}")
	p.ambiguous = !closed
	_, s, _ = strings.Cut(s, descriptorOpen)
	var parts []Part
	for entry := range strings.SplitSeq(strings.TrimSuffix(s, ")"), "), "+descriptorOpen) {
		metric, text, ok := strings.Cut(entry, ", error: ")
		r, _ := p.reason(text, "", endsNever)
		id := classify(r.masked)
		i := slices.IndexFunc(parts, func(part Part) bool { return part.Rule == id })
		if i < 0 {
			i, parts = len(parts), append(parts, Part{Rule: id, Reason: r.text})
		}
		if ok {
			parts[i].Metrics = append(parts[i].Metrics, metric)
		}
	}
	return parts
}

// seriesField returns the field path that opens a reason, if it starts at a series.
func seriesField(reason string) (path string, ok bool) {
	if path, ok = cutPrefixFold(reason, "field "); !ok {
		path, ok = cutPrefixFold(reason, "request was missing field ")
	}
	return path, ok && strings.HasPrefix(path, indexOpen)
}

// fieldIndex returns the series of a field path such as `Field timeSeries[4].metric`.
func (p *parser) fieldIndex(masked string) []int {
	path, ok := seriesField(masked)
	if !ok {
		return nil
	}
	series, _ := p.indexes(path)
	return series
}

// endsIndexedReason reports whether s starts after the reason of a part that
// led with its indexes. A semicolon with no new part behind it is just prose.
func endsIndexedReason(s string) bool {
	next, ok := strings.CutPrefix(s, separator)
	if !ok {
		return false
	}
	next = segment(next)
	_, isField := seriesField(next)
	return isField || strings.HasPrefix(next, indexOpen) || strings.HasPrefix(indexOpen, next) || classify(next) != rule.Unclassified
}

// endsPlainReason reports whether s starts after a reason that opened its part.
func endsPlainReason(s string) bool {
	if next, ok := strings.CutPrefix(s, ": "); ok {
		afterType := strings.TrimLeft(next, resourceTypeChars)
		return strings.HasPrefix(next, indexOpen) || afterType != next && strings.HasPrefix(afterType, "{")
	}
	return strings.HasPrefix(s, separator)
}

func endsNever(string) bool { return false }

// segment returns s up to its first separator.
func segment(s string) string {
	s, _, _ = strings.Cut(s, separator)
	return s
}

func namesTwice(parts []Part) bool {
	var named []int
	for _, part := range parts {
		named = append(named, part.Series...)
	}
	slices.Sort(named)
	return len(slices.Compact(named)) < len(named)
}
