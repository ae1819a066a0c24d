package rest

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// httpCodes is the mapping of google/rpc/code.proto. The other codes are 500.
var httpCodes = map[codes.Code]int{
	codes.Canceled:           499,
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.OutOfRange:         http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.AlreadyExists:      http.StatusConflict,
	codes.Aborted:            http.StatusConflict,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unimplemented:      http.StatusNotImplemented,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

type errorBody struct {
	Error struct {
		Code    int               `json:"code"`
		Message string            `json:"message"`
		Status  string            `json:"status"`
		Details []json.RawMessage `json:"details,omitempty"`
	} `json:"error"`
}

// WriteError answers with Google's JSON error body.
func WriteError(w http.ResponseWriter, r *http.Request, st *status.Status) {
	WriteErrorAs(w, r, HTTPCode(st.Code()), st)
}

// HTTPCode returns the HTTP status that Google's APIs give for a gRPC code.
func HTTPCode(c codes.Code) int { return cmp.Or(httpCodes[c], http.StatusInternalServerError) }

// SetRetryAfter sets the Retry-After header if st has a RetryInfo detail. The header
// counts whole seconds, so the delay is rounded up.
func SetRetryAfter(header http.Header, st *status.Status) {
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			header.Set("Retry-After", strconv.Itoa(int(math.Ceil(info.GetRetryDelay().AsDuration().Seconds()))))
		}
	}
}

// WriteErrorAs is WriteError with another HTTP status than the usual one for the code.
func WriteErrorAs(w http.ResponseWriter, r *http.Request, httpCode int, st *status.Status) {
	SetRetryAfter(w.Header(), st)
	var body errorBody
	body.Error.Code = httpCode
	body.Error.Message = st.Message()
	body.Error.Status = code.Code(st.Code()).String()
	for _, detail := range st.Proto().GetDetails() {
		// Details are built in this program, so their types are linked and they encode.
		encoded, _ := protojson.Marshal(detail)
		body.Error.Details = append(body.Error.Details, encoded)
	}
	WriteJSON(w, r, body.Error.Code, body)
}

func writeMessage(w http.ResponseWriter, r *http.Request, m proto.Message) {
	numbers := strings.Contains(r.URL.Query().Get("$alt"), "enum-encoding=int")
	encoded, err := protojson.MarshalOptions{UseEnumNumbers: numbers}.Marshal(m)
	if err != nil {
		WriteError(w, r, status.Newf(codes.Internal, "The result has no JSON form, so read it over gRPC: %v", err))
		return
	}
	WriteJSON(w, r, http.StatusOK, json.RawMessage(encoded))
}

// WriteJSON answers with a JSON value, compressed if the client asks for that.
func WriteJSON[T any](w http.ResponseWriter, r *http.Request, httpCode int, value T) {
	w.Header().Set("Content-Type", "application/json; charset=UTF-8")
	w.Header().Set("Vary", "Accept-Encoding")
	var out io.Writer = w
	// A compressor costs more than a write does, and the answer to one is "{}".
	if r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		defer compressed.Close() //nolint:errcheck // fails only if the client has gone
		out = compressed
	}
	w.WriteHeader(httpCode)
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // fails only if the client has gone
}
