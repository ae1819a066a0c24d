// Package schema fills messages by reflection. The protobuf library's own decoders
// refuse invalid UTF-8, which has to reach the rules and their repairs.
package schema

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// Store sets a scalar field, or appends to a repeated one.
func Store(m protoreflect.Message, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	if field.IsList() {
		m.Mutable(field).List().Append(value)
	} else {
		m.Set(field, value)
	}
}

// Entries returns the length of a list or map, and 0 for any other field.
func Entries(m protoreflect.Message, field protoreflect.FieldDescriptor) int {
	switch {
	case field.IsMap():
		return m.Get(field).Map().Len()
	case field.IsList():
		return m.Get(field).List().Len()
	}
	return 0
}

// FillMessage has fill decode one occurrence of a field whose type is a message:
// the field itself, a new entry of a list, or an entry of a map.
func FillMessage(m protoreflect.Message, field protoreflect.FieldDescriptor, path []input.Step, fill func(protoreflect.Message, []input.Step) *input.Error) *input.Error {
	switch {
	case field.IsList():
		list := m.Mutable(field).List()
		path = append(path, input.Step{Index: list.Len()})
		return fill(list.AppendMutable().Message(), path)
	case field.IsMap():
		entry := dynamicpb.NewMessage(field.Message())
		values := m.Mutable(field).Map()
		value := values.NewValue()
		if field.MapValue().Message() != nil {
			entry.Set(field.MapValue(), value) // so that it is of the generated type
		}
		f := fill(entry, path)
		values.Set(entry.Get(field.MapKey()).MapKey(), entry.Get(field.MapValue()))
		return f
	}
	return fill(m.Mutable(field).Message(), path)
}
