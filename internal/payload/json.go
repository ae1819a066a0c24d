package payload

import (
	"fmt"
	"strconv"
)

// A jsonReader walks what surrounds the series: streams, arrays, requests and
// the fixture wrapper. It does so by hand, because these may be of any size and
// must be picked up again after damage; each value inside goes to the decoder.
//
// A method that returns false has lost its place: it has reported why, and left
// the cursor at a landmark or at the end of the input. Or the caller has stopped.
type jsonReader struct {
	in  *window
	out *assembler
	dec decoder

	// topLine is the line on which the current top-level value starts.
	topLine int
	// enclosure is the form that holds the current request, if REST would not take it.
	enclosure string
	// landed is the landmark at which the reader last found its place again.
	landed landmark
	// gap is where the last run of white space began.
	gap place
}

func readJSON(in *window, out *assembler) {
	r := &jsonReader{in: in, out: out}
	lost := false
	for !out.stopped {
		c := r.next()
		r.topLine, r.enclosure = in.here().Line, ""
		switch {
		case c == endOfInput:
			return
		case in.has(0, byteOrderMark): // of a file that was appended to another
			in.advance(len(byteOrderMark))
		case lost && (c == ',' || c == ']' || c == '}'): // what is left of the damaged value
			in.advance(1)
		case c == '[':
			lost = !r.array(false, 0) || lost
		case c == '{':
			lost = !r.object(r.classify(requestShape), false, 0) || lost
		default:
			lost = true
			r.notJSON()
		}
		out.end()
	}
}

const byteOrderMark = "\ufeff"

func isSpace(c int) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// next moves the cursor over white space, and returns the byte there.
func (r *jsonReader) next() int {
	if isSpace(r.in.at(0)) {
		r.gap = r.in.here()
	}
	for isSpace(r.in.at(0)) {
		r.in.advance(1)
	}
	return r.in.at(0)
}

// classify tells the shape of the object at the cursor by its first telling key.
func (r *jsonReader) classify(otherwise *shape) *shape {
	if s := r.shapeByFirstKey(); s != nil {
		return s
	}
	d := &r.dec
	d.start(r.in, 0)
	d.source.limit = blockSize
	for d.open('{', "an object"); d.more(); d.skip() {
		if s := shapeByKey(string(bare(d.raw()))); s != nil {
			return s
		}
	}
	return otherwise
}

func shapeByKey(key string) *shape {
	for _, s := range [...]*shape{requestShape, seriesShape, wrapperShape} {
		if s.find(key) >= 0 && key != "unit" { // both series and list output have a unit
			return s
		}
	}
	return nil
}

func (r *jsonReader) object(s *shape, service bool, depth int) bool {
	switch s {
	case wrapperShape:
		return r.wrapper(depth)
	case seriesShape:
		r.out.begin(service)
		r.out.warnForm(r.in.here(), "a series with no request around it")
		return r.series()
	}
	return r.request(service)
}

// array reads an array of requests, or of series, which make one request.
func (r *jsonReader) array(service bool, depth int) bool {
	if depth == maxDepth {
		return r.lose(tooDeep)
	}
	if r.enclosure == "" {
		r.enclosure = "an array of requests"
	}
	// The array's own request starts at its bracket, but is known only from its entries.
	start, requests := r.in.here(), r.out.requests
	begin := func() {
		r.out.beginAt(start, service)
		r.out.warnForm(start, "an array of series")
	}
	defer r.out.end()
	ok := r.entries(func(c int) bool {
		usual := requestShape
		if r.out.inRequest() {
			usual = seriesShape
		}
		switch s := r.classify(usual); {
		case c == '[':
			r.out.end()
			return r.array(service, depth+1)
		case s == seriesShape:
			if !r.out.inRequest() {
				begin()
			}
			return r.out.makeRoom(func() string { return "" }) && r.series() || r.landed == nextSeries
		case c != '{':
			r.dec.start(r.in, 0)
			r.dec.open('{', "a request or a series")
			return r.finishValue("")
		default:
			defer r.out.end()
			return r.object(s, service, depth+1) || r.landed == nextRequest
		}
	})
	if ok && depth == 0 && r.out.requests == requests {
		begin()
	}
	return ok
}

// entries calls entry at the start of each entry of the array at the cursor.
// entry may return true from a landmark, if that is the array's next entry.
func (r *jsonReader) entries(entry func(first int) bool) bool {
	r.in.advance(1)
	if r.next() == ']' {
		r.in.advance(1)
		return true
	}
	for {
		r.landed = none
		c := r.next()
		if c == endOfInput {
			return r.expected("a value")
		}
		if !entry(c) || r.out.stopped {
			return false
		}
		if r.landed != none {
			continue
		}
		if more, ok := r.separator(']'); !more && (ok || r.landed != nextSeries || !r.out.inRequest()) {
			return ok
		}
	}
}

// separator reads what follows an entry or member: a comma, or the closing bracket.
func (r *jsonReader) separator(closing int) (more, ok bool) {
	switch c := r.next(); {
	case c == closing:
		r.in.advance(1)
		return false, true
	case c == ',':
		comma := r.in.here()
		r.in.advance(1)
		if r.next() != closing {
			return true, true
		}
		r.out.fault(comma, "", "malformed JSON: JSON allows no trailing comma")
		r.in.advance(1)
		return false, true
	case c == '"' && closing == '}', c == '{' && closing == ']' && !r.atNextRecord():
		r.out.fault(r.in.here(), "", "malformed JSON: a comma is missing before this value")
		return true, true
	}
	return false, r.expected(fmt.Sprintf("',' or '%c'", closing))
}

