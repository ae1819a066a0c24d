package payload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
)

func textSeries(f textField) (*monitoringpb.TimeSeries, *flaw) {
	series := &monitoringpb.TimeSeries{}
	if flaw := fillText(series.ProtoReflect(), f, make([]step, 0, 8)); flaw != nil {
		return nil, flaw
	}
	return series, nil
}

func textFlaw(offset int, path []step, message string) *flaw {
	return &flaw{offset: offset, field: formatPath(path), message: message}
}

func textMismatch(f textField, path []step, want string) *flaw {
	found := "a message"
	switch f.kind {
	case textString:
		found = "the string " + quote(f.scalar)
	case textWord:
		found = strings.ReplaceAll(quote(f.scalar), `"`, "")
	}
	return textFlaw(f.valueOffset, path, strings.TrimPrefix(formatPath(path)+": expected "+want+", found "+found, ": "))
}

// fillText decodes a parsed message into m.
func fillText(m protoreflect.Message, message textField, path []step) *flaw {
	if message.kind != textMessage {
		return textMismatch(message, path, "a message in braces")
	}
	var seen uint64
	for _, f := range message.fields {
		if packed, ok := m.Interface().(*anypb.Any); ok && len(message.fields) == 1 && strings.HasPrefix(f.name, "[") {
			return fillAny(packed, f, path)
		}
		field := m.Descriptor().Fields().ByTextName(f.name)
		switch {
		case field == nil:
			return textFlaw(f.offset, path, fmt.Sprintf("unknown field %s in %s; %s",
				quote(f.name), m.Descriptor().Name(), suggest(f.name, fieldNames(m.Descriptor()))))
		case seen&(1<<field.Index()) != 0 && field.Cardinality() != protoreflect.Repeated:
			return textFlaw(f.offset, path, "field "+quote(f.name)+" is given twice")
		case field.ContainingOneof() != nil && m.WhichOneof(field.ContainingOneof()) != nil:
			return textFlaw(f.offset, path, formatPath(path)+" can have only one field set")
		}
		seen |= 1 << field.Index()
		if flaw := fillTextField(m, field, f, append(path, step{name: f.name})); flaw != nil {
			return flaw
		}
	}
	return nil
}

func fillTextField(m protoreflect.Message, field protoreflect.FieldDescriptor, f textField, path []step) *flaw {
	if field.Message() == nil {
		value, flaw := textScalar(field, f, path)
		if flaw == nil {
			store(m, field, value)
		}
		return flaw
	}
	before := entries(m, field)
	flaw := fillMessage(m, field, path, func(child protoreflect.Message, path []step) *flaw {
		return fillText(child, f, path)
	})
	if flaw == nil && field.IsMap() && entries(m, field) == before {
		return textFlaw(f.offset, path, "key "+quote(f.key())+" is given twice")
	}
	return flaw
}

// key returns the key of a map's entry.
func (f textField) key() string {
	if i := slices.IndexFunc(f.fields, func(f textField) bool { return f.name == "key" }); i >= 0 {
		return f.fields[i].scalar
	}
	return ""
}

func fillAny(packed *anypb.Any, f textField, path []step) *flaw {
	url := f.name[1:]
	typ, err := protoregistry.GlobalTypes.FindMessageByURL(url)
	if err != nil {
		return textFlaw(f.offset, path, "unknown message type "+quote(url))
	}
	inner := typ.New()
	if flaw := fillText(inner, f, path); flaw != nil {
		return flaw
	}
	packed.TypeUrl = url
	if packed.Value, err = (proto.MarshalOptions{Deterministic: true}).Marshal(inner.Interface()); err != nil {
		return textFlaw(f.offset, path, formatPath(path)+": "+protoMessage(err))
	}
	return nil
}

var textBools = map[string]bool{
	"true": true, "True": true, "t": true, "1": true,
	"false": false, "False": false, "f": false, "0": false,
}

// textScalar converts the kinds of scalar that a series and its attachments have.
func textScalar(field protoreflect.FieldDescriptor, f textField, path []step) (protoreflect.Value, *flaw) {
	word := ""
	if f.kind == textWord && (field.Enum() != nil || !strings.Contains(f.scalar, "_")) { // strconv would take 1_000
		word = f.scalar
	}
	var value protoreflect.Value
	ok, want := false, "a value of a type that tsgate reads"
	switch field.Kind() {
	case protoreflect.StringKind:
		value, ok, want = protoreflect.ValueOfString(f.scalar), f.kind == textString, "a string"
	case protoreflect.BytesKind:
		value, ok, want = protoreflect.ValueOfBytes([]byte(f.scalar)), f.kind == textString, "a string"
	case protoreflect.BoolKind:
		b, known := textBools[word]
		value, ok, want = protoreflect.ValueOfBool(b), known, "true or false"
	case protoreflect.Int32Kind:
		n, err := strconv.ParseInt(word, 0, 32)
		value, ok, want = protoreflect.ValueOfInt32(int32(n)), err == nil, "a 32-bit integer"
	case protoreflect.Int64Kind:
		n, err := strconv.ParseInt(word, 0, 64)
		value, ok, want = protoreflect.ValueOfInt64(n), err == nil, "a 64-bit integer"
	case protoreflect.DoubleKind:
		x, err := strconv.ParseFloat(word, 64)
		if err != nil {
			x, err = strconv.ParseFloat(strings.TrimSuffix(strings.ToLower(word), "f"), 64)
		}
		value, ok, want = protoreflect.ValueOfFloat64(x), err == nil, "a number that fits a double"
	case protoreflect.EnumKind:
		if word != "" {
			return textEnum(field.Enum().Values(), f, path)
		}
		want = "the name or number of an enum value, without quotes"
	}
	if !ok {
		return value, textMismatch(f, path, want)
	}
	return value, nil
}

func textEnum(values protoreflect.EnumValueDescriptors, f textField, path []step) (protoreflect.Value, *flaw) {
	if known := values.ByName(protoreflect.Name(f.scalar)); known != nil {
		return protoreflect.ValueOfEnum(known.Number()), nil
	}
	if n, err := strconv.ParseInt(f.scalar, 0, 32); err == nil {
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(n)), nil
	}
	names := make([]string, values.Len())
	for i := range names {
		names[i] = string(values.Get(i).Name())
	}
	return protoreflect.Value{}, textFlaw(f.valueOffset, path, formatPath(path)+": "+unknownEnum(f.scalar, names))
}
