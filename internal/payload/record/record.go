// Package record encodes the JSON Lines that tsgate writes. Each is a request in
// protojson, or an export in OTLP/JSON; in a recording or a file of rejects it has one more member, "tsgate",
// in first place.
package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/encoding/protojson"
)

// A line has the lowest version that can hold it, so that earlier releases read all they can.
const (
	version       = 1
	exportVersion = 2
)

// Origin is how a request arrived.
type Origin struct {
	// Service is set for CreateServiceTimeSeries.
	Service  bool      `json:"service,omitempty"`
	Client   string    `json:"client"`
	Received time.Time `json:"received"`

	// Reset and Descriptors are what other calls did since the line before, in that
	// order. They are kept with the next request, so that every line is a request.
	Reset       bool     `json:"reset,omitempty"`
	Descriptors []Change `json:"descriptors,omitempty"`
}

// Line returns a request's line, with its newline.
func Line(origin Origin, req *monitoringpb.CreateTimeSeriesRequest) ([]byte, error) {
	body, err := encode(req)
	if err != nil {
		return nil, err
	}
	return origin.annotate(version, body)
}

// ExportLine returns the line, with its newline, of an export that is in OTLP/JSON.
func ExportLine(origin Origin, export []byte) ([]byte, error) {
	// The key tells the line from a request's, so an empty export has it too.
	if string(export) == "{}" {
		export = []byte(`{"resourceMetrics":[]}`)
	}
	return origin.annotate(exportVersion, escapeC1(export))
}

func (o Origin) annotate(version int, body []byte) ([]byte, error) {
	o.Received = o.Received.UTC()
	return annotate(struct {
		Version int `json:"version"`
		Origin
	}{version, o}, body)
}

// Canonical returns a request as compact protojson, with no newline.
func Canonical(req *monitoringpb.CreateTimeSeriesRequest) ([]byte, error) {
	loose, err := protojson.Marshal(req)
	if err != nil {
		return nil, err
	}
	// protojson's spacing varies from build to build.
	var compact bytes.Buffer
	err = json.Compact(&compact, loose)
	return escapeC1(compact.Bytes()), err
}

var c1Control = regexp.MustCompile(`[\x{80}-\x{9f}]`)

// escapeC1 escapes the control characters that JSON allows but a terminal obeys.
func escapeC1(line []byte) []byte {
	if bytes.IndexByte(line, 0xc2) < 0 {
		return line
	}
	return c1Control.ReplaceAllFunc(line, func(c []byte) []byte { return fmt.Appendf(nil, `\u%04x`, c[1]) })
}

// annotate puts header into a JSON object as its first member, and ends the line.
func annotate[H any](header H, object []byte) ([]byte, error) {
	member, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	line := append([]byte(`{"tsgate":`), member...)
	if len(object) > len("{}") {
		line = append(line, ',')
	}
	return append(append(line, object[1:]...), '\n'), nil
}
