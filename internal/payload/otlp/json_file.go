package otlp

import (
	"slices"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// A JSONReader reads the exports of one file. Package json reads what surrounds them.
type JSONReader struct{ d decoder }

// Resources reads the "resourceMetrics" array at the cursor into the open request. It
// returns false after malformed JSON, and leaves the cursor at the next export.
func (r *JSONReader) Resources(in *input.Window, out *chunk.Assembler) bool {
	d, c := &r.d, newChunker(out)
	putReady := func() {
		for i := range d.parts[:d.ready] {
			c.put(&d.parts[i])
		}
	}
	d.start(in, input.MaxValueBytes)
	d.field = "resourceMetrics"
	d.release = func() {
		if len(d.parts) < 2*chunk.ExportSize && d.offset()-d.releasedAt < chunkBytes {
			return
		}
		putReady()
		d.dropParts()
		if c.flush(); out.Stopped() {
			d.fail(0, "")
		}
	}
	d.each(d.resourceMetrics)
	d.markReady()
	putReady()
	switch c.endSkipping(); {
	case d.err == nil:
		d.moveCursor()
	case !out.Stopped():
		c.lose(d.err, countPoints(d.parts[d.ready:])+SkipExport(in))
	}
	c.finish()
	return d.err == nil
}

func countPoints(parts []part) (points int) {
	for i := range parts {
		if parts[i].message != nil && parts[i].level() == pointLevel {
			points++
		}
	}
	return points
}

// SkipExport moves the cursor from inside an export to the next top-level object. The
// JSON may be malformed, so it goes by the start of a line or of an export. It returns
// a best count of the data points that it passed.
func SkipExport(in *input.Window) (points int) {
	for c := in.At(0); c != input.EOF; c = in.At(0) {
		switch {
		case c == '{' && (in.StartsLine() || startsExport(in, 0)):
			return points
		case c == '"' && (in.Has(0, `"timeUnixNano"`) || in.Has(0, `"time_unix_nano"`)):
			points++
		}
		in.Advance(1)
	}
	return points
}

// startsExport reports whether an export, or a line that tsgate saved, starts at an offset.
func startsExport(in *input.Window, offset int) bool {
	if !in.Has(offset, `{"`) {
		return false
	}
	isKey := func(key string) bool { return in.Has(offset+len(`{"`), key) }
	return isKey(`tsgate"`) || slices.ContainsFunc(*exportFields, func(f field) bool { return isKey(f.jsonName) || isKey(f.protoName) })
}
