package reply_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/googleapis/gax-go/v2/apierror"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/googleapi"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

func TestPartialFailureWording(t *testing.T) {
	example := fixture.Gauge(1, fixture.Now(), 1)
	example.Resource.Labels = nil
	st := reply.PartialFailure(20, []reply.Refusal{
		{Series: []int{8, 7, 2, 1, 0}, Example: example, Code: codes.FailedPrecondition, Reason: tooOften, Failed: 1},
		{Series: []int{9}, Code: codes.Internal, Reason: internalFault},
	})
	assert.Equal(t, codes.Internal, st.Code())
	assert.Equal(t, `One or more TimeSeries could not be written: timeSeries[0-2,7,8] (example metric.type="custom.googleapis.com/shop/level", `+
		`metric.labels={"id": "1"}, resource.type="generic_task", resource.labels={}): write for resource failed: `+tooOften+
		"; timeSeries[9]: "+internalFault, st.Message())
	got := reply.FromError(st.Err(), 20)
	assert.Equal(t, &reply.Summary{Total: 20, Written: 18, Failures: map[codes.Code]int{codes.FailedPrecondition: 1, codes.Internal: 1}}, got.Summary)
	assert.False(t, got.Cut)
	assert.NoError(t, reply.PartialFailure(20, nil).Err())
}

// wrappings returns err bare, as Google's clients return it, and wrapped again.
func wrappings(t *testing.T, err error) []error {
	t.Helper()
	api, ok := apierror.FromError(err)
	require.True(t, ok)
	return []error{err, api, fmt.Errorf("timeSeries[0]; exporting: %w", api), errors.Join(errors.New("other"), err)}
}

func TestWrappersChangeNothing(t *testing.T) {
	st := reply.PartialFailure(2, []reply.Refusal{{Series: []int{1}, Code: codes.FailedPrecondition, Reason: tooOften}})
	want := reply.FromError(st.Err(), 2)
	body := fmt.Sprintf(`{"error": {"code": 400, "message": %q, "status": "FAILED_PRECONDITION", "details": [
		{"@type": "type.googleapis.com/some.Novelty"},
		{"@type": "type.googleapis.com/google.monitoring.v3.CreateTimeSeriesSummary",
		 "totalPointCount": 2, "successPointCount": 1, "errors": [{"status": {"code": 9}, "pointCount": 1}]}]}}`, st.Message())
	for _, err := range append(wrappings(t, st.Err()), wrappings(t, restError(400, nil, body))...) {
		assert.Equal(t, want, reply.FromError(err, 2))
	}
}

func restError(code int, header http.Header, body string) error {
	return googleapi.CheckResponse(&http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader(body))})
}

func TestRetryAfter(t *testing.T) {
	st, err := status.New(codes.ResourceExhausted, "Slow down.").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(7 * time.Second)})
	require.NoError(t, err)
	assert.Equal(t, 7*time.Second, reply.FromError(st.Err(), 0).RetryAfter)
	for value, want := range map[string]time.Duration{"9": 9 * time.Second, "-1": 0, "soon": 0, "Mon, 02 Jan 2006 15:04:05 GMT": 0} {
		assert.Equal(t, want, reply.FromError(restError(429, http.Header{"Retry-After": {value}}, ""), 0).RetryAfter, value)
	}
}

func TestErrorInfo(t *testing.T) {
	for _, tc := range []struct {
		message, reason string
		want            rule.ID
	}{
		{"No.", "SERVICE_DISABLED", rule.APIDisabled},
		{"No.", "BILLING_DISABLED", rule.BillingDisabled},
		{"No.", "RATE_LIMIT_EXCEEDED", rule.RequestQuota},
		{"No.", "ACCESS_TOKEN_SCOPE_INSUFFICIENT", rule.AccessScope},
		{"No.", "SOMETHING_NEW", rule.PermissionDenied},
		{messages[rule.MetricDomainReserved][0], "IAM_PERMISSION_DENIED", rule.MetricDomainReserved},
	} {
		st, err := status.New(codes.PermissionDenied, tc.message).WithDetails(&errdetails.ErrorInfo{Reason: tc.reason})
		require.NoError(t, err)
		assert.Equal(t, causes{cause(tc.want)}, replytest.Causes(reply.FromError(st.Err(), 0)), tc.reason)
	}
}

func TestErrorsThatNoServerSent(t *testing.T) {
	token := func(cause string) error {
		return status.Error(codes.Unauthenticated, "transport: per-RPC creds failed due to error: "+cause)
	}
	for id, errs := range map[rule.ID][]error{
		rule.ServiceTransient: {
			context.DeadlineExceeded,
			io.ErrUnexpectedEOF,
			&url.Error{Op: "Post", Err: &net.OpError{Op: "read", Err: syscall.ECONNRESET}},
			restError(502, nil, "<html>Bad Gateway</html>"),
			status.Error(codes.Unknown, "unexpected EOF"),
			status.Error(codes.Unknown, "read tcp 127.0.0.1:1: connection reset by peer"),
			status.Error(codes.Canceled, "grpc: the client connection is closing"),
			token(`auth: cannot fetch token: Post "https://token.test": dial tcp: lookup token.test: no such host`),
			token(`credentials: cannot fetch token: Get "http://token.test": context deadline exceeded`),
			token("credentials: cannot fetch token: compute: Received 503 `busy`"),
			token("auth: cannot fetch token: 429\nResponse: slow down"),
			token(`auth: "temporarily_unavailable"`),
			token("open /var/run/token: no such file or directory"),
			status.Error(codes.Unknown, "unexpected HTTP status code received from server: 500 (Internal Server Error)"),
			status.Error(codes.Unknown, "unexpected HTTP status code received from server: 408 (Request Timeout)"),
		},
		rule.Unauthenticated: {
			token("auth: cannot fetch token: 400\nResponse: {\"error\": \"invalid_request\", \"error_description\": \"unexpected EOF\"}"),
			token(`auth: "invalid_grant" "Token has been expired or revoked."`),
			token("credentials: status code 403: denied"),
			token(`credentials: cannot fetch token: metadata: GCE metadata "token" not defined`),
			status.Error(codes.Internal, "transport: per-RPC creds failed due to error: auth: private key must be provided"),
			&url.Error{Op: "Post", Err: errors.New(`auth: "invalid_grant" "Bad Request"`)},
			&url.Error{Op: "Post", Err: errors.New("auth: cannot fetch token: 401\nResponse: no")},
		},
		rule.URLNotFound: {restError(404, nil, "<p>The requested URL <code>/v3</code> was not found on this server.")},
	} {
		for _, err := range errs {
			assert.Equal(t, causes{cause(id)}, replytest.Causes(reply.FromError(err, 0)), err)
		}
	}

	cancelled := reply.FromError(context.Canceled, 0)
	assert.Equal(t, causes{cause(rule.Unclassified)}, replytest.Causes(cancelled))
	assert.True(t, cancelled.Cut, "a cancelled call may have committed")
}
