package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// EncodeJSON returns any OTLP message, such as an export or the reply to one, as
// one line of OTLP/JSON. Invalid UTF-8 is kept, so that a recording decodes to what
// was received. A google.rpc.Status is not an OTLP message: use protojson for it.
func EncodeJSON(m proto.Message) []byte { return appendMessage(nil, m.ProtoReflect()) }

func appendMessage(out []byte, m protoreflect.Message) []byte {
	out = append(out, '{')
	start, fields := len(out), m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !m.Has(field) {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		out = append(jsonlex.AppendQuoted(out, field.JSONName()), ':')
		if field.IsList() {
			out = appendList(out, field, m.Get(field).List())
		} else {
			out = appendValue(out, field, m.Get(field))
		}
	}
	return append(out, '}')
}

func appendList(out []byte, field protoreflect.FieldDescriptor, entries protoreflect.List) []byte {
	out = append(out, '[')
	for i := range entries.Len() {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendValue(out, field, entries.Get(i))
	}
	return append(out, ']')
}

func appendValue(out []byte, field protoreflect.FieldDescriptor, value protoreflect.Value) []byte {
	switch v := value.Interface().(type) {
	case protoreflect.Message:
		return appendMessage(out, v)
	case protoreflect.EnumNumber:
		return strconv.AppendInt(out, int64(v), 10)
	case float64:
		return jsonlex.AppendFloat(out, v)
	case string, int64, uint64:
		return jsonlex.AppendQuoted(out, value.String())
	case []byte:
		if isID(string(field.Name())) {
			return jsonlex.AppendQuoted(out, hex.EncodeToString(v))
		}
		return jsonlex.AppendQuoted(out, base64.StdEncoding.EncodeToString(v))
	}
	return append(out, value.String()...) // a boolean or a 32-bit integer
}
