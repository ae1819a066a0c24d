package payload

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// The protobuf library's decoders refuse invalid UTF-8, which has to reach the
// validator and repair. So text and binary proto fill messages by reflection.

// store sets a scalar field, or appends to a repeated one.
func store(m protoreflect.Message, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	if field.IsList() {
		m.Mutable(field).List().Append(value)
	} else {
		m.Set(field, value)
	}
}

// entries returns the length of a list or map, and 0 for any other field.
func entries(m protoreflect.Message, field protoreflect.FieldDescriptor) int {
	switch {
	case field.IsMap():
		return m.Get(field).Map().Len()
	case field.IsList():
		return m.Get(field).List().Len()
	}
	return 0
}

// fillMessage has fill decode one occurrence of a field whose type is a message:
// the field itself, a new entry of a list, or an entry of a map.
func fillMessage(m protoreflect.Message, field protoreflect.FieldDescriptor, path []step, fill func(protoreflect.Message, []step) *flaw) *flaw {
	switch {
	case field.IsList():
		list := m.Mutable(field).List()
		path = append(path, step{index: list.Len()})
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
