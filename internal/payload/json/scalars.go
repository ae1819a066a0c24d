package json

import (
	"maps"
	"math"
	"slices"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
	"github.com/tsgate/tsgate/internal/spelling"
)

func (d *decoder) string() string {
	raw := d.scalar("a string")
	if !jsonlex.IsString(raw) {
		d.reject(raw, "a string")
		return ""
	}
	return d.strings.Intern(jsonlex.Unquote(raw))
}

func (d *decoder) bool() bool {
	const want = "true or false"
	raw := d.scalar(want)
	if string(raw) != "true" && string(raw) != "false" {
		d.reject(raw, want)
	}
	return string(raw) == "true"
}

func (d *decoder) double() float64 {
	raw := d.scalar("a number")
	f, ok := jsonlex.Float(raw)
	if !ok {
		d.reject(raw, "a number that fits a double")
	} else if !jsonlex.IsString(raw) && (math.IsNaN(f) || math.IsInf(f, 0)) {
		d.noteDialect(d.offset()-len(raw), "Python's JSON, with "+string(raw)+" not in quotes")
	}
	return f
}

func (d *decoder) int32() int32 { return int32(d.integer(32, "a 32-bit integer")) }

func (d *decoder) int64() int64 {
	if d.peek() == '{' {
		return d.long()
	}
	return d.integer(64, "a 64-bit integer")
}

func (d *decoder) integer(bits int, want string) int64 {
	raw := d.scalar(want)
	n, ok := jsonlex.Int(jsonlex.Bare(raw), bits)
	if !ok {
		d.reject(raw, want)
	}
	return n
}

// long decodes the two halves in which Node.js holds a 64-bit integer.
func (d *decoder) long() int64 {
	start := d.nextOffset()
	d.noteDialect(start, "a Node.js object with an integer in two halves")
	var low, high int32
	halves := 0
	for name := range d.fields(longShape) {
		switch name {
		case "low":
			low, halves = d.int32(), halves+1
		case "high":
			high, halves = d.int32(), halves+1
		case "unsigned":
			d.bool()
		}
	}
	if halves != 2 {
		d.mismatch(start, "a 64-bit integer", "an object")
	}
	return int64(high)<<32 | int64(uint32(low))
}

func (d *decoder) enum(values map[string]int32) int32 {
	const want = "the name or number of an enum value"
	if d.peek() != '"' {
		return int32(d.integer(32, want))
	}
	raw := d.raw()
	n, ok := values[string(jsonlex.Bare(raw))]
	if !ok && raw != nil {
		d.fail(d.offset()-len(raw), input.FormatPath(d.path)+": "+spelling.UnknownEnum(string(jsonlex.Bare(raw)), slices.Sorted(maps.Keys(values))))
	}
	return n
}