// members calls member at the value of each member of the object at the cursor
// that is a field of s, is not null and is not a repeat.
func (r *jsonReader) members(s *shape, member func(name string, key place) bool) bool {
	r.in.advance(1)
	if r.next() == '}' {
		r.in.advance(1)
		return true
	}
	var seen uint
	for {
		if r.next() != '"' {
			return r.expected("a field name in double quotes")
		}
		r.dec.start(r.in, 0)
		key := r.dec.string()
		if r.dec.flaw != nil {
			r.out.fault(r.in.here().plus(r.dec.flaw.offset), "", r.dec.flaw.message)
			return r.resume()
		}
		at := r.in.here()
		r.in.advance(r.dec.offset())
		if r.next() != ':' {
			return r.expected("':'")
		}
		r.in.advance(1)
		if r.next() == endOfInput || r.atNextRecord() {
			return r.expected("a value")
		}
		if !r.member(s, key, at, &seen, member) {
			return false
		}
		if more, ok := r.separator('}'); !more {
			return ok
		}
	}
}

func (r *jsonReader) member(s *shape, key string, at place, seen *uint, read func(string, place) bool) bool {
	i := s.find(key)
	switch {
	case i < 0:
		r.out.fault(at, "", s.unknown(key))
		// The series under a misspelt key are still read, so that they are checked and counted.
		if s == requestShape && r.in.at(0) == '[' && nearMiss(key, []string{"timeSeries"}) != "" {
			return read("time_series", at)
		}
		return r.skipValue()
	case *seen&(1<<i) != 0:
		r.out.fault(at, s.names[i], "field "+quote(key)+" is given twice")
		if s.names[i] == "name" {
			return r.skipValue()
		}
	}
	*seen |= 1 << i
	if r.in.has(0, "null") {
		return r.skipValue()
	}
	return read(s.names[i], at)
}

func (r *jsonReader) request(service bool) bool {
	r.out.begin(service)
	if r.enclosure != "" {
		r.out.warnForm(r.in.here(), r.enclosure)
	}
	return r.members(requestShape, func(name string, key place) bool {
		switch name {
		case "name":
			r.startField(name)
			if value := r.dec.string(); r.dec.flaw == nil {
				r.out.setName(value, key)
			}
			return r.finishValue(name)
		case "time_series":
			r.out.chunk.head.series = key
			return r.seriesList()
		case "tsgate":
			return r.record(key)
		}
		r.out.warnForm(key, "the output of timeSeries.list")
		return r.skipValue()
	})
}

func (r *jsonReader) seriesList() bool {
	if r.in.at(0) != '[' {
		r.startField("time_series")
		r.dec.open('[', "an array")
		return r.finishValue("time_series")
	}
	return r.entries(func(int) bool {
		if r.atNextRecord() && r.shapeByFirstKey() != seriesShape || r.atMember() {
			return r.expected("a series or ']'") || r.landed == nextSeries
		}
		return r.out.makeRoom(r.findName) && r.series() || r.landed == nextSeries
	})
}

func (r *jsonReader) series() bool {
	d := &r.dec
	d.start(r.in, 0)
	value := d.series()
	at := r.in.here()
	if d.flaw != nil {
		f, points, ok := r.passFlawed()
		r.out.addFaulty(at, points, f)
		return ok
	}
	if d.dialect != "" && !r.out.warned {
		r.out.warnForm(at.plus(d.dialectOffset), d.dialect)
	}
	r.out.add(value, at)
	r.in.advance(d.offset())
	return true
}

// record reads the member that tsgate adds to the requests that it saves.
func (r *jsonReader) record(key place) bool {
	d := &r.dec
	r.startField("tsgate")
	service, version := false, int64(0)
	for d.open('{', "an object"); d.more(); {
		switch string(bare(d.raw())) {
		case "service":
			service = d.bool()
		case "version":
			version = d.int64()
		default:
			d.skip()
		}
	}
	switch {
	case d.flaw != nil:
	case version > recordVersion:
		r.out.fault(key, "tsgate.version", "this record has version "+strconv.FormatInt(version, 10)+
			", and this release reads up to version "+strconv.Itoa(recordVersion)+"; upgrade tsgate")
	case service && !r.out.chunk.First:
		r.out.fault(key, "tsgate.service", `"tsgate" must come before the series`)
	case service:
		r.out.chunk.Service = true
	}
	return r.finishValue("tsgate")
}

// wrapper reads a test fixture of Google's OpenTelemetry exporter.
func (r *jsonReader) wrapper(depth int) bool {
	r.out.end()
	r.enclosure = "the exporter's test fixture"
	start, requests := r.in.here(), r.out.requests
	ok := r.members(wrapperShape, func(name string, _ place) bool {
		service := name == "create_service_time_series_requests"
		if !service && name != "create_time_series_requests" {
			return r.skipValue()
		}
		if r.in.at(0) == '[' {
			return r.array(service, depth+1)
		}
		r.startField(name)
		r.dec.open('[', "an array")
		return r.finishValue(name)
	})
	if ok && r.out.requests == requests {
		r.out.fault(start, "", "the fixture holds no request to write time series")
	}
	return ok
}

func (r *jsonReader) startField(name string) {
	r.dec.start(r.in, 0)
	r.dec.path = append(r.dec.path, step{name: name})
}

func (r *jsonReader) skipValue() bool {
	r.dec.start(r.in, 0)
	r.dec.skip()
	return r.finishValue("")
}

// finishValue moves past the value that the decoder has read, and reports its flaw.
func (r *jsonReader) finishValue(field string) bool {
	if r.dec.flaw == nil {
		r.in.advance(r.dec.offset())
		return true
	}
	at := r.in.here()
	f, _, ok := r.passFlawed()
	r.out.fault(at.plus(f.offset), field, f.message)
	return ok
}
