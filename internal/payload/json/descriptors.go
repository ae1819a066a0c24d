package json

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
	"github.com/tsgate/tsgate/internal/payload/internal/schema"
	"github.com/tsgate/tsgate/internal/spelling"
)

// Descriptors decodes the metric descriptors in a JSON file, whatever is around them. The
// result is nil if the file has neither a descriptor nor a list for them.
func Descriptors(data []byte) ([]*metric.MetricDescriptor, error) {
	var found []*metric.MetricDescriptor
	dec := jsontext.NewDecoder(bytes.NewReader(data))
	for {
		value, err := dec.ReadValue()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err != nil {
			f := jsonlex.SyntaxError(err, data)
			at := input.Position{Line: 1, Column: 1}.After(data[:min(f.Offset, len(data))])
			return nil, fmt.Errorf("line %d, column %d: %s", at.Line, at.Column, f.Message)
		}
		if found, err = appendDescriptors(found, value, 0); err != nil {
			return nil, err
		}
	}
}

// appendDescriptors unwraps value down to its descriptors.
func appendDescriptors(found []*metric.MetricDescriptor, value jsontext.Value, depth int) ([]*metric.MetricDescriptor, error) {
	// The deepest form is an array of wrappers, each with a list of create requests.
	const deepest = 4
	inner, wrapped, err := unwrapDescriptors(value)
	if err != nil || depth > deepest {
		return nil, fmt.Errorf("descriptor %d: expected an object, or a list of them", len(found))
	}
	if found == nil && depth > 0 && value.Kind() == '[' {
		found = []*metric.MetricDescriptor{}
	}
	for _, v := range inner {
		if found, err = appendDescriptors(found, v, depth+1); err != nil {
			return nil, err
		}
	}
	if wrapped {
		return found, nil
	}
	d := &metric.MetricDescriptor{}
	if protojson.Unmarshal(value, d) == nil {
		return append(found, d), nil
	}
	if value, err = withoutNewFields(value, d.ProtoReflect().Descriptor()); err != nil {
		return nil, fmt.Errorf("descriptor %d: %w", len(found), err)
	}
	if err := protojson.Unmarshal(value, d); err != nil {
		return nil, fmt.Errorf("descriptor %d: %s", len(found), schema.LibraryMessage(err))
	}
	return append(found, d), nil
}

// withoutNewFields drops the members that the message lacks, since the service adds fields.
// protojson's own option would also drop a misspelled field or enum value, and so change
// what the descriptor says.
func withoutNewFields(value jsontext.Value, message protoreflect.MessageDescriptor) (_ jsontext.Value, err error) {
	var members map[string]jsontext.Value
	if value.Kind() != '{' || jsonv2.Unmarshal(value, &members) != nil {
		return value, nil // protojson says what is wrong with it
	}
	known := map[string]jsontext.Value{}
	var absent []string
	for i := range message.Fields().Len() {
		field, before := message.Fields().Get(i), len(known)
		for _, name := range []string{field.JSONName(), field.TextName()} {
			if member, ok := members[name]; ok {
				if known[name], err = fieldWithoutNewFields(member, field); err != nil {
					return nil, err
				}
				delete(members, name)
			}
		}
		if len(known) == before {
			absent = append(absent, field.JSONName())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if near := spelling.NearMiss(name, absent); near != "" {
			return nil, fmt.Errorf("unknown field %s; did you mean %q?", input.Quote(name), near)
		}
	}
	return jsonv2.Marshal(known, jsonv2.Deterministic(true))
}

func fieldWithoutNewFields(value jsontext.Value, field protoreflect.FieldDescriptor) (_ jsontext.Value, err error) {
	var list []jsontext.Value
	switch {
	case field.Message() == nil:
		return value, nil
	case value.Kind() != '[' || jsonv2.Unmarshal(value, &list) != nil:
		return withoutNewFields(value, field.Message())
	}
	for i := range list {
		if list[i], err = withoutNewFields(list[i], field.Message()); err != nil {
			return nil, err
		}
	}
	return jsonv2.Marshal(list)
}

func unwrapDescriptors(value jsontext.Value) (inner []jsontext.Value, wrapped bool, err error) {
	if value.Kind() == '[' {
		err = jsonv2.Unmarshal(value, &inner)
		return inner, true, err
	}
	var members map[string]jsontext.Value
	if err := jsonv2.Unmarshal(value, &members); err != nil {
		return nil, false, err
	}
	for name, member := range members {
		switch spelling.Fold(name) {
		case "metricdescriptor", "metricdescriptors", "createmetricdescriptorrequests":
			if member.Kind() != 'n' {
				return []jsontext.Value{member}, true, nil
			}
		}
		wrapped = wrapped || wrapperShape.find(name) >= 0
	}
	return nil, wrapped || len(members) == 0, nil
}
