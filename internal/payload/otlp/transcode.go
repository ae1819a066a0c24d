package otlp

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A transcoder turns OTLP/JSON into the wire format. It goes by the messages'
// descriptors, so a field that OTLP gains needs no code.
type transcoder struct {
	scanner
	out []byte
	// maxOut bounds out.
	maxOut int
	// dataPoints, if set, reads each array of data points in the transcoder's place.
	dataPoints func(*field)

	// cache has encoded values by their text. Attributes and bucket bounds are most of an
	// export, and few of them differ. A new value replaces the one in its slot.
	cache [2048]struct {
		// text is a whole object or array, so any input that starts with it holds the same value.
		text, encoded []byte
	}
}

const longestCachedText = 1024

// message appends the fields of the next object.
func (t *transcoder) message(known *fieldSet) {
	for f := range t.fields(known) {
		t.member(f)
	}
}

func (t *transcoder) member(f *field) {
	switch {
	case f.jsonName == "dataPoints" && t.dataPoints != nil:
		t.dataPoints(f)
	case f.list && f.message != nil, f.list && f.kind == protoreflect.StringKind:
		t.list(func() { t.single(f) })
	default:
		t.single(f)
	}
}

func (t *transcoder) list(entry func()) {
	for n, more := 0, t.open('[', ']', "an array"); more; n, more = n+1, t.more(']') {
		if n == input.MaxEntries {
			t.fail(t.next, input.TooMany)
		} else if len(t.out) > t.maxOut {
			t.fail(t.next, ErrTooLarge.Error())
		}
		entry()
	}
}

// single appends a tag and its value, which may be a packed list of numbers.
func (t *transcoder) single(f *field) {
	t.out = protowire.AppendTag(t.out, f.number, f.wireType)
	if f.wireType != protowire.BytesType {
		t.number(f)
		return
	}
	// Most lengths take one byte.
	t.out = append(t.out, 0)
	start := len(t.out)
	if f.repeats {
		t.cached(f)
	} else {
		t.content(f)
	}
	if size := len(t.out) - start; size < 0x80 {
		t.out[start-1] = byte(size)
	} else {
		t.out = slices.Replace(t.out, start-1, start, protowire.AppendVarint(make([]byte, 0, 8), uint64(size))...)
	}
}

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "")

// content appends the value of a length-delimited field.
func (t *transcoder) content(f *field) {
	if f.message != nil {
		t.message(f.message)
		return
	} else if f.list && f.kind != protoreflect.StringKind {
		t.list(func() { t.number(f) })
		return
	}
	var err error
	raw, want := t.value(), "a string"
	switch text := jsonlex.Bare(raw); {
	case f.kind == protoreflect.StringKind:
		t.out = append(t.out, text...)
	case isID(f.protoName): // of any length, as in binary OTLP
		t.out, err = hex.AppendDecode(t.out, text)
		want = "hex digits (OTLP/JSON does not write ids in base64)"
	default: // in either alphabet, padded or not, as protojson has it
		t.out, err = base64.RawStdEncoding.AppendDecode(t.out, []byte(toStandardBase64.Replace(string(text))))
		want = "a string of base64"
	}
	if err != nil || !jsonlex.IsString(raw) {
		t.mismatch(raw, want)
	}
}

func isID(protoName string) bool { return protoName == "trace_id" || protoName == "span_id" }

// cached is content for an attribute or a list of bounds.
func (t *transcoder) cached(f *field) {
	if c := t.peek(); f.message != nil && c != '{' || f.message == nil && c != '[' {
		t.content(f)
		return
	}
	text, from, start := t.text[t.next:min(len(t.text), t.next+longestCachedText)], t.next, len(t.out)
	slot := &t.cache[xxh3.Hash(text[:likelyEnd(text)])%uint64(len(t.cache))]
	if len(slot.text) > 0 && bytes.HasPrefix(text, slot.text) {
		t.next, t.out = t.next+len(slot.text), append(t.out, slot.encoded...)
		return
	}
	if t.content(f); t.err == nil && t.invalid == nil && t.next-from <= longestCachedText {
		slot.text, slot.encoded = append(slot.text[:0], t.text[from:t.next]...), append(slot.encoded[:0], t.out[start:]...)
	}
}

