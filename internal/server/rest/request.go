package rest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	_ "google.golang.org/protobuf/types/known/wrapperspb" // exemplars attach a StringValue

	"github.com/tsgate/tsgate/internal/rule"
)

const invalidPayload = "Invalid JSON payload received. "

// readBody fills m from the request's body, or says which rule that breaks.
func readBody(w http.ResponseWriter, r *http.Request, limit int, m proto.Message) (rule.ID, error) {
	body, err := inflate(w, r, int64(limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return rule.RequestSize, fmt.Errorf("Request payload size exceeds the limit: %d bytes.", limit) //nolint:staticcheck,revive // Google's wording
	}
	switch {
	case err != nil:
		err = fmt.Errorf("the body cannot be read: %w", err)
	case bytes.HasPrefix(body, []byte("\uFEFF")):
		err = errors.New("the body starts with a byte order mark")
	case !utf8.Valid(body):
		return rule.InvalidUTF8, fmt.Errorf("a string field contains invalid UTF-8, at byte %d of the body", firstInvalid(body))
	case len(body) > 0:
		err = protojson.Unmarshal(body, m)
	}
	if err != nil {
		// protojson varies the space after its prefix from build to build.
		return rule.PayloadSyntax, fmt.Errorf("%s%.1000s", invalidPayload, strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:")))
	}
	return "", nil
}

func inflate(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	body := http.MaxBytesReader(w, r.Body, limit)
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		inflated, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body = http.MaxBytesReader(w, inflated, limit)
	default:
		return nil, fmt.Errorf("its encoding is %q, and only gzip is supported", encoding)
	}
	return io.ReadAll(body)
}

func firstInvalid(b []byte) int {
	for offset := 0; ; {
		r, size := utf8.DecodeRune(b[offset:])
		if r == utf8.RuneError && size <= 1 {
			return offset
		}
		offset += size
	}
}

// bindQuery sets the fields that query parameters name, such as interval.endTime.
func bindQuery(m protoreflect.Message, rawQuery string) error {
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
			return Unimplemented("a format other than JSON").Err()
		case "fields", "callback":
			return Unimplemented("the parameter " + name).Err()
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
