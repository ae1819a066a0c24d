// Package descriptors is the body of `tsgate descriptors`. It lists a project's
// user-defined metric descriptors, and deletes them.
package descriptors

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/time/rate"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/cli/connect"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

const (
	// pageSize keeps a page of large descriptors quick to fetch, and to fetch again.
	pageSize    = 1000
	callTimeout = 90 * time.Second
	// A transient error is retried for transientRetries. A quota takes a minute to refill.
	transientRetries = 20 * time.Second
	quotaRetries     = 2 * time.Minute
)

// userDomains are the hosts of user-defined metrics. Each is listed apart, so that the
// service does not send its thousands of built-in descriptors.
var userDomains = []string{"custom", "external", "prometheus", "workload"}

// Project is a connection to one project's descriptors.
type Project struct {
	id     string
	client *monitoring.MetricClient
	pace   *rate.Limiter
}

// Open connects to the project with that id. The caller must close it.
func Open(ctx context.Context, id string, options ...option.ClientOption) (*Project, error) {
	// Half of the service's rate is left for the project's writers, which create descriptors.
	perSecond := rule.DefaultLimits().DescriptorsPerMinute / 2 / 60
	p := &Project{id: id, pace: rate.NewLimiter(rate.Limit(perSecond), 1)}
	options = append([]option.ClientOption{option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(p.call))}, options...)
	client, err := monitoring.NewMetricClient(ctx, options...)
	if err != nil {
		return nil, err
	}
	// The client's own timeouts and retries would cut those of call short.
	*client.CallOptions = monitoring.MetricCallOptions{}
	p.client = client
	return p, nil
}

// Close ends the connection.
func (p *Project) Close() error { return p.client.Close() }

// call paces and retries every call. As an interceptor it sees each page of a list, which
// the client's iterators hide.
func (p *Project) call(
	ctx context.Context, method string, req, resp any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	backoff := gax.Backoff{Initial: time.Second, Max: 16 * time.Second}
	for began := time.Now(); ; {
		if err := p.pace.Wait(ctx); err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, callTimeout)
		err := invoke(attempt, method, req, resp, conn, options...)
		cancel()
		if err == nil {
			return incomplete(resp)
		}
		code, spent := status.Code(err), time.Since(began)
		if retry := reply.Transient(code) && spent < transientRetries || code == codes.ResourceExhausted && spent < quotaRetries; !retry {
			return err
		}
		if err := gax.Sleep(ctx, max(backoff.Pause(), min(reply.FromError(err, 0).RetryAfter, quotaRetries))); err != nil {
			return err
		}
	}
}

var errIncomplete = errors.New("the service read only a part of the data")

// incomplete returns an error for a page that is empty only as far as the service could see.
func incomplete(resp any) error {
	page, ok := resp.(*monitoringpb.ListTimeSeriesResponse)
	if ok && len(page.GetTimeSeries()) == 0 && len(page.GetExecutionErrors()) > 0 {
		return errIncomplete
	}
	return nil
}

// userDefined returns the project's user-defined descriptors, in order of type.
func (p *Project) userDefined(ctx context.Context) ([]*metric.MetricDescriptor, error) {
	var all []*metric.MetricDescriptor
	for _, domain := range userDomains {
		req := &monitoringpb.ListMetricDescriptorsRequest{
			Name: "projects/" + p.id, Filter: `metric.type = starts_with("` + domain + `.googleapis.com/")`, PageSize: pageSize,
		}
		for d, err := range p.client.ListMetricDescriptors(ctx, req).All() {
			if err != nil {
				return nil, fmt.Errorf("listing the descriptors of %s: %w", p.id, described(err, "roles/monitoring.viewer"))
			}
			if rule.DomainOf(d.GetType()).UserDefined() {
				all = append(all, d)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *metric.MetricDescriptor) int { return strings.Compare(a.GetType(), b.GetType()) })
	return slices.CompactFunc(all, func(a, b *metric.MetricDescriptor) bool { return a.GetType() == b.GetType() }), nil
}

// matching returns the descriptors whose type matches. A nil pattern matches all.
func matching(all []*metric.MetricDescriptor, pattern *regexp.Regexp) []*metric.MetricDescriptor {
	return slices.DeleteFunc(slices.Clone(all), func(d *metric.MetricDescriptor) bool {
		return pattern != nil && !pattern.MatchString(d.GetType())
	})
}

// hasPoints reports whether the metric has a point that ends within the last period, or later.
func (p *Project) hasPoints(ctx context.Context, metricType string, period time.Duration) (bool, error) {
	now := time.Now()
	_, err := p.client.ListTimeSeries(ctx, &monitoringpb.ListTimeSeriesRequest{
		Name: "projects/" + p.id, Filter: fmt.Sprintf("metric.type = %q", metricType),
		Interval: &monitoringpb.TimeInterval{
			StartTime: timestamppb.New(now.Add(-period)), EndTime: timestamppb.New(now.Add(rule.DefaultLimits().PointLead)),
		},
		View: monitoringpb.ListTimeSeriesRequest_HEADERS, PageSize: 1,
	}).Next()
	if errors.Is(err, iterator.Done) {
		return false, nil
	}
	return err == nil, err
}

func (p *Project) delete(ctx context.Context, metricType string) error {
	err := p.client.DeleteMetricDescriptor(ctx, &monitoringpb.DeleteMetricDescriptorRequest{
		Name: "projects/" + p.id + "/metricDescriptors/" + metricType,
	})
	if status.Code(err) == codes.NotFound {
		return nil // an attempt whose reply was lost has deleted it, or someone else has
	}
	return err
}

// described words a failed call for people. The catalogue's fixes for access are for writers,
// so role is the one that this call needs.
func described(err error, role string) error {
	if _, isStatus := status.FromError(err); !isStatus {
		return err
	}
	r := reply.FromError(err, 0)
	fix := ""
	switch id := r.Parts[0].Rule; {
	case id == rule.PermissionDenied:
		fix = "Grant the caller `" + role + "` on the project, and check the project's id."
	case id == rule.AccessScope:
		fix = "Give the VM or token the scope `" + string(connect.Manage) + "`."
	case id.Rule().Blame == rule.TheCaller:
		fix = id.Rule().Fix
	}
	if fix == "" {
		return fmt.Errorf("%s: %s", r.Code, r.Message)
	}
	return fmt.Errorf("%s: %s (fix: %s)", r.Code, r.Message, fix)
}
