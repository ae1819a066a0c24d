// Package otlp is the relay's input for OTLP metrics, over gRPC and HTTP.
package otlp

import (
	"context"
	"slices"

	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/input"
	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/traffic"
)

// New returns the input's method and route. count is given the data points of each batch that
// is taken.
func New(host input.Host, mapper func() *otlp.Mapper, count func(otlp.Counts)) server.Input {
	return server.OTLP(func(ctx context.Context, unread server.Body) (*colmetricspb.ExportMetricsServiceResponse, error) {
		body, err := host.Gate.Receive(ctx, unread, intake.Export)
		if err != nil {
			return nil, host.Refuse(ctx, err)
		}
		defer body.Release()
		e := export{Host: host, awaitsProject: host.Place().AwaitsProject, mapper: mapper(), count: count, copies: traffic.Copies{}}
		// An export that is refused may have had some of its pieces taken. That is safe to
		// retry, because the pipeline counts nothing twice.
		err = host.Gate.DecodeExport(ctx, body.Bytes, func(resources []*metricspb.ResourceMetrics) error { return e.push(ctx, resources) })
		if err != nil {
			return nil, host.Refuse(ctx, err)
		}
		if e.forbidden != nil {
			if refusal := host.Refuse(ctx, e.forbidden); !e.allowed {
				return nil, refusal
			}
		}
		return e.response(), nil
	})
}

// An export is one call in progress. A large one is pushed in pieces.
type export struct {
	input.Host
	mapper *otlp.Mapper
	count  func(otlp.Counts)
	copies traffic.Copies
	// awaitsProject is read before mapper, so it is never false for a mapper that lacks the project.
	awaitsProject bool

	// allowed is set once a point was for a project that is allowed, and forbidden once one was not.
	allowed   bool
	forbidden error
	rejected  input.Rejections
}

func (e *export) push(ctx context.Context, resources []*metricspb.ResourceMetrics) error {
	mapped := e.mapper.Map(resources)
	defer mapped.Release()
	if e.awaitsProject && slices.ContainsFunc(mapped.Findings, func(f otlp.Finding) bool { return f.Rule == rule.ProjectMissing }) {
		return input.ErrNoProject
	}
	mapped.ReportUnmapped()
	if mapped.Batch.Copies = e.copies; len(resources) == 1 {
		mapped.Batch.Source = mapped.ServiceName(0)
	}
	if err := e.Push(ctx, &mapped.Batch); err != nil {
		return err
	}
	for i := range mapped.Batch.Points {
		p := &mapped.Batch.Points[i]
		if p.Warning != nil {
			e.rejected.Add(p.Warning.Rule, 0, p.Warning.Message)
		}
		if p.Outcome != traffic.Forbidden {
			e.allowed = true
		} else if e.forbidden == nil {
			e.forbidden = e.Allow(p.Project)
		}
	}
	for _, f := range mapped.Findings {
		if f.Points > 0 {
			e.rejected.Add(f.Rule, f.Points, f.Message)
		}
	}
	for _, f := range mapped.Settle() {
		e.rejected.Add(f.Rule, f.Points, f.Message)
	}
	e.count(mapped.Counts)
	return nil
}

// response has a partial success if anything was rejected. Its count is 0, which makes
// it a warning, if that was only a series that the mapping adds, such as target_info, or if
// a unit conflicts.
func (e *export) response() *colmetricspb.ExportMetricsServiceResponse {
	message := e.rejected.Message()
	if message == "" {
		return &colmetricspb.ExportMetricsServiceResponse{}
	}
	return &colmetricspb.ExportMetricsServiceResponse{
		PartialSuccess: &colmetricspb.ExportMetricsPartialSuccess{RejectedDataPoints: int64(e.rejected.Total), ErrorMessage: message},
	}
}
