package record

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Reason is why a point was not written.
type Reason struct {
	// Service is set for CreateServiceTimeSeries.
	Service bool   `json:"service,omitempty"`
	State   string `json:"state"`
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// Reject returns the line of a request that was not written, with its newline.
//
// Protojson cannot hold some of what gets a point rejected: invalid UTF-8, or a time
// out of range. Such a request is written as its Go structs, which tsgate reads too.
func Reject(why Reason, req *monitoringpb.CreateTimeSeriesRequest) ([]byte, error) {
	body, err := Canonical(req)
	if err != nil {
		if body, err = jsonv2.Marshal(req, verbatim); err != nil {
			return nil, err
		}
	}
	return annotate(struct {
		Version int `json:"version"`
		Reason
	}{version, why}, body)
}

var verbatim = jsonv2.JoinOptions(
	jsonv2.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true),
	jsonv2.WithMarshalers(jsonv2.JoinMarshalers(jsonv2.MarshalFunc(quoteBytes), jsonv2.MarshalFunc(formatFloat))),
)

// quoteBytes leaves invalid UTF-8 as it is, where every JSON library would replace it.
func quoteBytes(s string) ([]byte, error) {
	quoted := []byte{'"'}
	for _, c := range []byte(s) {
		if c < ' ' || c == '"' || c == '\\' {
			quoted = fmt.Appendf(quoted, `\u%04x`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return append(quoted, '"'), nil
}

func formatFloat(f float64) ([]byte, error) {
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		text = `"` + strings.Replace(strings.TrimPrefix(text, "+"), "Inf", "Infinity", 1) + `"`
	}
	return []byte(text), nil
}
