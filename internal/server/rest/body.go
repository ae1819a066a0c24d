package rest

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	_ "google.golang.org/protobuf/types/known/wrapperspb" // exemplars attach a StringValue

	"github.com/tsgate/tsgate/internal/rule"
)

const invalidPayload = "Invalid JSON payload received. "

// ReadBody returns a request's body, decompressed. The error is an
// [*http.MaxBytesError] if the body is over the limit, as sent or decompressed.
// It wraps [os.ErrDeadlineExceeded] if the body did not arrive in time.
func ReadBody(w http.ResponseWriter, r *http.Request, maxBytes int) ([]byte, error) {
	limit := int64(maxBytes)
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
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
		return nil, fmt.Errorf("its encoding is %.50q, and only gzip is supported", encoding)
	}
	return io.ReadAll(body)
}

// readMessage fills m from the request's body, or says which rule the body breaks.
// A body that is late breaks none.
func readMessage(w http.ResponseWriter, r *http.Request, limit int, m proto.Message) (rule.ID, error) {
	body, err := ReadBody(w, r, limit)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return rule.RequestSize, fmt.Errorf("Request payload size exceeds the limit: %d bytes.", limit) //nolint:staticcheck,revive // Google's wording
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "", err
	case err != nil:
		return rule.PayloadSyntax, fmt.Errorf("%sthe body cannot be read: %w", invalidPayload, err)
	}
	return Unmarshal(body, m)
}

// Unmarshal fills m from a JSON body as the service does, or says which rule the body breaks.
func Unmarshal(body []byte, m proto.Message) (rule.ID, error) {
	var err error
	switch {
	case bytes.HasPrefix(body, []byte("\uFEFF")):
		err = errors.New("the body starts with a byte order mark")
	case !utf8.Valid(body):
		return rule.InvalidUTF8, fmt.Errorf("a string field contains invalid UTF-8, at byte %d of the body", firstInvalid(body))
	case len(body) > 0:
		err = unmarshal(body, m)
	}
	if err != nil {
		// protojson varies the space after its prefix from build to build.
		return rule.PayloadSyntax, fmt.Errorf("%s%.1000s", invalidPayload, strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:")))
	}
	return "", nil
}

// unmarshal reads protojson, and also the service's other form of a time.
func unmarshal(body []byte, m proto.Message) error {
	err := protojson.Unmarshal(body, m)
	if err == nil {
		return nil
	}
	if rewritten := timesAsText(body); rewritten != nil {
		return protojson.Unmarshal(rewritten, m)
	}
	return err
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
