package reply

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/googleapi"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/rule"
)

// FromError reads the error of a call over gRPC or REST, however it is wrapped.
// Size is the number of series in the request, or 0 if that is unknown.
func FromError(err error, size int) Reply {
	if rest, ok := errors.AsType[*googleapi.Error](err); ok {
		return fromREST(rest, size)
	}
	// status.FromError would put the wrappers' text in the message.
	var carrier interface{ GRPCStatus() *status.Status }
	if errors.As(err, &carrier) && carrier.GRPCStatus() != nil {
		return fromStatus(carrier.GRPCStatus().Proto(), size)
	}
	if err == nil {
		return Parse(codes.OK, "", nil, size)
	}
	return Parse(localCode(err), err.Error(), nil, size)
}

// localCode returns the code for an error that no server sent.
func localCode(err error) codes.Code {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return codes.DeadlineExceeded
	case errors.Is(err, context.Canceled):
		return codes.Canceled
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return codes.Unavailable
	}
	// A url.Error is a net.Error whatever went wrong, a refused credential included.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return codes.Unavailable
	}
	return codes.Unknown
}

func fromStatus(st *spb.Status, size int) Reply {
	var (
		summary *Summary
		retry   *errdetails.RetryInfo
		info    *errdetails.ErrorInfo
	)
	for _, detail := range status.FromProto(st).Details() {
		switch detail := detail.(type) {
		case *monitoringpb.CreateTimeSeriesSummary:
			summary = SummaryOf(detail)
		case *errdetails.RetryInfo:
			retry = detail
		case *errdetails.ErrorInfo:
			info = detail
		}
	}
	r := Parse(codes.Code(st.GetCode()), st.GetMessage(), summary, size)
	r.RetryAfter = max(0, retry.GetRetryDelay().AsDuration())
	r.Refine(info.GetReason())
	return r
}

// SummaryOf converts the service's message.
func SummaryOf(m *monitoringpb.CreateTimeSeriesSummary) *Summary {
	s := &Summary{Total: int(m.GetTotalPointCount()), Written: int(m.GetSuccessPointCount()), Failures: map[codes.Code]int{}}
	for _, e := range m.GetErrors() {
		if e.GetPointCount() != 0 {
			s.Failures[codes.Code(e.GetStatus().GetCode())] += int(e.GetPointCount())
		}
	}
	return s
}

// infoReasons are values of google.api.ErrorReason.
var infoReasons = map[string]rule.ID{
	"SERVICE_DISABLED":                rule.APIDisabled,
	"BILLING_DISABLED":                rule.BillingDisabled,
	"RATE_LIMIT_EXCEEDED":             rule.RequestQuota,
	"ACCESS_TOKEN_EXPIRED":            rule.Unauthenticated,
	"ACCESS_TOKEN_TYPE_UNSUPPORTED":   rule.Unauthenticated,
	"ACCOUNT_STATE_INVALID":           rule.Unauthenticated,
	"API_KEY_INVALID":                 rule.Unauthenticated,
	"CREDENTIALS_MISSING":             rule.Unauthenticated,
	"ACCESS_TOKEN_SCOPE_INSUFFICIENT": rule.AccessScope,
	"CONSUMER_SUSPENDED":              rule.PermissionDenied,
	"IAM_PERMISSION_DENIED":           rule.PermissionDenied,
	"SECURITY_POLICY_VIOLATED":        rule.PermissionDenied,
	"USER_PROJECT_DENIED":             rule.PermissionDenied,
	"CONSUMER_INVALID":                rule.ProjectNotFound,
	"RESOURCE_PROJECT_INVALID":        rule.ProjectNotFound,
}

// Refine classifies a refusal of the whole request by the reason of its
// ErrorInfo, unless its text was enough.
func (r *Reply) Refine(infoReason string) {
	id, known := infoReasons[infoReason]
	if part := &r.Parts[0]; known && !r.Partial && classify(part.Reason) == rule.Unclassified {
		part.Rule, part.Retryable = id, id.Rule().Retryable
	}
}
