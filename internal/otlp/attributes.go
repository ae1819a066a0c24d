package otlp

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"

	"github.com/tsgate/tsgate/internal/series"
)

// attributes is a list in which the first of equal keys counts.
type attributes []*commonpb.KeyValue

// index returns None if the key is absent.
func (a attributes) index(key string) int {
	return slices.IndexFunc(a, func(kv *commonpb.KeyValue) bool { return kv.GetKey() == key })
}

func (a attributes) has(key string) bool { return a.index(key) != None }

// get returns a value as text, or "" if the key is absent.
func (a attributes) get(key string) string {
	if i := a.index(key); i != None {
		return text(a[i].GetValue())
	}
	return ""
}

// withDefaults returns the attributes with each that is absent or empty filled in.
// The given attributes keep their indexes.
func (a attributes) withDefaults(defaults attributes) attributes {
	if len(defaults) == 0 {
		return a
	}
	all := slices.Clone(a)
	for _, kv := range defaults {
		if i := a.index(kv.Key); i == None {
			all = append(all, kv)
		} else if text(a[i].GetValue()) == "" {
			all[i] = kv
		}
	}
	return all
}

func (a attributes) asMap() map[string]string {
	m := make(map[string]string, len(a))
	for _, kv := range slices.Backward(a) {
		m[kv.GetKey()] = text(kv.GetValue())
	}
	return m
}

func stringAttribute(key, value string) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}}
}

// text writes a value as the Collector does: a list or a map as JSON, and bytes as base64.
func text(v *commonpb.AnyValue) string {
	switch kind := v.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return series.ValidValue(kind.StringValue)
	case *commonpb.AnyValue_IntValue:
		return strconv.FormatInt(kind.IntValue, 10)
	case *commonpb.AnyValue_BoolValue:
		return strconv.FormatBool(kind.BoolValue)
	case *commonpb.AnyValue_BytesValue:
		return base64.StdEncoding.EncodeToString(kind.BytesValue)
	case *commonpb.AnyValue_DoubleValue:
		if !isFinite(kind.DoubleValue) {
			return nonFiniteText(kind.DoubleValue)
		}
	case nil:
		return ""
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(jsonValue(v)) // jsonValue returns only what JSON can hold
	return strings.TrimSuffix(b.String(), "\n")
}

func jsonValue(v *commonpb.AnyValue) any {
	switch kind := v.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return kind.StringValue
	case *commonpb.AnyValue_IntValue:
		return kind.IntValue
	case *commonpb.AnyValue_BoolValue:
		return kind.BoolValue
	case *commonpb.AnyValue_BytesValue:
		return kind.BytesValue
	case *commonpb.AnyValue_DoubleValue:
		if !isFinite(kind.DoubleValue) {
			return nonFiniteText(kind.DoubleValue)
		}
		return kind.DoubleValue
	case *commonpb.AnyValue_ArrayValue:
		list := []any{}
		for _, element := range kind.ArrayValue.GetValues() {
			list = append(list, jsonValue(element))
		}
		return list
	case *commonpb.AnyValue_KvlistValue:
		object := map[string]any{}
		for _, kv := range kind.KvlistValue.GetValues() {
			object[kv.GetKey()] = jsonValue(kv.GetValue())
		}
		return object
	}
	return nil
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func nonFiniteText(f float64) string {
	switch {
	case f > 0:
		return "Infinity"
	case f < 0:
		return "-Infinity"
	}
	return "NaN"
}

func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, string(utf8.RuneError))
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

// labelKeys remembers the label's key and a hash for each position in a list of attributes.
// Neighbouring data points nearly always have the same keys.
type labelKeys []labelKey

type labelKey struct {
	attribute, label string
	hash             uint64
}

func (l *labelKeys) at(i int, key string) *labelKey {
	if i >= len(*l) {
		*l = append(*l, make(labelKeys, i+1-len(*l))...)
	}
	last := &(*l)[i]
	if last.attribute != key || last.hash == 0 {
		*last = labelKey{key, series.LabelKey(key), xxh3.HashString(key)}
	}
	return last
}

// hash does not depend on the order of the attributes, which a Collector may change.
func (a attributes) hash() (sum uint64) {
	for _, kv := range a {
		sum += xxh3.HashStringSeed(text(kv.GetValue()), xxh3.HashString(kv.GetKey()))
	}
	return sum
}
