// Package record encodes the lines of a recording: each is a request in
// protojson, with one more member, "tsgate", in first place.
package record

import (
	"bytes"
	"encoding/json"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/encoding/protojson"
)

const version = 1

// Origin is how a request arrived.
type Origin struct {
	// Service is set for CreateServiceTimeSeries.
	Service  bool      `json:"service,omitempty"`
	Client   string    `json:"client"`
	Received time.Time `json:"received"`
}

// Line returns a request's line, with its newline.
func Line(origin Origin, req *monitoringpb.CreateTimeSeriesRequest) ([]byte, error) {
	origin.Received = origin.Received.UTC()
	header, err := json.Marshal(struct {
		Version int `json:"version"`
		Origin
	}{version, origin})
	if err != nil {
		return nil, err
	}
	body, err := protojson.Marshal(req)
	if err != nil {
		return nil, err
	}

	line := bytes.NewBufferString(`{"tsgate":`)
	line.Write(header)
	brace := line.Len()
	// protojson's spacing varies from build to build.
	if err := json.Compact(line, body); err != nil {
		return nil, err
	}
	if line.Len()-brace == len("{}") {
		return append(line.Bytes()[:brace], "}\n"...), nil
	}
	line.Bytes()[brace] = ','
	return append(line.Bytes(), '\n'), nil
}
