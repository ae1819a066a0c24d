// Package otlp decodes and encodes OTLP metrics. The emulator and the relay use it
// for HTTP bodies, and package payload uses it for files.
//
// OTLP/JSON is not protojson: trace and span ids are hex, enums are written as
// numbers, and unknown fields are ignored. The decoder is written by hand, because
// protojson would take several times as long as all the rest of a check.
package otlp

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// Decoders are pooled for their caches: most attributes come again in every export.
var decoders = sync.Pool{New: func() any { return new(decoder) }}

// DecodeJSON decodes one ExportMetricsServiceRequest, or one MetricsData, from
// OTLP/JSON. It also takes proto field names and the names of enum values. Invalid
// UTF-8 is kept. An export of traces, logs or profiles is an error that says so.
//
// The result does not refer to data. Its attributes and bucket bounds may be shared,
// within it and with the results of other calls, so do not change them.
func DecodeJSON(data []byte) ([]*metricspb.ResourceMetrics, error) {
	d := decoders.Get().(*decoder)
	defer decoders.Put(d)
	defer d.start(input.WindowOn(nil), 0) // the pool must not keep data alive

	d.start(input.WindowOn(data), len(data)+1)
	for name := range d.fields(exportFields) {
		if signal := OtherSignal(name); signal != "" {
			d.fail(d.next, NotMetrics(signal))
		}
		d.each(d.resourceMetrics)
	}
	if d.peek() != input.EOF {
		d.unexpected("nothing after the export")
	}
	var b builder
	first := cmp.Or(d.err, d.invalid)
	for i := 0; i < len(d.parts) && first == nil; i++ {
		if first = d.parts[i].fault; first == nil {
			b.add(&d.parts[i])
		}
	}
	if first != nil {
		at := input.Position{Line: 1, Column: 1}.After(data[:len(data)-len(first.at.Rest())])
		message := strings.Replace(first.message, input.CutShort, "the JSON ends in the middle of a value", 1)
		return nil, fmt.Errorf("line %d, column %d: %s", at.Line, at.Column, message)
	}
	return b.export.Resources, nil
}

var exportFields = append(fieldsOf(&metricspb.MetricsData{}),
	field{"resourceSpans", "resource_spans", 1 << 1},
	field{"resourceLogs", "resource_logs", 1 << 2},
	field{"resourceProfiles", "resource_profiles", 1 << 3})

// NotMetrics is the message for an export of another signal.
func NotMetrics(signal string) string {
	return "this is an export of OTLP " + signal + ", not of metrics"
}

// OtherSignal returns "traces", "logs" or "profiles" for the top-level key of
// such an export, and "" for any other key.
func OtherSignal(key string) string {
	switch key {
	case "resourceSpans", "resource_spans":
		return "traces"
	case "resourceLogs", "resource_logs":
		return "logs"
	case "resourceProfiles", "resource_profiles":
		return "profiles"
	}
	return ""
}
