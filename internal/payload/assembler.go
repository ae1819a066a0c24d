package payload

import (
	"errors"
	"fmt"
	"io"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/rule"
)

// requestPlaces are where a request and its two fields stand.
type requestPlaces struct{ start, name, series place }

// An assembler gathers what the reader of a format finds into chunks.
type assembler struct {
	in     *window
	format Format
	yield  func(*Chunk, error) bool

	chunk    *Chunk // being filled; nil between requests
	requests int    // begun so far
	series   int    // in the open request so far
	yielded  bool
	warned   bool
	stopped  bool // the caller wants no more
}

func (a *assembler) inRequest() bool { return a.chunk != nil && a.chunk.IsRequest }

// begin opens a request at the cursor, and ends any that is open.
func (a *assembler) begin(service bool) { a.beginAt(a.in.here(), service) }

func (a *assembler) beginAt(start place, service bool) {
	a.end()
	a.chunk = &Chunk{
		IsRequest: true, Request: a.requests, Service: service, First: true,
		Position: start.Position, format: a.format, head: requestPlaces{start: start},
		Series: make([]Series, 0, min(a.series, ChunkSize)), // a request tends to be as long as the last
	}
	a.requests++
	a.series = 0
}

// end yields the last chunk of the open request, or the faults found outside one.
func (a *assembler) end() {
	if a.chunk != nil {
		a.chunk.Last = a.chunk.IsRequest
		a.emit(a.chunk)
		a.chunk = nil
	}
}

func (a *assembler) emit(c *Chunk) {
	a.yielded = true
	if !a.stopped && !a.yield(c, nil) {
		a.stopped = true
	}
}

// makeRoom comes before each series, and reports whether to go on. It yields a
// full chunk; if that is the first and the request has no name yet, it asks
// findName to look ahead for one.
func (a *assembler) makeRoom(findName func() string) bool {
	full := a.chunk
	if len(full.Series) < ChunkSize {
		return !a.stopped
	}
	if full.First && !full.Named {
		full.Name = findName()
		full.Named = full.Name != ""
	}
	a.chunk = &Chunk{
		IsRequest: true, Request: full.Request, Name: full.Name, Named: full.Named, Service: full.Service,
		Position: full.Position, Series: make([]Series, 0, ChunkSize), format: a.format,
		head: requestPlaces{full.head.start.detached(), full.head.name.detached(), full.head.series.detached()},
	}
	a.emit(full)
	return !a.stopped
}

// setName names the open request. As in proto, an empty name is no name.
func (a *assembler) setName(name string, at place) {
	c := a.chunk
	c.head.name = at
	switch {
	case name == c.Name || name == "":
	case c.Named:
		a.fault(at, "name", fmt.Sprintf("the request has two names, %s and %s", quote(c.Name), quote(name)))
	case c.First:
		c.Name, c.Named = name, true
	default:
		limit := maxNameDistance
		if a.format == Binary {
			limit = maxBinaryNameDistance
		}
		a.fault(at, "name", fmt.Sprintf(
			"the name %s was not applied, as it comes after more than %d MiB of series, or after a damaged one; put it first, or split the request",
			quote(name), limit>>20))
	}
}

// add appends a series, whose text the place must hold whole.
func (a *assembler) add(value *monitoringpb.TimeSeries, at place) {
	a.append(Series{Value: value, Points: len(value.GetPoints())}, at)
}

// addFaulty appends a series that could not be decoded.
func (a *assembler) addFaulty(at place, points int, f *flaw) {
	fault := a.newFault(rule.PayloadSyntax, at.plus(f.offset), f.field, f.message)
	a.append(Series{Fault: &fault, Points: max(points, 1)}, at)
}

func (a *assembler) append(s Series, at place) {
	s.Index, s.Position, s.place = a.series, at.Position, at
	a.series++
	a.chunk.Series = append(a.chunk.Series, s)
}

// fault reports a fault of the open request, or of the file if there is none.
func (a *assembler) fault(at place, field, message string) {
	a.report(rule.PayloadSyntax, at, field, message)
	if !a.inRequest() {
		a.end()
	}
}

// warnForm gives the file's one payload-form warning. A request must be open.
func (a *assembler) warnForm(at place, form string) {
	if !a.warned {
		a.warned = true
		a.report(rule.PayloadForm, at, "", "tsgate reads "+form+", but the REST endpoint would not take it as it stands")
	}
}

func (a *assembler) report(id rule.ID, at place, field, message string) {
	if a.chunk == nil {
		a.chunk = &Chunk{Request: a.requests, Position: at.Position, format: a.format}
	}
	if len(a.chunk.Faults) < maxChunkFaults {
		a.chunk.Faults = append(a.chunk.Faults, a.newFault(id, at, field, message))
	}
}

func (a *assembler) newFault(id rule.ID, at place, field, message string) Fault {
	a.chunk.remember(at.detached())
	return Fault{Rule: id, Position: at.Position, Field: field, Message: message}
}

// finish accounts for the way that the input ended.
func (a *assembler) finish(name string) {
	a.end()
	content, isContent := errors.AsType[contentError](a.in.err)
	switch {
	case a.stopped:
	case isContent:
		a.fault(a.in.here(), "", content.Error())
	case a.in.err != nil && !errors.Is(a.in.err, io.EOF):
		a.yield(nil, readError(name, a.in.err))
	case !a.yielded:
		start := place{}
		if a.format != Binary {
			start.Position = Position{1, 1}
		}
		a.fault(start, "", "the file is empty: it holds no request")
	}
}
