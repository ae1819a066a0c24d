package rest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	_ "google.golang.org/protobuf/types/known/wrapperspb" // exemplars attach a StringValue

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/inflate"
)

const invalidPayload = "Invalid JSON payload received. "

// ErrLate means that a body did not arrive whole and in time. A retry may succeed.
var ErrLate = errors.New("the body did not arrive")

// ReadBody returns a body, decompressed. size is the declared one, or -1. The error is
// [inflate.ErrTooLarge] if the body is over the limit, as sent or decompressed.
func ReadBody(body io.Reader, size int64, encoding string, limit int) ([]byte, error) {
	if size > int64(limit) {
		return nil, inflate.ErrTooLarge
	}
	// A large buffer is allocated only as its bytes arrive, since the declared size may be false.
	sent := bytes.NewBuffer(make([]byte, 0, min(size, 1<<20)+bytes.MinRead))
	switch _, err := sent.ReadFrom(io.LimitReader(body, int64(limit)+1)); {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrLate, err)
	case sent.Len() > limit:
		return nil, inflate.ErrTooLarge
	case inflate.IsIdentity(encoding):
		return sent.Bytes(), nil
	}
	return inflate.Body(encoding, sent.Bytes(), limit, func(size int) ([]byte, error) { return make([]byte, 0, size), nil })
}

// OverLimit is Google's message for a request that is too large.
func OverLimit(limit int) string {
	return fmt.Sprintf("Request payload size exceeds the limit: %d bytes.", limit)
}

// readMessage fills m from the request's body, or says which rule the body breaks.
// A body that is late breaks none.
func readMessage(r *http.Request, limit int, m proto.Message) (rule.ID, error) {
	body, err := ReadBody(r.Body, r.ContentLength, r.Header.Get("Content-Encoding"), limit)
	switch {
	case errors.Is(err, ErrLate):
		return "", err
	case errors.Is(err, inflate.ErrTooLarge):
		return rule.RequestSize, errors.New(OverLimit(limit))
	case err != nil:
		return rule.PayloadSyntax, fmt.Errorf("%s%w", invalidPayload, err)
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
