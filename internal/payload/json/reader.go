// Package json reads requests and series from JSON, in protojson and in the dialects
// that programs print. It finds its place again after damage, so one fault does not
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
// must be picked up again after damage; each value inside goes to the decoder.
//
// A method that returns false has lost its place: it has reported why, and left
// the cursor at a landmark or at the end of the input. Or the caller has stopped.
type reader struct {
	in  *input.Window
	out *chunk.Assembler
	dec decoder

	// topLine is the line on which the current top-level value starts.
	topLine int
	// enclosure is the form that holds the current request, if REST would not take it.
	enclosure string
	// inList is set among the series of a request, as opposed to in one that stands alone.
	inList bool
	// landed is the landmark at which the reader last found its place again.
	landed landmark
	// gap is where the last run of white space, or the last comment, began.
	gap input.Place

	// exports is made at the first OTLP export.
	exports *otlp.JSONReader
	// signals are the other signals that have been reported.
	signals []string
}

// Decoder reads JSON.
type Decoder struct{}

// Decode implements chunk.Decoder.
func (Decoder) Decode(in *input.Window, out *chunk.Assembler) {
	r := &reader{in: in, out: out, gap: in.Here()}
	lost := false
	for !out.Stopped() {
		c := r.next()
		r.topLine, r.enclosure, r.inList = in.Here().Line, "", false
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

// classify tells the shape of the object at the cursor by its first telling key.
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
		return r.lose(r.in.Here(), input.TooDeep)
	}
	if r.enclosure == "" {
		r.enclosure = "an array of requests"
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
			return r.out.MakeRoom(func() string { return "" }) && r.series() || r.landed == nextSeries
		case c != '{':
			r.dec.start(r.in, 0)
			r.dec.open('{', "a request or a series")
			return r.finishValue("")
		default:
			defer r.out.End()
			return r.object(s, service, depth+1) || r.landed == nextRequest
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
	if r.enclosure != "" {
		r.out.WarnForm(r.in.Here(), r.enclosure)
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
			return r.expected("a series or ']'") || r.landed == nextSeries
		}
		return r.out.MakeRoom(r.findName) && r.series() || r.landed == nextSeries
	})
}

func (r *reader) series() bool {
	d := &r.dec
	d.start(r.in, 0)
	value := d.series()
	at := r.in.Here()
	if d.err != nil {
		f, points, ok := r.passInvalid()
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
	r.enclosure = "the exporter's test fixture"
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
