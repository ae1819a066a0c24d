package json

import (
	"bytes"
	"math/big"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

func (d *decoder) timestamp() *timestamppb.Timestamp {
	const want = `an RFC 3339 time with a zone, such as "2026-05-11T12:00:00Z"`
	if d.peek() == '{' {
		return d.secondsAndNanos()
	}
	raw := d.scalar(want)
	text := jsonlex.Bare(raw)
	var t time.Time
	err := t.UnmarshalText(text)
	if err != nil && raw != nil {
		d.noteDialect(d.offset()-len(raw), "a time that is not in strict RFC 3339")
		t, err = parseLooseTime(string(text))
	}
	if err != nil || !fitsNanoseconds(text) {
		d.reject(raw, want)
		return nil
	}
	stamp := timestamppb.New(t)
	if !stamp.IsValid() {
		d.reject(raw, "a time in the years 1 to 9999")
	}
	return stamp
}

// parseLooseTime takes the other unambiguous spellings that programs print, as
// Python's str and strftime's %z do. A time with no zone stays an error.
func parseLooseTime(text string) (t time.Time, err error) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err = time.Parse("2006-01-02T15:04:05"+zone, text); err == nil {
			break
		}
	}
	return t, err
}

// fitsNanoseconds reports whether the fraction of an RFC 3339 time has at most
// nine digits. Package time drops the rest, and the service refuses them.
func fitsNanoseconds(text []byte) bool {
	fraction := text[min(len(text), len("2006-01-02T15:04:05.")):]
	return len(fraction) <= 10 || len(fraction)-len(bytes.TrimLeft(fraction, "0123456789")) <= 9
}

// secondsAndNanos decodes a timestamp's own fields, which REST takes too. Node.js
// programs write Date.now()/1000 for the seconds; its fraction counts unless nanos is set.
func (d *decoder) secondsAndNanos() *timestamppb.Timestamp {
	start := d.nextOffset()
	stamp := &timestamppb.Timestamp{}
	var fraction int32
	for name := range d.fields(timestampShape) {
		switch {
		case name == "nanos":
			stamp.Nanos = d.int32()
		case d.peek() == '{':
			stamp.Seconds = d.long()
		default:
			stamp.Seconds, fraction = d.seconds()
		}
	}
	if fraction != 0 {
		d.noteDialect(start, "a timestamp whose seconds have a fraction")
	}
	if stamp.Nanos == 0 {
		stamp.Nanos = fraction
	}
	return stamp
}

func (d *decoder) seconds() (whole int64, nanos int32) {
	const want = "a number of seconds"
	raw := d.scalar(want)
	if n, err := strconv.ParseInt(string(jsonlex.Bare(raw)), 10, 64); err == nil {
		return n, 0
	}
	if exact, ok := jsonlex.Exact(jsonlex.Bare(raw)); ok {
		seconds, rest := new(big.Int).DivMod(exact.Num(), exact.Denom(), new(big.Int))
		if seconds.IsInt64() {
			rest.Mul(rest, big.NewInt(int64(time.Second))).Quo(rest, exact.Denom())
			return seconds.Int64(), int32(rest.Int64())
		}
	}
	d.reject(raw, want)
	return 0, 0
}
