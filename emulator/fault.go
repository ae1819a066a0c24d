package emulator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// A Fault makes the emulator fail in a way that no payload can cause. Its
// fields say what happens, to which series, and when; by default, to the whole
// of every write. A fault is never a [Finding].
//
// Where several faults are due for one request, their latencies add up and their
// partial failures combine. Otherwise only the first that fails the request applies. A fault
// that is not applied keeps its Count, so a list of faults with counts applies in order.
type Fault struct {
	// Rule is the id of an error that only a server can give, such as
	// "request-quota". The reply has its code and wording. A rule that refuses
	// single series fails them all, unless Fraction or MetricType says which.
	Rule validate.Rule
	// Code is the reply's code. Without Rule, the reply has the service's usual
	// message for that code.
	Code codes.Code
	// Message replaces the reply's message.
	Message string
	// RetryAfter adds a RetryInfo detail to the reply.
	RetryAfter time.Duration
	// Latency delays the request, alone or before any other effect.
	Latency time.Duration
	// Hang gives no reply until the caller gives up.
	Hang bool
	// Drop closes the connection, with every call on it.
	Drop bool
	// AfterCommit stores the points first. The caller still gets the error,
	// delay, hang or drop.
	AfterCommit bool

	// Fraction fails that share of a request's series, as a partial failure.
	// A share that is no whole number of series is rounded up or down at random.
	// For OTLP it fails data points, as a partial success, which clients do not retry.
	Fraction float64
	// MetricType fails only the series of that metric, as a partial failure.
	// Requests that have none do not match.
	MetricType string
	// OverName makes a partial failure name the series that were stored as well,
	// while its summary stays true, as the service's storage errors do. In a
	// fault with no error of its own, it applies to real storage errors.
	OverName bool
	// NoSummary leaves the CreateTimeSeriesSummary out of a partial failure,
	// injected or real.
	NoSummary bool

	// Project matches only requests to the project with that id.
	Project string
	// Method matches only that method, such as "CreateMetricDescriptor" or OTLP's
	// "Export". The default is every method that writes points, or ListTimeSeries for its rules.
	Method string
	// Skip lets that many matching requests pass first.
	Skip int
	// Every applies the fault to each Nth matching request after those.
	Every int
	// Rate applies the fault to that share of requests, at random.
	Rate float64
	// For ends the fault that long after the first request that is not skipped.
	For time.Duration
	// Period starts For again at this interval.
	Period time.Duration
	// Count ends the fault once it has been applied that many times.
	Count int
}

// The methods of MetricService, and OTLP's one.
const (
	exportMetrics           = "Export"
	createTimeSeries        = "CreateTimeSeries"
	createServiceTimeSeries = "CreateServiceTimeSeries"
	listTimeSeries          = "ListTimeSeries"
	createDescriptor        = "CreateMetricDescriptor"
	getDescriptor           = "GetMetricDescriptor"
	listDescriptors         = "ListMetricDescriptors"
	deleteDescriptor        = "DeleteMetricDescriptor"
	getResource             = "GetMonitoredResourceDescriptor"
	listResources           = "ListMonitoredResourceDescriptors"
)

var methods = []string{
	createTimeSeries, createServiceTimeSeries, exportMetrics, listTimeSeries,
	createDescriptor, getDescriptor, listDescriptors, deleteDescriptor, getResource, listResources,
}

// writeMethods are those that write points.
var writeMethods = []string{createTimeSeries, createServiceTimeSeries, exportMetrics}

func isWrite(method string) bool { return slices.Contains(writeMethods, method) }

// injectable returns the rules that a fault may name: those that only a server
// checks, and those that depend on more of its state than a client can know.
func injectable() []string {
	ids := []string{
		string(rule.SeriesCardinality), string(rule.DescriptorQuota), string(rule.DescriptorRate),
		string(rule.MetricDomainReserved), string(rule.ResourceLocation),
	}
	for _, r := range rule.All() {
		if r.Judge == rule.Server {
			ids = append(ids, string(r.ID))
		}
	}
	slices.Sort(ids)
	return ids
}

