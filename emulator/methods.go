package emulator

import (
	"context"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/emulator/internal/query"
	"github.com/tsgate/tsgate/emulator/internal/query/filter"
	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// The collections of a project.
const (
	metricDescriptors   = "/metricDescriptors/"
	resourceDescriptors = "/monitoredResourceDescriptors/"
)

// serve runs a method that writes no points, subject to faults. The name is a project's or,
// if collection is given, that of an item in it.
func serve[Response any](
	ctx context.Context, s *Server, method, name, collection string, handle func(c *call, item string) (*Response, error),
) (*Response, error) {
	c := newCall(ctx, method, name)
	p := s.planFaults(c, nil)
	if err := p.beforeCommit(ctx, c, func() {}); err != nil {
		return nil, err
	}
	var resp *Response
	item, err := parseName(name, collection)
	if err == nil {
		resp, err = handle(c, item)
	} else if method == createDescriptor {
		s.addRefusal(c, rule.RequestName, status.Convert(err).Message())
	}
	return resp, p.afterCommit(ctx, c, err)
}

func parseName(name, collection string) (item string, err error) {
	if strings.HasPrefix(name, "folders/") || strings.HasPrefix(name, "organizations/") {
		return "", query.Unimplemented("a query of a folder or an organization")
	}
	project, form := name, "projects/ID"
	if collection != "" {
		project, item, _ = strings.Cut(name, collection)
		form += collection + "TYPE"
	}
	if _, ok := series.Project(project); !ok || collection != "" && item == "" {
		return "", status.Errorf(codes.InvalidArgument, "Field name had an invalid value of %.500q: It must have the form %s.", name, form)
	}
	return item, nil
}

func (s service) ListTimeSeries(ctx context.Context, req *monitoringpb.ListTimeSeriesRequest) (*monitoringpb.ListTimeSeriesResponse, error) {
	return serve(ctx, s.Server, listTimeSeries, req.GetName(), "", func(c *call, _ string) (*monitoringpb.ListTimeSeriesResponse, error) {
		s.mu.Lock()
		history, points := s.history, s.store // Reset replaces both
		s.mu.Unlock()
		return query.Source{
			Project: c.project, Store: points, Lock: &s.mu,
			Descriptor: func(metricType string) *metric.MetricDescriptor { return history.Descriptor(c.project, metricType) },
		}.TimeSeries(ctx, req)
	})
}

func (s service) CreateMetricDescriptor(ctx context.Context, req *monitoringpb.CreateMetricDescriptorRequest) (*metric.MetricDescriptor, error) {
	return serve(ctx, s.Server, createDescriptor, req.GetName(), "", func(c *call, _ string) (*metric.MetricDescriptor, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		findings := s.history.Declare(c.project, req.GetMetricDescriptor())
		for _, f := range findings {
			f.Series = check.WholeRequest
			f.Message = "descriptor " + series.Quote(req.GetMetricDescriptor().GetType()) + ": " + f.Message
			s.addFinding(c, f, nil)
		}
		if f := check.FirstError(findings); f != nil {
			return nil, status.Error(f.Reply.Code, f.Reply.Text)
		}
		md, err := s.descriptor(c.project, req.GetMetricDescriptor().GetType())
		if err == nil {
			s.stats.Declared++
			s.recordDescriptor(store.MetricID{Project: c.project, Type: md.GetType()}, md)
		}
		return md, err
	})
}

func (s service) GetMetricDescriptor(ctx context.Context, req *monitoringpb.GetMetricDescriptorRequest) (*metric.MetricDescriptor, error) {
	return serve(ctx, s.Server, getDescriptor, req.GetName(), metricDescriptors, func(c *call, metricType string) (*metric.MetricDescriptor, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.descriptor(c.project, metricType)
	})
}

// descriptor needs s.mu.
func (s *Server) descriptor(project, metricType string) (*metric.MetricDescriptor, error) {
	if d := s.history.Descriptor(project, metricType); d != nil {
		return d, nil
	}
	return nil, status.Errorf(codes.NotFound, "Could not find descriptor for metric %.1000q.", metricType)
}

func (s service) DeleteMetricDescriptor(ctx context.Context, req *monitoringpb.DeleteMetricDescriptorRequest) (*emptypb.Empty, error) {
	return serve(ctx, s.Server, deleteDescriptor, req.GetName(), metricDescriptors, func(c *call, metricType string) (*emptypb.Empty, error) {
		if !rule.DomainOf(metricType).UserDefined() {
			return nil, status.Errorf(codes.InvalidArgument, "Only user-defined metrics can be deleted, and %.1000q is not one.", metricType)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if _, err := s.descriptor(c.project, metricType); err != nil {
			return nil, err
		}
		id := store.MetricID{Project: c.project, Type: metricType}
		s.history.Delete(c.project, metricType)
		s.store.Delete(id)
		s.recordDescriptor(id, nil)
		return &emptypb.Empty{}, nil
	})
}

func (s service) ListMetricDescriptors(
	ctx context.Context, req *monitoringpb.ListMetricDescriptorsRequest,
) (*monitoringpb.ListMetricDescriptorsResponse, error) {
	return serve(ctx, s.Server, listDescriptors, req.GetName(), "", func(c *call, _ string) (*monitoringpb.ListMetricDescriptorsResponse, error) {
		if req.GetActiveOnly() {
			return nil, query.Unimplemented("activeOnly")
		}
		s.mu.Lock()
		all := s.history.Descriptors(c.project)
		s.mu.Unlock()
		found, next, err := query.Descriptors(ctx, req, c.project, filter.MetricType, all)
		return &monitoringpb.ListMetricDescriptorsResponse{MetricDescriptors: found, NextPageToken: next}, err
	})
}

func (s service) GetMonitoredResourceDescriptor(
	ctx context.Context, req *monitoringpb.GetMonitoredResourceDescriptorRequest,
) (*monitoredres.MonitoredResourceDescriptor, error) {
	return serve(ctx, s.Server, getResource, req.GetName(), resourceDescriptors, func(c *call, name string) (*monitoredres.MonitoredResourceDescriptor, error) {
		r := rule.FindResource(name)
		if r == nil {
			return nil, status.Errorf(codes.NotFound, "Could not find descriptor for monitored resource %.500q.", name)
		}
		return describeResource(c.project, *r), nil
	})
}

func (s service) ListMonitoredResourceDescriptors(
	ctx context.Context, req *monitoringpb.ListMonitoredResourceDescriptorsRequest,
) (*monitoringpb.ListMonitoredResourceDescriptorsResponse, error) {
	return serve(ctx, s.Server, listResources, req.GetName(), "", func(c *call, _ string) (*monitoringpb.ListMonitoredResourceDescriptorsResponse, error) {
		var all []*monitoredres.MonitoredResourceDescriptor
		for _, r := range rule.Resources() {
			all = append(all, describeResource(c.project, r))
		}
		found, next, err := query.Descriptors(ctx, req, c.project, filter.ResourceType, all)
		return &monitoringpb.ListMonitoredResourceDescriptorsResponse{ResourceDescriptors: found, NextPageToken: next}, err
	})
}

func describeResource(project string, r rule.Resource) *monitoredres.MonitoredResourceDescriptor {
	d := &monitoredres.MonitoredResourceDescriptor{Name: "projects/" + project + resourceDescriptors + r.Type, Type: r.Type}
	for _, key := range r.Labels {
		d.Labels = append(d.Labels, &label.LabelDescriptor{Key: key})
	}
	return d
}
