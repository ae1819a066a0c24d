package record

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// encode returns a request as JSON, however wrong it is.
//
// Protojson cannot hold invalid UTF-8, a time out of range or an attachment of an
// unknown type. Such a request is written as its Go structs, which tsgate reads too.
func encode(req *monitoringpb.CreateTimeSeriesRequest) ([]byte, error) {
	if body, err := Canonical(req); err == nil {
		return body, nil
	}
	return jsonv2.Marshal(req, verbatim)
}

var verbatim = jsonv2.JoinOptions(
	jsonlex.Options, jsontext.PreserveRawStrings(true),
	jsonv2.WithMarshalers(jsonv2.JoinMarshalers(
		jsonv2.MarshalFunc(func(s string) ([]byte, error) { return jsonlex.AppendQuoted(nil, s), nil }),
		jsonv2.MarshalFunc(func(f float64) ([]byte, error) { return jsonlex.AppendFloat(nil, f), nil }),
		jsonv2.MarshalFunc(formatLabels),
	)),
)

func formatLabels(labels map[string]string) ([]byte, error) {
	var members [][]byte
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		members = append(members, jsonlex.AppendQuoted(append(jsonlex.AppendQuoted(nil, key), ':'), labels[key]))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}
