package reply

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/api/googleapi"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
)

func fromREST(e *googleapi.Error, size int) Reply {
	// The status name is only in the body, and HTTP 400 alone stands for three codes.
	var body struct {
		Error struct {
			Status  codes.Code
			Message string
			Details []any
		}
	}
	_ = json.Unmarshal([]byte(e.Body), &body) // a proxy's body need not be JSON
	st := &spb.Status{
		Code:    int32(cmp.Or(body.Error.Status, CodeOfHTTP(e.Code))),
		Message: cmp.Or(e.Message, body.Error.Message, e.Body),
	}
	details := e.Details
	if details == nil {
		details = body.Error.Details
	}
	for _, detail := range details {
		packed := new(anypb.Any)
		text, err := json.Marshal(detail)
		if err == nil && (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, packed) == nil {
			st.Details = append(st.Details, packed)
		}
	}
	r := fromStatus(st, size)
	r.RetryAfter = max(r.RetryAfter, retryAfter(e.Header))
	return r
}

// retryAfter reads Retry-After, as seconds or as a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}

// CodeOfHTTP returns the code that an HTTP status most often stands for.
func CodeOfHTTP(httpStatus int) codes.Code {
	const clientClosedRequest = 499
	switch httpStatus {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return codes.InvalidArgument
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound:
		return codes.NotFound
	case http.StatusConflict:
		return codes.Aborted
	case http.StatusTooManyRequests:
		return codes.ResourceExhausted
	case clientClosedRequest:
		return codes.Canceled
	case http.StatusInternalServerError:
		return codes.Internal
	case http.StatusNotImplemented:
		return codes.Unimplemented
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		return codes.Unavailable
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return codes.DeadlineExceeded
	default:
		return codes.Unknown
	}
}
