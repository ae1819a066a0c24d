package json

import (
	"slices"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
	"github.com/tsgate/tsgate/internal/payload/otlp"
)

// export reads an OTLP export of metrics, which counts as a request.
func (r *reader) export() bool {
	r.out.Begin(false)
	r.out.Current().Export = &chunk.Export{}
	r.inList = false
	if r.exports == nil {
		r.exports = new(otlp.JSONReader)
	}
	return r.members(exportShape, func(name string, key input.Place) bool {
		if name == "tsgate" {
			return r.record(key)
		}
		ok := r.exports.Resources(r.in, r.out)
		if !ok {
			r.resumedAt = nextRecord
		}
		return ok
	})
}

// otherSignal passes an export of traces, logs or profiles. The Collector's file
// exporter may mix them with metrics, so each signal is reported once a file.
func (r *reader) otherSignal() bool {
	start, d := r.in.Here(), &r.dec
	d.start(r.in, 0)
	for d.open('{', "an object"); d.more(); d.skip() {
		signal := otlp.OtherSignal(string(jsonlex.Bare(d.raw())))
		if signal != "" && !slices.Contains(r.signals, signal) {
			r.signals = append(r.signals, signal)
			r.out.Foreign(start, otlp.NotMetrics(signal))
		}
	}
	if d.err == nil {
		r.in.Advance(d.offset())
		return true
	}
	r.in.Advance(1)
	otlp.SkipExport(r.in)
	r.resumedAt = nextRecord
	return false
}
