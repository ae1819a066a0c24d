package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// timeField matches the JSON pointer of each timestamp in a request.
var timeField = regexp.MustCompile(`/(interval/(start|end)(Time|_time)|exemplars/\d+/timestamp)$`)

// Timestamps lie at these depths: in a point's interval, and in an exemplar.
const intervalDepth, exemplarDepth = 6, 9

// timesAsText rewrites each time of the form {"seconds": N, "nanos": N} in RFC 3339.
// The service takes both forms, and protojson only the second. It returns nil if
// there is no such time. Whatever is malformed is left for protojson to report.
func timesAsText(body []byte) []byte {
	var rewritten []byte
	copied := 0
	for d := jsontext.NewDecoder(bytes.NewBuffer(body)); ; {
		depth := d.StackDepth()
		if d.PeekKind() == '{' && (depth == intervalDepth || depth == exemplarDepth) && timeField.MatchString(string(d.StackPointer())) {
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
		} else if _, err := d.ReadToken(); err != nil {
			break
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
