package schema

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/wire"
)

// Unmarshal is proto.Unmarshal, except that it lets invalid UTF-8 through and
// refuses unknown fields, which the other formats could not carry.
func Unmarshal(body []byte, m proto.Message) *input.Error {
	return merge(m.ProtoReflect(), body, make([]input.Step, 0, 8))
}

func merge(m protoreflect.Message, body []byte, path []input.Step) *input.Error {
	fail := func(path []input.Step, message string) *input.Error {
		return &input.Error{Field: input.FormatPath(path), Message: message}
	}
	if len(path) > input.MaxDepth {
		return fail(nil, input.TooDeep)
	}
	f := wire.Read(body)
	for f.Next() {
		field := m.Descriptor().Fields().ByNumber(f.Number)
		if field == nil {
			return fail(path, fmt.Sprintf("unknown field number %d in %s", f.Number, m.Descriptor().Name()))
		}
		path := append(path, input.Step{Name: string(field.Name())})
		if field.Kind() != protoreflect.MessageKind && field.Kind() != protoreflect.StringKind || f.Type != protowire.BytesType {
			if (proto.UnmarshalOptions{Merge: true}).Unmarshal(f.Whole(), m.Interface()) != nil || len(m.GetUnknown()) > 0 {
				return fail(path, input.FormatPath(path)+" has the wrong wire type")
			}
		} else if err := mergeDelimited(m, field, f.Value(), path); err != nil {
			return err
		}
		if Entries(m, field) > input.MaxEntries {
			return fail(path, input.TooMany)
		}
	}
	if f.Err != nil {
		return fail(path, "malformed wire format in "+string(m.Descriptor().Name()))
	}
	return nil
}

func mergeDelimited(m protoreflect.Message, field protoreflect.FieldDescriptor, body []byte, path []input.Step) *input.Error {
	if field.Kind() == protoreflect.StringKind {
		Store(m, field, protoreflect.ValueOfString(string(body)))
		return nil
	}
	return FillMessage(m, field, path, func(child protoreflect.Message, path []input.Step) *input.Error {
		return merge(child, body, path)
	})
}
