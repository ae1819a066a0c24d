// Package json reads requests and series from JSON, in protojson and in the dialects
// that programs print. It resynchronises after malformed JSON, so one fault does not
// hide the rest of a file.
package json

import (
	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
	"github.com/tsgate/tsgate/internal/payload/otlp"
)

// A reader walks what surrounds the series: streams, arrays, requests and
// the fixture wrapper. It does so by hand, because these may be of any size and
// reading must resume inside them after a fault. Each value inside goes to the decoder.
//
// A method returns false if it met malformed JSON. It has then reported the fault, and
// left the cursor at a sync point or at the end of the input. It also returns false if
// the caller wants no more chunks.
type reader struct {
	in  *input.Window
	out *chunk.Assembler
	dec decoder

	// topLine is the line on which the current top-level value starts.
	topLine int
	// outerForm is the form that holds the current request, if REST would not take it.
	outerForm string
	// inList is set among the series of a request, and not in a series with no request around it.
	inList bool
	// resumedAt is the sync point at which the reader last resumed.
	resumedAt syncPoint
	// lastSpace is where the last run of white space, or the last comment, began.
	lastSpace input.Place

	// exports is made at the first OTLP export.
	exports *otlp.JSONReader
	// signals are the other signals that have been reported.
	signals []string
}

// Decoder reads JSON.
type Decoder struct{}

// Decode implements chunk.Decoder.
func (Decoder) Decode(in *input.Window, out *chunk.Assembler) {
	r := &reader{in: in, out: out, lastSpace: in.Here()}
	lost := false
	for !out.Stopped() {
		c := r.next()
		r.topLine, r.outerForm, r.inList = in.Here().Line, "", false
		switch {
		case c == input.EOF:
			return
		case in.Has(0, byteOrderMark): // of a file that was appended to another
			in.Advance(len(byteOrderMark))
		case lost && (c == ',' || c == ']' || c == '}'): // what is left of the damaged value
			in.Advance(1)
		case c == '[':
			lost = !r.array(false, 0) || lost
		case c == '{':
			lost = !r.object(r.classify(requestShape), false, 0) || lost
		default:
			lost = true
			r.notJSON()
		}
		out.End()
	}
}

const byteOrderMark = "\ufeff"

// classify returns the shape of the object at the cursor, by the first key that only one shape has.
func (r *reader) classify(otherwise *shape) *shape {
	first := r.firstKey()
	if s := shapeByKey(first); s != nil && first != "tsgate" {
		return s
	}
	d := &r.dec
	if d.start(r.in, 0); first != "tsgate" {
		d.source.Limit = input.BlockSize
	}
	for d.open('{', "an object"); d.more(); d.skip() {
		key := string(jsonlex.Bare(d.raw()))
		switch s := shapeByKey(key); {
		case key == "tsgate": // which both requests and exports have
			otherwise = requestShape
		case key == "unit" && first != "tsgate":
			otherwise = seriesShape
		case s != nil && (first != "tsgate" || s == exportShape):
			return s
		case s != nil:
			return requestShape
		}
	}
	return otherwise
}

func shapeByKey(key string) *shape {
	for _, s := range [...]*shape{requestShape, seriesShape, wrapperShape, exportShape, otherSignalShape} {
		if s.find(key) >= 0 && key != "unit" { // both series and list output have a unit
			return s
		}
	}
	return nil
}

func (r *reader) object(s *shape, service bool, depth int) bool {
	switch s {
	case exportShape:
		return r.export()
	case otherSignalShape:
		return r.otherSignal()
	case wrapperShape:
		return r.wrapper(depth)
	case seriesShape:
		r.out.Begin(service)
		r.out.WarnForm(r.in.Here(), "a series with no request around it")
		return r.series()
	}
	return r.request(service)
}

