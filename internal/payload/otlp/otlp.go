// Package otlp decodes and encodes OTLP metrics. The emulator and the relay use it
// for the bodies of requests, and package payload uses it for files.
//
// There is one decoder, of the wire format, and JSON is turned into that format first.
// OTLP/JSON is not protojson: trace and span ids are hex, enums are written as
// numbers, and unknown fields are ignored.
package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/wire"
)

// These are pooled for their caches: most attributes come again in every export.
var (
	partDecoders = sync.Pool{New: func() any { return new(partDecoder) }}
	transcoders  = sync.Pool{New: func() any { return new(transcoder) }}
)

// Decode decodes one ExportMetricsServiceRequest, or one MetricsData, from the wire
// format. Invalid UTF-8 is an error.
//
// The result does not refer to data. Its attributes may be shared, within it and with
// the results of other calls, so do not change them.
func Decode(data []byte) ([]*metricspb.ResourceMetrics, error) {
	return decode(data, (*partDecoder).decode)
}

// DecodeJSON is Decode for OTLP/JSON, as Transcode reads it. Invalid UTF-8 is kept.
func DecodeJSON(data []byte) ([]*metricspb.ResourceMetrics, error) {
	encoded, err := Transcode(make([]byte, 0, len(data)/2), data, math.MaxInt)
	if err != nil {
		return nil, err
	}
	return decode(encoded, (*partDecoder).decodeAnyText)
}

func decode(data []byte, decodePart func(*partDecoder, []byte, proto.Message) error) (_ []*metricspb.ResourceMetrics, err error) {
	d := partDecoders.Get().(*partDecoder)
	defer partDecoders.Put(d)
	var b builder
	add := visitor(func(_ int, body []byte, m proto.Message) bool {
		if err = decodePart(d, body, m); err == nil {
			b.add(&part{message: m})
		}
		return err == nil
	})
	f := wire.Read(data)
	for err == nil && f.Find(resourcesNumber) {
		add.resource(0, f.Value())
	}
	return b.export.Resources, cmp.Or(err, f.Err)
}

// ErrTooLarge means that an export's encoding would be over Transcode's limit.
var ErrTooLarge = errors.New("the export is too large")

// Transcode turns an export in OTLP/JSON into at most limit bytes of the wire format,
// which it appends to an empty buffer. It also takes proto field names and the names of
// enum values. An export of traces, logs or profiles is an error that says so.
func Transcode(buffer, data []byte, limit int) ([]byte, error) {
	t := transcoders.Get().(*transcoder)
	defer func() {
		t.start(input.WindowOn(nil), 0) // the pool must not keep data alive
		t.out = nil
		transcoders.Put(t)
	}()
	t.start(input.WindowOn(data), len(data)+1)
	t.out, t.maxOut = buffer, limit
	for f := range t.fields(bodyFields) {
		if signal := OtherSignal(f.jsonName); signal != "" {
			t.fail(t.next, NotMetrics(signal))
		} else if f.message == nil {
			t.fail(t.next, "this is a timeSeries.create request, which goes to /v3/projects/ID/timeSeries")
		} else {
			t.member(f)
		}
	}
	if t.peek() != input.EOF {
		t.unexpected("nothing after the export")
	}
	if len(t.out) > limit {
		return nil, ErrTooLarge
	}
	if first := cmp.Or(t.err, t.invalid); first != nil {
		at := input.Position{Line: 1, Column: 1}.After(data[:len(data)-len(first.at.Rest())])
		message := strings.Replace(first.message, input.CutShort, "the JSON ends in the middle of a value", 1)
		return nil, fmt.Errorf("line %d, column %d: %s", at.Line, at.Column, message)
	}
	return t.out, nil
}

var exportFields = new(append(*fieldsOf((&metricspb.MetricsData{}).ProtoReflect().Descriptor()),
	field{jsonName: "resourceSpans", protoName: "resource_spans"},
	field{jsonName: "resourceLogs", protoName: "resource_logs"},
	field{jsonName: "resourceProfiles", protoName: "resource_profiles"}))

// bodyFields also knows a request that was sent to the wrong URL. As an unknown field, its
// series would be ignored, and the reply would be a success.
var bodyFields = new(append(slices.Clip(*exportFields), field{jsonName: "timeSeries", protoName: "time_series"}))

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
