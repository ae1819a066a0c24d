package check

import (
	"math"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The service's words, where more than one rule or place needs them.
const (
	storagePrefix = "write for resource failed: "
	outOfOrder    = storagePrefix + "Points must be written in order. One or more of the points specified had an older %s time than the most recent point."
	tooFrequent   = TooFrequentReply + " {Metric: %s, Timestamps: {Youngest Existing: '%s', New: '%s'}}"
	onePointEach  = "Only one point can be written per TimeSeries per request."
	notUTF8       = "grpc: error while marshaling: string field contains invalid UTF-8"
)

// DuplicateReply is how the service refuses a series that a request holds twice.
const DuplicateReply = "Duplicate TimeSeries encountered. " + onePointEach

// TooFrequentReply is how the service begins to refuse a point that is too soon.
const TooFrequentReply = storagePrefix + "One or more points were written more frequently than the maximum sampling period configured for the metric."

// pacific is the zone of times in the service's replies. Where the system has no
// zone database, UTC names the same instants.
var pacific = sync.OnceValue(func() *time.Location {
	if zone, err := time.LoadLocation("America/Los_Angeles"); err == nil {
		return zone
	}
	return time.UTC
})

func serviceTime(micros int64) string {
	return time.UnixMicro(micros).In(pacific()).Format(time.RFC3339Nano)
}

func storageTime(micros int64) string {
	return time.UnixMicro(micros).In(pacific()).Format("2006/01/02-15:04:05.000")
}

// brief writes 24h for 24h0m0s, and 25h10s for 25h0m10s.
func brief(d time.Duration) string { return zeroUnits.Replace(d.String()) }

var zeroUnits = strings.NewReplacer("h0m0s", "h", "h0m", "h", "m0s", "m")

// span formats the time from one moment to a later one, which may be more than a Duration holds.
func span(from, to int64) string {
	if d := between(from, to); d < math.MaxInt64 {
		return brief(d)
	}
	return "over 292 years"
}

func whenCreating(metricType, reason string) string {
	return "When creating metric " + metricType + ": " + reason
}

// invalid returns a refusal in the service's usual form.
func invalid(field, reason string) string {
	return "Field " + field + " had an invalid value: " + reason
}

func invalidValue(field, value, reason string) string {
	return "Field " + field + " had an invalid value of " + strconv.Quote(value) + ": " + reason
}

func labelField(side, key string) string { return side + ".labels[" + strconv.Quote(key) + "]" }

func pointField(point int, rest string) string {
	if rest == "" {
		return "points[" + strconv.Itoa(point) + "]"
	}
	return "points[" + strconv.Itoa(point) + "]." + rest
}

func formatTime(micros int64) string { return time.UnixMicro(micros).UTC().Format(time.RFC3339Nano) }

// between saturates where a subtraction of Durations would overflow.
func between(from, to int64) time.Duration { return time.UnixMicro(to).Sub(time.UnixMicro(from)) }
