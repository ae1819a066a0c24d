package otlp

import (
	"bytes"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"

	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

var (
	keyValueFields = fieldsOf(&commonpb.KeyValue{})
	anyValueFields = fieldsOf(&commonpb.AnyValue{})
	valuesFields   = fieldsOf(&commonpb.ArrayValue{}) // and of KeyValueList
)

func (d *decoder) attributes() []*commonpb.KeyValue { return list(d, (*decoder).attribute) }

func (d *decoder) attribute() *commonpb.KeyValue {
	if d.peek() != '{' {
		return d.keyValue()
	}
	text := d.text[d.next:min(len(d.text), d.next+longestCached)]
	return d.attributeCache.read(d, text[:attributeEnd(text)], func() *commonpb.KeyValue {
		if kv := d.stringAttribute(text); kv != nil {
			return kv
		}
		return d.keyValue()
	})
}

// attributeEnd guesses where an attribute's value ends, without parsing it: at the first
// closing brace that another brace or white space follows. Routes such as /{id}/x have others.
func attributeEnd(text []byte) int {
	for end := 0; ; {
		n := bytes.IndexByte(text[end:], '}')
		if end += n + 1; n < 0 || end == len(text) || text[end] == '}' || text[end] <= ' ' {
			return end
		}
	}
}

// stringAttribute reads the usual attribute, in its usual spelling, with two allocations
// where keyValue takes five. It returns nil if text starts with anything else.
func (d *decoder) stringAttribute(text []byte) *commonpb.KeyValue {
	const opening, middle, closing = `{"key":`, `,"value":{"stringValue":`, `}}`
	// pastString returns the offset after prefix and a plain string, which start at from, or 0.
	pastString := func(from int, prefix string) int {
		rest, found := bytes.CutPrefix(text[from:], []byte(prefix))
		if !found || !jsonlex.IsString(rest) {
			return 0
		}
		if size := plainString(rest); size > 0 {
			return from + len(prefix) + size
		}
		return 0
	}
	keyEnd := pastString(0, opening)
	valueEnd := pastString(keyEnd, middle)
	if keyEnd == 0 || valueEnd == 0 || !bytes.HasPrefix(text[valueEnd:], []byte(closing)) {
		return nil
	}
	d.next += valueEnd + len(closing)
	all := new(struct {
		attribute commonpb.KeyValue
		value     commonpb.AnyValue
		text      commonpb.AnyValue_StringValue
	})
	all.attribute.Key = d.strings.Intern(text[len(opening)+1 : keyEnd-1])
	all.text.StringValue = string(text[keyEnd+len(middle)+1 : valueEnd-1])
	all.attribute.Value, all.value.Value = &all.value, &all.text
	return &all.attribute
}

func (d *decoder) keyValue() *commonpb.KeyValue {
	kv := &commonpb.KeyValue{}
	for name := range d.fields(keyValueFields) {
		switch name {
		case "key":
			kv.Key = d.string()
		case "value":
			kv.Value = d.anyValue()
		case "keyStrindex":
			kv.KeyStrindex = d.int32()
		}
	}
	return kv
}

func (d *decoder) anyValue() *commonpb.AnyValue {
	v := &commonpb.AnyValue{}
	for name := range d.fields(anyValueFields) {
		switch name {
		case "stringValue":
			v.Value = &commonpb.AnyValue_StringValue{StringValue: d.string()}
		case "boolValue":
			v.Value = &commonpb.AnyValue_BoolValue{BoolValue: d.bool()}
		case "intValue":
			v.Value = &commonpb.AnyValue_IntValue{IntValue: d.int64()}
		case "doubleValue":
			v.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: d.double()}
		case "bytesValue":
			v.Value = &commonpb.AnyValue_BytesValue{BytesValue: d.bytes()}
		case "stringValueStrindex":
			v.Value = &commonpb.AnyValue_StringValueStrindex{StringValueStrindex: d.int32()}
		case "arrayValue":
			v.Value = &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: values(d, (*decoder).anyValue)}}
		case "kvlistValue":
			v.Value = &commonpb.AnyValue_KvlistValue{KvlistValue: &commonpb.KeyValueList{Values: values(d, (*decoder).keyValue)}}
		}
	}
	return v
}

// values decodes a message whose only field is a list named "values".
func values[T any](d *decoder, entry func(*decoder) T) (entries []T) {
	for range d.fields(valuesFields) {
		entries = list(d, entry)
	}
	return entries
}