// likelyEnd guesses where a list of numbers or an attribute ends, without parsing it. An
// attribute ends at the first closing brace that another brace or white space follows.
// Routes such as /{id}/x have others.
func likelyEnd(text []byte) int {
	if text[0] == '[' {
		return bytes.IndexByte(text, ']') + 1
	}
	for end := 0; ; {
		n := bytes.IndexByte(text[end:], '}')
		if end += n + 1; n < 0 || end == len(text) || text[end] == '}' || text[end] <= ' ' {
			return end
		}
	}
}

// number appends a number, a boolean or an enum, with no tag.
func (t *transcoder) number(f *field) {
	bits, ok := uint64(0), false
	if f.kind == protoreflect.Fixed64Kind || f.kind == protoreflect.Sfixed64Kind {
		bits, ok = t.plainInteger()
	}
	if !ok {
		var want string
		raw := t.value()
		if bits, ok, want = parseNumber(f, raw); !ok {
			t.mismatch(raw, want)
		}
	}
	if isFixed(f.kind) {
		t.out = protowire.AppendFixed64(t.out, bits)
	} else {
		t.out = protowire.AppendVarint(t.out, bits)
	}
}

func isFixed(kind protoreflect.Kind) bool {
	return kind == protoreflect.DoubleKind || kind == protoreflect.Fixed64Kind || kind == protoreflect.Sfixed64Kind
}

// parseNumber returns a value's bits in the wire format, and what its field takes.
func parseNumber(f *field, raw []byte) (bits uint64, ok bool, want string) {
	text := jsonlex.Bare(raw)
	switch f.kind {
	case protoreflect.BoolKind:
		return protowire.EncodeBool(string(raw) == "true"), string(raw) == "true" || string(raw) == "false", "true or false"
	case protoreflect.DoubleKind:
		n, ok := jsonlex.Float(raw)
		return math.Float64bits(n), ok, "a number that fits a double"
	case protoreflect.EnumKind: // the temporality is the only one
		n, ok := jsonlex.Int(text, 32)
		if named := f.enum.ByName(protoreflect.Name(text)); named != nil {
			n, ok = int64(named.Number()), true
		}
		return uint64(n), ok, "1 for delta or 2 for cumulative"
	case protoreflect.Int32Kind:
		n, ok := jsonlex.Int(text, 32)
		return uint64(n), ok, "a 32-bit integer"
	case protoreflect.Sint32Kind:
		n, ok := jsonlex.Int(text, 32)
		return protowire.EncodeZigZag(n), ok, "a 32-bit integer"
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		n, ok := jsonlex.Int(text, 64)
		return uint64(n), ok, "a 64-bit integer"
	case protoreflect.Uint32Kind:
		bits, ok = jsonlex.Uint(text, 32)
		return bits, ok, "an unsigned 32-bit integer"
	}
	bits, ok = jsonlex.Uint(text, 64)
	return bits, ok, "an unsigned 64-bit integer"
}

// plainInteger reads the usual time or count in one pass: a string of digits that fits an
// int64. It reads nothing of any other value.
func (t *transcoder) plainInteger() (uint64, bool) {
	const mostDigits = 19 // which cannot overflow a uint64
	if t.peek() != '"' {
		return 0, false
	}
	var n uint64
	for i, c := range t.text[t.next+1 : min(len(t.text), t.next+mostDigits+2)] {
		if c-'0' <= 9 {
			n = n*10 + uint64(c-'0')
			continue
		}
		if c != '"' || i == 0 || n > math.MaxInt64 {
			break
		}
		t.next += i + len(`""`)
		return n, true
	}
	return 0, false
}
