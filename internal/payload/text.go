package payload

import (
	"io"
	"slices"
)

// A textReader walks the top-level fields of text proto: those of requests, of
// list output, or of bare series.
type textReader struct {
	in       *window
	out      *assembler
	requests requestSplitter
}

func readText(in *window, out *assembler) {
	r := &textReader{in: in, out: out}
	r.requests = requestSplitter{out: out, form: "a text proto", findName: r.findName}
	for !out.stopped && r.next() != endOfInput {
		p := newTextParser(in)
		switch name := p.name(); {
		case p.flaw != nil:
			if c := in.at(0); !out.inRequest() && (c == '{' || c == '[') {
				p.flaw.message += "; if this is JSON, use --input json"
			}
			r.lose(p.flaw)
		case name == "time_series":
			r.timeSeries(p)
		case slices.Contains(seriesShape.names, name) && (name != "unit" || !out.inRequest()):
			r.bareSeries()
		default:
			r.otherField(name)
		}
	}
}

// next moves the cursor over white space and comments, and returns the byte there.
func (r *textReader) next() int {
	for inComment := false; ; r.in.advance(1) {
		c := r.in.at(0)
		inComment = c == '#' || inComment && c != '\n'
		if c == endOfInput || !inComment && !isSpace(c) {
			return c
		}
	}
}

func (r *textReader) accept(mark int) bool {
	found := r.next() == mark
	if found {
		r.in.advance(1)
	}
	return found
}

// timeSeries reads a series, or a list of them, after p has parsed the field's name.
func (r *textReader) timeSeries(p *textParser) {
	if !p.accept("[") {
		if r.requests.beforeSeries() && r.series(p.value("", 0, 0), p) {
			_ = r.accept(',') || r.accept(';')
		}
		return
	}
	r.requests.open()
	r.in.advance(p.next)
	for !r.accept(']') {
		p = newTextParser(r.in)
		if !r.requests.beforeSeries() || !r.series(p.value("", 0, 0), p) {
			return
		}
		if !r.accept(',') && r.next() != ']' {
			p = newTextParser(r.in)
			p.expected("',' or ']'")
			r.lose(p.flaw)
			return
		}
	}
	_ = r.accept(',') || r.accept(';')
}

// series adds the series that p parsed at the cursor, and reports whether its end was found.
func (r *textReader) series(parsed textField, p *textParser) bool {
	at := r.in.here()
	if r.out.series == 0 {
		r.out.chunk.head.series = at
	}
	if p.flaw != nil {
		points := r.pass()
		r.out.addFaulty(at, points, p.flaw)
		return false
	}
	if value, f := textSeries(parsed); f == nil {
		r.out.add(value, at)
	} else {
		points := 0
		for _, field := range parsed.fields {
			if field.name == "points" {
				points++
			}
		}
		r.out.addFaulty(at, points, f)
	}
	r.in.advance(p.next)
	return true
}

// bareSeries reads a series with nothing around it, which is a request of its own.
func (r *textReader) bareSeries() {
	r.requests.begin()
	p := newTextParser(r.in)
	r.series(p.bareSeries(), p)
	r.out.end()
}

// bareSeries parses fields until one comes again, which starts the next series.
func (p *textParser) bareSeries() textField {
	series := textField{kind: textMessage}
	seen := map[string]bool{}
	for p.peek() != endOfInput {
		ahead := *p
		name := ahead.name()
		if seen[name] && name != "points" || name == "time_series" || name == "name" {
			break
		}
		seen[name] = true
		series.fields = p.appendField(series.fields, 1)
	}
	return series
}

func (r *textReader) otherField(name string) {
	p := newTextParser(r.in)
	fields := p.appendField(nil, 0)
	if name == "name" && len(fields) == 1 && fields[0].kind == textString && p.flaw == nil {
		r.requests.name(fields[0].scalar)
		r.in.advance(p.next)
		return
	}
	r.requests.open()
	switch {
	case p.flaw != nil:
		r.lose(p.flaw)
		return
	case name == "name":
		r.out.fault(r.in.here(), name, "name: expected a string")
	case name == "tsgate" || !slices.Contains(requestShape.names, name):
		r.out.fault(r.in.here(), "", "unknown field "+quote(name)+" in a request; "+suggest(name, requestShape.names[:2]))
	}
	r.in.advance(p.next)
}

func (r *textReader) lose(f *flaw) {
	r.out.fault(r.in.here().plus(f.offset), "", f.message)
	r.pass()
}

// pass moves the cursor on to the next field of a request, and counts the points on the way.
func (r *textReader) pass() (points int) {
	for previous := r.in.at(0); previous != endOfInput; previous = r.in.at(0) {
		r.in.advance(1)
		switch {
		case isWordByte(previous) || previous == '"' || previous == '/':
		case r.atField("time_series") || r.atField("name"):
			return points
		case r.atField("interval"):
			points++
		}
	}
	return points
}

func (r *textReader) atField(name string) bool {
	if !r.in.has(0, name) {
		return false
	}
	c := r.in.at(len(name))
	if c == ' ' {
		c = r.in.at(len(name) + 1)
	}
	return c == ':' || c == '{' || c == '<'
}

// findName looks ahead for the next top-level name. The cursor may be in a list of series.
func (r *textReader) findName() string {
	p := newTextParser(r.in)
	p.limit = maxNameDistance
	for depth := 0; ; {
		switch c := p.peek(); {
		case c == endOfInput:
			return ""
		case c == '"' || c == '\'':
			p.appendString(nil, c)
		case isWordByte(c):
			if p.word("") == "name" && depth <= 0 && p.accept(":") {
				return p.value("", 0, 0).scalar
			}
		case p.accept("{<"):
			depth++
		case p.accept("}>"):
			depth--
		default:
			p.next++
		}
	}
}

// outlineText outlines a series that is known to decode, in the shape that it has in JSON.
func outlineText(start place) *node {
	p := newTextParser(&window{block: start.text, cursor: start.offset, err: io.EOF})
	var series textField
	if c := p.peek(); c == '{' || c == '<' {
		series = p.value("", 0, 0)
	} else if ahead := *p; ahead.name() == "time_series" {
		series = ahead.value("", 0, 0)
	} else {
		series = p.bareSeries()
	}
	at := start
	var walk func(parent *node, fields []textField)
	walk = func(parent *node, fields []textField) {
		groups := map[string]*node{}
		for _, f := range fields {
			at = at.plus(start.offset + f.offset - at.offset)
			child, into := &node{name: f.name, place: at}, parent
			switch f.name {
			case "labels", "user_labels", "points", "exemplars", "attachments", "bucket_counts", "bounds":
				if groups[f.name] == nil {
					groups[f.name] = &node{name: f.name, place: at}
					parent.children = append(parent.children, groups[f.name])
				}
				child.name, into = f.key(), groups[f.name]
			}
			into.children = append(into.children, child)
			walk(child, f.fields)
		}
	}
	root := &node{place: start}
	walk(root, series.fields)
	return root
}
