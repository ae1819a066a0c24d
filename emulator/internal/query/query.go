// Package query answers the emulator's list methods: it checks a request, applies its
// filter and cuts a page. Its errors are gRPC statuses in the service's wording.
package query

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator/internal/query/filter"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// Unimplemented is the error for a part of the API that the emulator lacks.
func Unimplemented(what string) error { return rest.Unimplemented("emulator", what).Err() }

func parseFilter(ctx context.Context, text string) (*filter.Filter, error) {
	f, err := filter.Parse(ctx, text)
	if unsupported, ok := errors.AsType[*filter.UnsupportedError](err); ok {
		return nil, Unimplemented(unsupported.What)
	}
	if err != nil {
		return nil, filterError(text, err.Error())
	}
	return f, nil
}

func filterError(text, explanation string) error {
	return status.Errorf(codes.InvalidArgument, "Field filter had an invalid value of %.500q: %.1000s", text, explanation)
}

func invalidArgument(message string) error { return status.Error(codes.InvalidArgument, message) }

var errPageToken = invalidArgument("Field pageToken had an invalid value: It was not returned by this method.")

// ended returns the error for a call whose context has ended, or nil. A filter's
// result counts only if this is nil afterwards.
func ended(ctx context.Context) error { return status.FromContextError(ctx.Err()).Err() }

func pageSize(asked int32, most int) int {
	if asked <= 0 {
		return most
	}
	return min(int(asked), most)
}
