package record

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
	jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true),
	jsonv2.WithMarshalers(jsonv2.JoinMarshalers(
		jsonv2.MarshalFunc(func(s string) ([]byte, error) { return appendQuoted(nil, s), nil }),
		jsonv2.MarshalFunc(formatLabels), jsonv2.MarshalFunc(formatFloat),
	)),
)

func formatLabels(labels map[string]string) ([]byte, error) {
	var members [][]byte
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		members = append(members, appendQuoted(append(appendQuoted(nil, key), ':'), labels[key]))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// appendQuoted leaves invalid UTF-8 as it is, where every JSON library would replace it.
func appendQuoted(quoted []byte, s string) []byte {
	quoted = append(quoted, '"')
	for _, c := range []byte(s) {
		if c < ' ' || c == '"' || c == '\\' {
			quoted = fmt.Appendf(quoted, `\u%04x`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return append(quoted, '"')
}

func formatFloat(f float64) ([]byte, error) {
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		text = `"` + strings.Replace(strings.TrimPrefix(text, "+"), "Inf", "Infinity", 1) + `"`
	}
	return []byte(text), nil
}
