package payload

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
	// inList is set among the series of a request, as opposed to in one that stands alone.
	inList bool
	// landed is the landmark at which the reader last found its place again.
	landed landmark
	// gap is where the last run of white space, or the last comment, began.
	gap place
}

func readJSON(in *window, out *assembler) {
	r := &jsonReader{in: in, out: out, gap: in.here()}
	lost := false
	for !out.stopped {
		c := r.next()
		r.topLine, r.enclosure, r.inList = in.here().Line, "", false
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

// classify tells the shape of the object at the cursor by its first telling key.
func (r *jsonReader) classify(otherwise *shape) *shape {
	if s := r.shapeByFirstKey(); s != nil {
		return s
	}
	d := &r.dec
	d.start(r.in, 0)
	d.source.limit = blockSize
	for d.open('{', "an object"); d.more(); d.skip() {
		key := string(bare(d.raw()))
		if s := shapeByKey(key); s != nil {
			return s
		}
		if key == "unit" {
			otherwise = seriesShape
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
		return r.lose(r.in.here(), tooDeep)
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
			if r.inList = true; !r.out.inRequest() {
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

func (r *jsonReader) request(service bool) bool {
	r.out.begin(service)
	r.inList = false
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
	r.inList = true
	return r.entries(func(int) bool {
		if r.atNextRecord() || r.atMember() {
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
