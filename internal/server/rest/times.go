package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A memberPath holds the names of the members that a decoder is in, by depth. It reaches as
// deep as a request's timestamps lie.
type memberPath [10]string

// atTime reports whether the value that comes next at a depth is a timestamp.
func (p *memberPath) atTime(depth int) bool {
	switch depth {
	case 6: // timeSeries[].points[].interval.endTime
		return p[5] == "interval" && slices.Contains([]string{"startTime", "endTime", "start_time", "end_time"}, p[6])
	case 9: // timeSeries[].points[].value.distributionValue.exemplars[].timestamp
		return p[7] == "exemplars" && p[9] == "timestamp"
	}
	return false
}

// timesAsText rewrites each time of the form {"seconds": N, "nanos": N} in RFC 3339.
// The service takes both forms, and protojson only the second. It returns nil if
// there is no such time. Whatever is malformed is left for protojson to report.
func timesAsText(body []byte) []byte {
	var (
		rewritten []byte
		copied    int
		names     memberPath
	)
	for d := jsontext.NewDecoder(bytes.NewBuffer(body)); ; {
		depth := d.StackDepth()
		if d.PeekKind() != '{' || !names.atTime(depth) {
			token, err := d.ReadToken()
			if err != nil {
				break
			}
			if kind, tokens := d.StackIndex(d.StackDepth()); token.Kind() == '"' && kind == '{' && tokens%2 == 1 && depth < len(names) {
				names[depth] = token.String()
			}
			continue
		}
		object, err := d.ReadValue()
		if err != nil {
			break
		}
		if t, ok := parseSecondsAndNanos(object); ok {
			end := int(d.InputOffset())
			rewritten = append(rewritten, body[copied:end-len(object)]...)
			rewritten = t.AppendFormat(rewritten, `"`+time.RFC3339Nano+`"`)
			copied = end
		}
	}
	if rewritten == nil {
		return nil
	}
	return append(rewritten, body[copied:]...)
}

func parseSecondsAndNanos(object []byte) (time.Time, bool) {
	var fields struct{ Seconds, Nanos json.Number }
	d := json.NewDecoder(bytes.NewReader(object))
	d.DisallowUnknownFields()
	if d.Decode(&fields) != nil {
		return time.Time{}, false
	}
	// Node.js programs write Date.now()/1000 for the seconds.
	seconds, secondsErr := cmp.Or(fields.Seconds, "0").Float64()
	nanos, nanosErr := cmp.Or(fields.Nanos, "0").Float64()
	whole := math.Floor(seconds)
	if nanos == 0 {
		nanos = min(math.Round((seconds-whole)*1e6), 1e6-1) * 1e3
	}
	if secondsErr != nil || nanosErr != nil || math.Abs(whole) > 1e12 || nanos < 0 || nanos >= 1e9 {
		return time.Time{}, false
	}
	stamp := &timestamppb.Timestamp{Seconds: int64(whole), Nanos: int32(nanos)}
	return stamp.AsTime(), stamp.IsValid()
}