// array reads an array of requests, or of series, which make one request.
func (r *reader) array(service bool, depth int) bool {
	if depth == input.MaxDepth {
		return r.failAndResync(r.in.Here(), input.TooDeep)
	}
	if r.outerForm == "" {
		r.outerForm = "an array of requests"
	}
	// The array's own request starts at its bracket, but is known only from its entries.
	start, requests := r.in.Here(), r.out.Requests()
	begin := func() {
		r.out.BeginAt(start, service)
		r.out.WarnForm(start, "an array of series")
	}
	defer r.out.End()
	ok := r.entries(func(c int) bool {
		usual := requestShape
		if r.out.InRequest() {
			usual = seriesShape
		}
		switch s := r.classify(usual); {
		case c == '[':
			r.out.End()
			return r.array(service, depth+1)
		case s == seriesShape:
			if r.inList = true; !r.out.InRequest() {
				begin()
			}
			return r.out.MakeRoom(func() string { return "" }) && r.series() || r.resumedAt == nextSeries
		case c != '{':
			r.dec.start(r.in, 0)
			r.dec.open('{', "a request or a series")
			return r.finishValue("")
		default:
			defer r.out.End()
			return r.object(s, service, depth+1) || r.resumedAt == nextRequest
		}
	})
	if ok && depth == 0 && r.out.Requests() == requests {
		begin()
	}
	return ok
}

func (r *reader) request(service bool) bool {
	r.out.Begin(service)
	r.inList = false
	if r.outerForm != "" {
		r.out.WarnForm(r.in.Here(), r.outerForm)
	}
	return r.members(requestShape, func(name string, key input.Place) bool {
		switch name {
		case "name":
			r.startField(name)
			if value := r.dec.string(); r.dec.err == nil {
				r.out.SetName(value, key)
			}
			return r.finishValue(name)
		case "time_series":
			r.out.SetSeriesPlace(key)
			return r.seriesList()
		case "tsgate":
			return r.record(key)
		}
		r.out.WarnForm(key, "the output of timeSeries.list")
		return r.skipValue()
	})
}

func (r *reader) seriesList() bool {
	if r.in.At(0) != '[' {
		r.startField("time_series")
		r.dec.open('[', "an array")
		return r.finishValue("time_series")
	}
	r.inList = true
	return r.entries(func(int) bool {
		if r.atNextRecord() || r.atMember() {
			return r.expected("a series or ']'") || r.resumedAt == nextSeries
		}
		return r.out.MakeRoom(r.findName) && r.series() || r.resumedAt == nextSeries
	})
}

func (r *reader) series() bool {
	d := &r.dec
	d.start(r.in, 0)
	value := d.series()
	if d.err != nil && !d.source.masks && (nonFiniteLength(r.in, d.err.Offset) > 0 || r.in.Has(d.err.Offset, "-Infinity")) {
		d.source.masks = true
		return r.series()
	}
	at := r.in.Here()
	if d.err != nil {
		f, points, ok := r.skipInvalid()
		r.out.AddFaulty(at, points, f)
		return ok
	}
	if d.dialect != "" {
		r.out.WarnForm(at.Plus(d.dialectOffset), d.dialect)
	}
	r.out.Add(value, at)
	r.in.Advance(d.offset())
	return true
}

// wrapper reads a test fixture of Google's OpenTelemetry exporter.
func (r *reader) wrapper(depth int) bool {
	r.out.End()
	r.outerForm = "the exporter's test fixture"
	start, requests := r.in.Here(), r.out.Requests()
	ok := r.members(wrapperShape, func(name string, _ input.Place) bool {
		service := name == "create_service_time_series_requests"
		if !service && name != "create_time_series_requests" {
			return r.skipValue()
		}
		if r.in.At(0) == '[' {
			return r.array(service, depth+1)
		}
		r.startField(name)
		r.dec.open('[', "an array")
		return r.finishValue(name)
	})
	if ok && r.out.Requests() == requests {
		r.out.Fault(start, "", "the fixture holds no request to write time series")
	}
	return ok
}
