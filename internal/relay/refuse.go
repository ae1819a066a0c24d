package relay

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/tsgate/tsgate/internal/input"
	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

var (
	errNoToken      = errors.New("the relay needs the token of its --token-file, in the header Authorization: Bearer TOKEN")
	errOtherProject = errors.New("the relay does not allow the project")
	errOtherMethod  = errors.New("the relay passes on only writes of points, and the creation, reading and listing of metric descriptors")
	errNoRoom       = errors.New("the relay cannot store the points now")
)

// retryDelay is short, because an OpenTelemetry SDK gives an export 10 seconds in all.
const retryDelay = 2 * time.Second

// A refusal is one kind of request that is refused whole.
type refusal struct {
	cause  error
	code   codes.Code
	reason status.Refusal
}

// refusals is where the choice of status is made. Back-pressure is UNAVAILABLE, which
// every OTLP client retries. RESOURCE_EXHAUSTED has no RetryInfo, which in OTLP makes it final.
var refusals = []refusal{
	{errNoRoom, codes.Unavailable, status.NoRoom},
	{input.ErrNoProject, codes.Unavailable, status.NoProject},
	{intake.ErrBusy, codes.Unavailable, status.Busy},
	{input.ErrNoLocation, codes.Unavailable, status.NoLocation},
	{intake.ErrTooLarge, codes.ResourceExhausted, status.TooLarge},
	{intake.ErrTooSlow, codes.DeadlineExceeded, status.TooSlow},
	{errNoToken, codes.Unauthenticated, status.Unauthenticated},
	{errOtherProject, codes.PermissionDenied, status.OtherProject},
	{errOtherMethod, codes.PermissionDenied, status.OtherMethod},
}

// refuse counts and logs a request that is refused whole, and returns its status.
// It returns nil for a nil error.
func (r *Relay) refuse(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	kind := refusal{code: codes.InvalidArgument, reason: status.Malformed}
	for _, known := range refusals {
		if errors.Is(err, known.cause) {
			kind = known
		}
	}
	r.refused(ctx, kind.reason, err.Error())

	st := grpcstatus.New(kind.code, sentence(err.Error()))
	if kind.code == codes.Unavailable {
		st, _ = st.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)}) // fails only for the code OK
	}
	return st.Err()
}

// refuseWrite is refuse for a request that holds points.
func (r *Relay) refuseWrite(ctx context.Context, err error) error {
	err = r.refuse(ctx, err)
	if !reply.Transient(grpcstatus.Code(err)) {
		r.lostWrite.Store(true)
	}
	return err
}

// LostWrite reports whether a write has been refused whole for a reason that no retry can
// change. Its points are in no count.
func (r *Relay) LostWrite() bool { return r.lostWrite.Load() }

// sentence writes an error's text as the service writes its messages.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return strings.ToValidUTF8(string(unicode.ToUpper(first))+strings.TrimSuffix(text[size:], ".")+".", "\uFFFD")
}

func (r *Relay) refused(ctx context.Context, reason status.Refusal, message string) {
	r.tracker.Refused(reason)
	if r.dueForLog("refused "+string(reason), time.Minute) {
		r.log.WarnContext(ctx, "tsgate: request refused", slog.String("reason", string(reason)),
			slog.String("client", callerOf(ctx)), slog.String("error", message))
	}
}

// refusedByTransport is told of a call that the server could not decode or route.
func (r *Relay) refusedByTransport(ctx context.Context, _ string, id rule.ID, message string) {
	r.lostWrite.Store(true) // a call that cannot be read may have been a write
	if id == rule.RequestSize {
		r.refused(ctx, status.TooLarge, message)
	} else {
		r.refused(ctx, status.Malformed, message)
	}
}

// refusedSignal logs once, because an SDK sends traces to its default endpoint every few seconds.
func (r *Relay) refusedSignal(ctx context.Context, signal string) {
	r.tracker.Refused(status.OtherSignal)
	if _, logged := r.warned.LoadOrStore(signal, time.Now()); !logged {
		r.log.WarnContext(ctx, "tsgate: OTLP "+signal+" are refused, because the relay takes only metrics",
			slog.String("client", callerOf(ctx)), slog.String("fix", "Send them to another endpoint, or turn their export off."))
	}
}

// dueForLog reports whether a subject has had no log line within the interval. Subjects
// must come from a fixed set.
func (r *Relay) dueForLog(subject string, interval time.Duration) bool {
	now := time.Now()
	last, logged := r.warned.LoadOrStore(subject, now)
	return !logged || now.Sub(last.(time.Time)) >= interval && r.warned.CompareAndSwap(subject, last, now)
}
