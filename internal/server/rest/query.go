package rest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// bindQuery sets the fields that query parameters name, such as interval.endTime.
func (cfg *Config) bindQuery(m protoreflect.Message, rawQuery string) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "The URL's query is malformed: %v.", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch strings.TrimPrefix(name, "$") {
		case "prettyPrint", "key", "access_token", "oauth_token", "quotaUser", ".xgafv":
			continue
		case "alt":
			if strings.HasPrefix(query.Get(name), "json") {
				continue
			}
			return Unimplemented(cfg.Name, "a format other than JSON").Err()
		case "fields", "callback":
			return Unimplemented(cfg.Name, "the parameter "+name).Err()
		}
		for _, value := range query[name] {
			if err := bind(m, name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func bind(m protoreflect.Message, name, value string) error {
	var field protoreflect.FieldDescriptor
	for part := range strings.SplitSeq(name, ".") {
		if field != nil {
			if field.Message() == nil || field.Cardinality() == protoreflect.Repeated {
				return unknownParameter(name)
			}
			m = m.Mutable(field).Message()
		}
		fields := m.Descriptor().Fields()
		if field = fields.ByJSONName(part); field == nil {
			field = fields.ByTextName(part)
		}
		if field == nil {
			return unknownParameter(name)
		}
	}

	literal, _ := json.Marshal(value) // a string always encodes
	_, notNumber := strconv.Atoi(value)
	if field.Kind() == protoreflect.BoolKind && (value == "true" || value == "false") || field.Enum() != nil && notNumber == nil {
		literal = []byte(value)
	}
	if field.IsList() {
		literal = fmt.Appendf(nil, "[%s]", literal)
	}
	parsed := m.New().Interface()
	switch err := protojson.Unmarshal(fmt.Appendf(nil, "{%q:%s}", field.JSONName(), literal), parsed); {
	case err == nil:
		proto.Merge(m.Interface(), parsed)
	case field.Name() != "start_time": // the service takes a malformed start as a missing one
		return status.Errorf(codes.InvalidArgument, "Field %s had an invalid value of %.200q.", name, value)
	}
	return nil
}

func unknownParameter(name string) error {
	return status.Errorf(codes.InvalidArgument, "%sUnknown name %.200q: Cannot bind query parameter.", invalidPayload, name)
}
