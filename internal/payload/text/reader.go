// Package text reads requests and series from text proto.
//
// It has its own parser, because with prototext users would failAndResync these things:
//   - A series with invalid UTF-8. Prototext refuses it, so the invalid-utf8 rule
//     could neither name the label nor repair it.
//   - The line and column of a finding's field. Prototext keeps no positions.
//   - The other series of a file that has one fault. Prototext stops at the first.
//   - Files of several requests or bare series, and files larger than memory.
//     Prototext takes one whole message.
//
// The last three each need a parser beside prototext, which is most of this package.
package text

import (
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
	"github.com/tsgate/tsgate/internal/spelling"
)

// A reader walks the top-level fields of text proto: those of requests, of
// list output, or of bare series.
type reader struct {
	in       *input.Window
	out      *chunk.Assembler
	requests chunk.Splitter
}

// Decoder reads text proto.
type Decoder struct{}

var (
	seriesFields  = schema.FieldNames((&monitoringpb.TimeSeries{}).ProtoReflect().Descriptor())
	requestFields = []string{"name", "time_series"}
	// listFields are the other fields of timeSeries.list output.
	listFields = []string{"next_page_token", "execution_errors", "unit", "unreachable"}
)

// Decode implements chunk.Decoder.
func (Decoder) Decode(in *input.Window, out *chunk.Assembler) {
	r := &reader{in: in, out: out}
	r.requests = chunk.Splitter{Out: out, Form: "a text proto", FindName: r.findName}
	for !out.Stopped() && r.next() != input.EOF {
		p := newParser(in)
		switch name := p.name(); {
		case p.err != nil:
			if c := in.At(0); !out.InRequest() && (c == '{' || c == '[') {
				p.err.Message += "; if this is JSON, use --input json"
			}
			r.failAndResync(p.err)
		case name == "time_series":
			r.timeSeries(p)
		case slices.Contains(seriesFields, name) && (name != "unit" || !out.InRequest()):
			r.bareSeries()
		default:
			r.otherField(name)
		}
	}
}

// next moves the cursor over white space and comments, and returns the byte there.
func (r *reader) next() int {
	for inComment := false; ; r.in.Advance(1) {
		c := r.in.At(0)
		inComment = c == '#' || inComment && c != '\n'
		if c == input.EOF || !inComment && !input.IsSpace(c) {
			return c
		}
	}
}

func (r *reader) accept(mark int) bool {
	found := r.next() == mark
	if found {
		r.in.Advance(1)
	}
	return found
}

// timeSeries reads a series, or a list of them, after p has parsed the field's name.
func (r *reader) timeSeries(p *parser) {
	if !p.accept("[") {
		if r.requests.BeforeSeries() && r.series(p.value("", 0, 0), p) {
			_ = r.accept(',') || r.accept(';')
		}
		return
	}
	r.requests.Open()
	r.in.Advance(p.next)
	for !r.accept(']') {
		p = newParser(r.in)
		if !r.requests.BeforeSeries() || !r.series(p.value("", 0, 0), p) {
			return
		}
		if !r.accept(',') && r.next() != ']' {
			p = newParser(r.in)
			p.expected("',' or ']'")
			r.failAndResync(p.err)
			return
		}
	}
	_ = r.accept(',') || r.accept(';')
}

// series adds the series that p parsed at the cursor, and reports whether its end was found.
func (r *reader) series(parsed parsedField, p *parser) bool {
	at := r.in.Here()
	if r.out.Series() == 0 {
		r.out.SetSeriesPlace(at)
	}
	if p.err != nil {
		points := r.resync()
		r.out.AddFaulty(at, points, p.err)
		return false
	}
	if value, f := toSeries(parsed); f == nil {
		r.out.Add(value, at)
	} else {
		points := 0
		for _, field := range parsed.fields {
			if field.name == "points" {
				points++
			}
		}
		r.out.AddFaulty(at, points, f)
	}
	r.in.Advance(p.next)
	return true
}

// bareSeries reads a series with nothing around it, which is a request of its own.
func (r *reader) bareSeries() {
	r.requests.Begin()
	p := newParser(r.in)
	r.series(p.bareSeries(), p)
	r.out.End()
}

// bareSeries parses fields until one comes again, which starts the next series.
func (p *parser) bareSeries() parsedField {
	series := parsedField{kind: messageValue}
	seen := map[string]bool{}
	for p.peek() != input.EOF {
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

func (r *reader) otherField(name string) {
	p := newParser(r.in)
	fields := p.appendField(nil, 0)
	if name == "name" && len(fields) == 1 && fields[0].kind == stringValue && p.err == nil {
		r.requests.Name(fields[0].scalar)
		r.in.Advance(p.next)
		return
	}
	r.requests.Open()
	switch {
	case p.err != nil:
		r.failAndResync(p.err)
		return
	case name == "name":
		r.out.Fault(r.in.Here(), name, "name: expected a string")
	case !slices.Contains(listFields, name):
		r.out.Fault(r.in.Here(), "", "unknown field "+input.Quote(name)+" in a request; "+spelling.Suggest(name, requestFields))
	}
	r.in.Advance(p.next)
}

func (r *reader) failAndResync(f *input.Error) {
	r.out.Fault(r.in.Here().Plus(f.Offset), "", f.Message)
	r.resync()
}

// resync moves the cursor on to the next field of a request, and counts the points on the way.
func (r *reader) resync() (points int) {
	for previous := r.in.At(0); previous != input.EOF; previous = r.in.At(0) {
		r.in.Advance(1)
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

func (r *reader) atField(name string) bool {
	if !r.in.Has(0, name) {
		return false
	}
	c := r.in.At(len(name))
	if c == ' ' {
		c = r.in.At(len(name) + 1)
	}
	return c == ':' || c == '{' || c == '<'
}

// findName looks ahead for the next top-level name. The cursor may be in a list of series.
func (r *reader) findName() string {
	p := newParser(r.in)
	p.limit = input.MaxNameDistance
	for depth := 0; ; {
		switch c := p.peek(); {
		case c == input.EOF:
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
