package text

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

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
	"github.com/tsgate/tsgate/internal/spelling"
)

func toSeries(f parsedField) (*monitoringpb.TimeSeries, *input.Error) {
	series := &monitoringpb.TimeSeries{}
	if err := fill(series.ProtoReflect(), f, make([]input.Step, 0, 8)); err != nil {
		return nil, err
	}
	return series, nil
}

func errorAt(offset int, path []input.Step, message string) *input.Error {
	return &input.Error{Offset: offset, Field: input.FormatPath(path), Message: message}
}

func mismatch(f parsedField, path []input.Step, want string) *input.Error {
	found := "a message"
	switch f.kind {
	case stringValue:
		found = "the string " + input.Quote(f.scalar)
	case wordValue:
		found = strings.ReplaceAll(input.Quote(f.scalar), `"`, "")
	}
	return errorAt(f.valueOffset, path, strings.TrimPrefix(input.FormatPath(path)+": expected "+want+", found "+found, ": "))
}

// fill decodes a parsed message into m.
func fill(m protoreflect.Message, message parsedField, path []input.Step) *input.Error {
	if message.kind != messageValue {
		return mismatch(message, path, "a message in braces")
	}
	var seen uint64
	for _, f := range message.fields {
		if packed, ok := m.Interface().(*anypb.Any); ok && len(message.fields) == 1 && strings.HasPrefix(f.name, "[") {
			return fillAny(packed, f, path)
		}
		field := m.Descriptor().Fields().ByTextName(f.name)
		switch {
		case field == nil:
			return errorAt(f.offset, path, fmt.Sprintf("unknown field %s in %s; %s",
				input.Quote(f.name), m.Descriptor().Name(), spelling.Suggest(f.name, schema.FieldNames(m.Descriptor()))))
		case seen&(1<<field.Index()) != 0 && field.Cardinality() != protoreflect.Repeated:
			return errorAt(f.offset, path, "field "+input.Quote(f.name)+" is given twice")
		case field.ContainingOneof() != nil && m.WhichOneof(field.ContainingOneof()) != nil:
			return errorAt(f.offset, path, input.FormatPath(path)+" can have only one field set")
		}
		seen |= 1 << field.Index()
		if err := fillField(m, field, f, append(path, input.Step{Name: f.name})); err != nil {
			return err
		}
	}
	return nil
}

func fillField(m protoreflect.Message, field protoreflect.FieldDescriptor, f parsedField, path []input.Step) *input.Error {
	if field.Message() == nil {
		value, err := toScalar(field, f, path)
		if err == nil {
			schema.Store(m, field, value)
		}
		return err
	}
	before := schema.Entries(m, field)
	err := schema.FillMessage(m, field, path, func(child protoreflect.Message, path []input.Step) *input.Error {
		return fill(child, f, path)
	})
	if err == nil && field.IsMap() && schema.Entries(m, field) == before {
		return errorAt(f.offset, path, "key "+input.Quote(f.key())+" is given twice")
	}
	return err
}

// key returns the key of a map's entry.
func (f parsedField) key() string {
	if i := slices.IndexFunc(f.fields, func(f parsedField) bool { return f.name == "key" }); i >= 0 {
		return f.fields[i].scalar
	}
	return ""
}

func fillAny(packed *anypb.Any, f parsedField, path []input.Step) *input.Error {
	url := f.name[1:]
	typ, err := protoregistry.GlobalTypes.FindMessageByURL(url)
	if err != nil {
		return errorAt(f.offset, path, "unknown message type "+input.Quote(url))
	}
	inner := typ.New()
	if err := fill(inner, f, path); err != nil {
		return err
	}
	packed.TypeUrl = url
	if packed.Value, err = (proto.MarshalOptions{Deterministic: true}).Marshal(inner.Interface()); err != nil {
		return errorAt(f.offset, path, input.FormatPath(path)+": "+schema.LibraryMessage(err))
	}
	return nil
}

var bools = map[string]bool{
	"true": true, "True": true, "t": true, "1": true,
	"false": false, "False": false, "f": false, "0": false,
}

// toScalar converts the kinds of scalar that a series and its attachments have.
func toScalar(field protoreflect.FieldDescriptor, f parsedField, path []input.Step) (protoreflect.Value, *input.Error) {
	word := ""
	if f.kind == wordValue && (field.Enum() != nil || !strings.Contains(f.scalar, "_")) { // strconv would take 1_000
		word = f.scalar
	}
	var value protoreflect.Value
	ok, want := false, "a value of a type that tsgate reads"
	switch field.Kind() {
	case protoreflect.StringKind:
		value, ok, want = protoreflect.ValueOfString(f.scalar), f.kind == stringValue, "a string"
	case protoreflect.BytesKind:
		value, ok, want = protoreflect.ValueOfBytes([]byte(f.scalar)), f.kind == stringValue, "a string"
	case protoreflect.BoolKind:
		b, known := bools[word]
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
			return toEnum(field.Enum().Values(), f, path)
		}
		want = "the name or number of an enum value, without quotes"
	}
	if !ok {
		return value, mismatch(f, path, want)
	}
	return value, nil
}

func toEnum(values protoreflect.EnumValueDescriptors, f parsedField, path []input.Step) (protoreflect.Value, *input.Error) {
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
	return protoreflect.Value{}, errorAt(f.valueOffset, path, input.FormatPath(path)+": "+spelling.UnknownEnum(f.scalar, names))
}