func (f *Fault) check() error {
	hasError := f.hasError()
	switch {
	case f.Rule != "" && !slices.Contains(injectable(), string(f.Rule)):
		return fmt.Errorf("%q is not an error that can be injected; those are %s", f.Rule, strings.Join(injectable(), ", "))
	case f.Code > codes.Unauthenticated:
		return fmt.Errorf("%d is not a gRPC code", f.Code)
	case f.Method != "" && !slices.Contains(methods, f.Method):
		return fmt.Errorf("%q is not a method; those are %s", f.Method, strings.Join(methods, ", "))
	case min(f.Skip, f.Every, f.Count) < 0 || min(f.RetryAfter, f.Latency, f.For, f.Period) < 0:
		return errors.New("a count or duration is negative")
	case !isShare(f.Rate) || !isShare(f.Fraction):
		return errors.New("a rate or fraction must be between 0 and 1")
	case f.Period > 0 && (f.For == 0 || f.For >= f.Period):
		return errors.New(`a period needs a shorter "for"`)
	case strings.ContainsAny(f.Project, "/,"):
		return fmt.Errorf("the project must be a bare id, not %q", f.Project)
	case hasError && (f.Hang || f.Drop) || f.Hang && f.Drop:
		return errors.New("a fault can give an error, hang or drop the connection, but only one of those")
	case !hasError && (f.Message != "" || f.RetryAfter > 0 || f.Fraction > 0 || f.MetricType != ""):
		return errors.New("a message, retry delay, fraction or metric type needs a rule or a code")
	case !hasError && !f.Hang && !f.Drop && f.Latency == 0 && !f.OverName && !f.NoSummary:
		return errors.New("the fault does nothing: give it a rule, a code, a latency, a hang or a drop")
	case (f.Fraction > 0 || f.MetricType != "" || f.OverName || f.NoSummary) && !slices.ContainsFunc(writeMethods, f.matches):
		return errors.New("only a write of points can fail in part")
	}
	return nil
}

// isShare is false for NaN.
func isShare(x float64) bool { return x >= 0 && x <= 1 }

func (f *Fault) matches(method string) bool {
	switch id := rule.ID(f.Rule); {
	case f.Method != "":
		return method == f.Method
	case id == rule.ListFilter || id == rule.ListInterval:
		return method == listTimeSeries
	}
	return isWrite(method)
}

func (f *Fault) hasError() bool { return f.Rule != "" || f.Code != codes.OK }

// partial reports whether the fault's error is given series by series.
func (f *Fault) partial() bool {
	id := rule.ID(f.Rule)
	perSeries := id != "" && id != rule.Unclassified && id.Rule().Scope == rule.OneSeries
	return f.hasError() && (perSeries || f.Fraction > 0 || f.MetricType != "" || f.OverName || f.NoSummary)
}

// usualRules give the message for a fault that has only a code.
var usualRules = map[codes.Code]rule.ID{
	codes.Internal:          rule.ServiceTransient,
	codes.ResourceExhausted: rule.RequestQuota,
	codes.PermissionDenied:  rule.PermissionDenied,
	codes.Unauthenticated:   rule.Unauthenticated,
	codes.NotFound:          rule.ProjectNotFound,
}

// wording returns the code and text of the fault's error.
func (f *Fault) wording(project, metricType string) (codes.Code, string) {
	id := cmp.Or(rule.ID(f.Rule), usualRules[f.Code], rule.Unclassified)
	code := cmp.Or(f.Code, id.Rule().Code)
	unspecific := f.Rule == "" || id == rule.ServiceTransient
	switch {
	case f.Message != "":
		return code, strings.ToValidUTF8(f.Message, "\uFFFD")
	case unspecific && code == codes.Unavailable:
		return code, "The service is currently unavailable."
	case unspecific && code == codes.DeadlineExceeded:
		return code, "Deadline expired before operation could complete."
	case unspecific && code == codes.Aborted:
		return code, "Errors during metric descriptor creation: {(metric: " + cmp.Or(metricType, "unknown") +
			", error: Too many concurrent edits to the project configuration. Please try again.)}."
	case id == rule.ResourceLocation:
		return code, "Unrecognized region or location."
	case id == rule.MetricUnknown || id == rule.MetricDomainReserved:
		return code, reply.Wording(id, metricType)
	}
	return code, reply.Wording(id, project)
}
