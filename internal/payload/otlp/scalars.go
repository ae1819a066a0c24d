package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strings"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// list decodes an array. If it is of a usual length, that takes one allocation.
func list[T any](d *decoder, entry func(*decoder) T) []T {
	gathered := make([]T, 0, 32)
	for more := d.open('[', ']', "an array"); more; more = d.more(']') {
		if len(gathered) == input.MaxEntries {
			d.fail(d.next, input.TooMany)
		}
		gathered = append(gathered, entry(d))
	}
	return append([]T(nil), gathered...)
}

func (d *decoder) string() string {
	raw := d.value()
	if !jsonlex.IsString(raw) {
		d.mismatch(raw, "a string")
		return ""
	}
	return d.strings.Intern(jsonlex.Unquote(raw))
}

func (d *decoder) bool() bool {
	raw := d.value()
	if string(raw) != "true" && string(raw) != "false" {
		d.mismatch(raw, "true or false")
	}
	return string(raw) == "true"
}

func (d *decoder) double() float64 {
	raw := d.value()
	f, ok := jsonlex.Float(raw)
	if !ok {
		d.mismatch(raw, "a number that fits a double")
	}
	return f
}

func (d *decoder) int32() int32   { return int32(d.signed(32, "a 32-bit integer")) }
func (d *decoder) uint32() uint32 { return uint32(d.unsigned(32, "an unsigned 32-bit integer")) }

func (d *decoder) int64() int64 {
	if n, ok := d.plainInteger(); ok {
		return n
	}
	return d.signed(64, "a 64-bit integer")
}

func (d *decoder) uint64() uint64 {
	if n, ok := d.plainInteger(); ok {
		return uint64(n)
	}
	return d.unsigned(64, "an unsigned 64-bit integer")
}

// plainInteger reads the usual time or count in one pass: a string of digits that fits an
// int64. It reads nothing of any other value.
func (d *decoder) plainInteger() (int64, bool) {
	const mostDigits = 19 // which cannot overflow a uint64
	if d.peek() != '"' {
		return 0, false
	}
	var n uint64
	for i, c := range d.text[d.next+1 : min(len(d.text), d.next+mostDigits+2)] {
		if c-'0' <= 9 {
			n = n*10 + uint64(c-'0')
			continue
		}
		if c != '"' || i == 0 || n > math.MaxInt64 {
			break
		}
		d.next += i + len(`""`)
		return int64(n), true
	}
	return 0, false
}

func (d *decoder) signed(bits int, want string) int64 {
	raw := d.value()
	n, ok := jsonlex.Int(jsonlex.Bare(raw), bits)
	if !ok {
		d.mismatch(raw, want)
	}
	return n
}

func (d *decoder) unsigned(bits int, want string) uint64 {
	raw := d.value()
	n, ok := jsonlex.Uint(jsonlex.Bare(raw), bits)
	if !ok {
		d.mismatch(raw, want)
	}
	return n
}

func (d *decoder) temporality() metricspb.AggregationTemporality {
	raw := d.value()
	if n, ok := metricspb.AggregationTemporality_value[string(jsonlex.Bare(raw))]; ok {
		return metricspb.AggregationTemporality(n)
	}
	n, ok := jsonlex.Int(jsonlex.Bare(raw), 32)
	if !ok {
		d.mismatch(raw, "1 for delta or 2 for cumulative")
	}
	return metricspb.AggregationTemporality(n)
}

// id decodes a trace or span id. Any length is taken, as in binary OTLP.
func (d *decoder) id() []byte {
	raw := d.value()
	id, err := hex.AppendDecode(nil, jsonlex.Bare(raw))
	if err != nil || !jsonlex.IsString(raw) {
		d.mismatch(raw, "hex digits (OTLP/JSON does not write ids in base64)")
	}
	return id
}

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "")

// bytes decodes base64 as protojson does: in either alphabet, padded or not.
func (d *decoder) bytes() []byte {
	raw := d.value()
	data, err := base64.RawStdEncoding.DecodeString(toStandardBase64.Replace(string(jsonlex.Bare(raw))))
	if err != nil || !jsonlex.IsString(raw) {
		d.mismatch(raw, "a string of base64")
	}
	return data
}
