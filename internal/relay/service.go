package relay

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/input/timeseries"
	"github.com/tsgate/tsgate/internal/series"
)

// checkName returns an error unless a name is projects/ID, and callers may use that project.
func (r *Relay) checkName(name string) error {
	project, err := timeseries.ProjectOf(name)
	return cmp.Or(err, r.access.checkProject(project))
}

// metricService answers the calls of the API that are not writes. Three are passed on.
// The others would let a caller read or destroy data with the relay's credentials.
type metricService struct {
	// A method that the API gains later is refused too.
	monitoringpb.UnimplementedMetricServiceServer
	relay *Relay
}

func (s metricService) CreateMetricDescriptor(ctx context.Context, req *monitoringpb.CreateMetricDescriptorRequest) (*metric.MetricDescriptor, error) {
	if err := s.relay.checkName(req.GetName()); err != nil {
		return nil, s.relay.refuse(ctx, err)
	}
	created, err := s.relay.descriptors.create(ctx, req)
	s.relay.declare(req.GetName(), created)
	return created, err
}

func (s metricService) GetMetricDescriptor(ctx context.Context, req *monitoringpb.GetMetricDescriptorRequest) (*metric.MetricDescriptor, error) {
	project, _, found := strings.Cut(req.GetName(), descriptorsPath)
	err := s.relay.checkName(project)
	if !found {
		err = errors.New("name must be of the form projects/ID/metricDescriptors/TYPE, but is " + series.Quote(req.GetName()))
	}
	if err != nil {
		return nil, s.relay.refuse(ctx, err)
	}
	md, err := s.relay.descriptors.get(ctx, req)
	s.relay.declare(project, md)
	return md, err
}

func (s metricService) ListMetricDescriptors(ctx context.Context, req *monitoringpb.ListMetricDescriptorsRequest) (*monitoringpb.ListMetricDescriptorsResponse, error) {
	if err := s.relay.checkName(req.GetName()); err != nil {
		return nil, s.relay.refuse(ctx, err)
	}
	return s.relay.descriptors.list(ctx, req)
}

func (s metricService) DeleteMetricDescriptor(ctx context.Context, _ *monitoringpb.DeleteMetricDescriptorRequest) (*emptypb.Empty, error) {
	return nil, s.relay.refuse(ctx, errOtherMethod)
}

func (s metricService) ListTimeSeries(ctx context.Context, _ *monitoringpb.ListTimeSeriesRequest) (*monitoringpb.ListTimeSeriesResponse, error) {
	return nil, s.relay.refuse(ctx, errOtherMethod)
}

func (s metricService) GetMonitoredResourceDescriptor(ctx context.Context, _ *monitoringpb.GetMonitoredResourceDescriptorRequest) (*monitoredres.MonitoredResourceDescriptor, error) {
	return nil, s.relay.refuse(ctx, errOtherMethod)
}

func (s metricService) ListMonitoredResourceDescriptors(ctx context.Context, _ *monitoringpb.ListMonitoredResourceDescriptorsRequest) (*monitoringpb.ListMonitoredResourceDescriptorsResponse, error) {
	return nil, s.relay.refuse(ctx, errOtherMethod)
}
