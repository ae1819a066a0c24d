package otlp

import (
	"bytes"

	"github.com/zeebo/xxh3"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
)

var (
	keyValueFields = fieldsOf(&commonpb.KeyValue{})
	anyValueFields = fieldsOf(&commonpb.AnyValue{})
	valuesFields   = fieldsOf(&commonpb.ArrayValue{}) // and of KeyValueList
)

// An attributeCache holds attributes by their text. Attributes are most of an
// export, and few of them differ. A new one replaces the one in its slot.
type attributeCache [4096]struct {
	text      string // a whole object, so any input that starts with it holds the same attribute
	attribute *commonpb.KeyValue
}

const longestCachedAttribute = 256

func (d *decoder) attributes() []*commonpb.KeyValue { return list(d, (*decoder).cachedKeyValue) }

func (d *decoder) cachedKeyValue() *commonpb.KeyValue {
	if d.peek() != '{' {
		return d.keyValue()
	}
	start := d.next
	text := d.text[start:min(len(d.text), start+longestCachedAttribute)]
	// The first closing brace follows the value, and needs no parsing to find.
	slot := &d.cache[xxh3.Hash(text[:bytes.IndexByte(text, '}')+1])%uint64(len(d.cache))]
	if n := len(slot.text); 0 < n && n <= len(text) && slot.text == string(text[:n]) {
		d.next += n
		return slot.attribute
	}
	attribute := d.keyValue()
	if d.err == nil && d.invalid == nil && d.next-start <= len(text) {
		slot.text, slot.attribute = string(text[:d.next-start]), attribute
	}
	return attribute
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
