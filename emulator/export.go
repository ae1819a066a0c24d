package emulator

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator/internal/report"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// OTLPConfig says how OTLP metrics become series. The zero value is Google's
// OTLP endpoint, the Telemetry API.
type OTLPConfig struct {
	// Mapping is "telemetry", the default, or the name of a Collector exporter:
	// "googlecloud" or "googlemanagedprometheus".
	Mapping string
	// Project is for a resource that names none. The "telemetry" mapping ignores it.
	Project string
	// Resource has attributes for a resource that lacks them.
	Resource map[string]string
}

func (cfg OTLPConfig) newMapper(checker *check.Checker) (*otlp.Mapper, error) {
	mapping, err := otlp.ParseMapping(cmp.Or(cfg.Mapping, string(otlp.Telemetry)))
	if err != nil {
		return nil, err
	}
	return otlp.New(otlp.Config{Mapping: mapping, Project: cfg.Project, Resource: cfg.Resource, Checker: checker})
}

// export serves OTLP's Export method.
func (s *Server) export(ctx context.Context, req *colmetricspb.ExportMetricsServiceRequest) (*colmetricspb.ExportMetricsServiceResponse, error) {
	s.mu.Lock()
	mapper := s.mapper
	s.mu.Unlock()
	e := newMappedExport(mapper.Map(req.GetResourceMetrics()))

	c := newCall(ctx, exportMetrics, "")
	c.project = e.projectAt(otlp.Location{Resource: min(0, len(req.GetResourceMetrics())-1)})
	c.otherProjects = slices.Compact(slices.Sorted(maps.Values(e.projects)))
	if len(e.series) > 0 {
		c.metricType = e.series[0].GetMetric().GetType()
	}
	p := s.planFaults(c, e.series)
	if err := p.beforeCommit(ctx, c, func() { s.failExport(e) }); err != nil {
		return nil, err
	}
	resp, refusal := s.commitExport(c, p, e, req)
	return resp, p.afterCommit(ctx, c, refusal.Err())
}

// A mappedExport is an export as series. Faults and counts deal in data points, so
// each data point is represented by the first series that it gives.
type mappedExport struct {
	*otlp.Result
	// series and origins have one entry for each data point that gave a series.
	series  []*monitoringpb.TimeSeries
	origins []otlp.Location
	// projects gives the project of each resource that gave a series.
	projects map[int]string
}

func newMappedExport(result *otlp.Result) *mappedExport {
	e := &mappedExport{Result: result, projects: map[int]string{}}
	for i, origin := range result.Origins {
		p := &result.Batch.Points[i]
		e.projects[origin.Resource] = p.Project
		if origin.Point != otlp.None && (i == 0 || origin != result.Origins[i-1]) {
			e.series, e.origins = append(e.series, p.Series), append(e.origins, origin)
		}
	}
	return e
}

// projectAt returns the project of the resource at a location, or "".
func (e *mappedExport) projectAt(at otlp.Location) string {
	if project, ok := e.projects[at.Resource]; ok {
		return project
	}
	return e.ResourceAttributes(at)["gcp.project_id"]
}

// seriesAt returns the series of the data point at a location, or nil.
func (e *mappedExport) seriesAt(at otlp.Location) *monitoringpb.TimeSeries {
	at.Attribute = otlp.None
	if i := slices.Index(e.origins, at); i >= 0 {
		return e.series[i]
	}
	return nil
}

// failExport counts the points of an export that a fault fails as a whole.
func (s *Server) failExport(e *mappedExport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, ts := range e.series {
		s.noteFailed(e.projectAt(e.origins[i]), ts)
	}
	s.countPoints(report.Tally{Faulted: len(e.series) + e.Counts.Refused})
}

// commitExport checks an export, stores the points that pass, and counts the rest.
// It returns a response or a refusal.
func (s *Server) commitExport(
	c *call, p *faultPlan, e *mappedExport, req *colmetricspb.ExportMetricsServiceRequest,
) (*colmetricspb.ExportMetricsServiceResponse, *status.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if over := s.spendQuota(c); over != nil {
		s.addFinding(c, *over, nil)
		s.countPoints(report.Tally{Refused: len(e.series) + e.Counts.Refused})
		return nil, status.New(over.Reply.Code, over.Reply.Text)
	}

	failed := s.removeFailed(p, e)
	refusedByMapping := e.Counts.Refused
	findings := e.Check(s.pipeline.Run(&e.Batch), s.history, check.Target{}, func(project string, ts *monitoringpb.TimeSeries, sample *check.Sample) {
		s.writes = appendWrites(s.writes, project, c.client, ts, sample)
	})
	for _, f := range findings {
		s.addExportFinding(*c, e, f)
	}
	points := report.Tally{
		Accepted: len(e.series) - len(failed) - e.Counts.Baseline - (e.Counts.Refused - refusedByMapping),
		Refused:  e.Counts.Refused, Faulted: len(failed),
	}
	s.storeExport(e, points.Accepted)
	s.countPoints(points)
	if s.cfg.Record != nil {
		s.recordExport(c, req.GetResourceMetrics(), failed)
	}
	return e.reply(p, findings)
}

// removeFailed takes out of the batch the data points that a partial fault keeps from
// being stored, and returns their locations. It needs s.mu.
func (s *Server) removeFailed(p *faultPlan, e *mappedExport) map[otlp.Location]bool {
	failed := map[otlp.Location]bool{}
	for i, at := range e.origins {
		if p.failsBeforeCommit(i) {
			failed[at] = true
			s.noteFailed(e.projectAt(at), e.series[i])
		}
	}
	for i, origin := range e.Origins {
		if failed[origin] {
			e.Batch.Points[i].Outcome = traffic.Filtered
		}
	}
	return failed
}

// storeExport stores s.writes, which hold that many data points. It needs s.mu.
func (s *Server) storeExport(e *mappedExport, accepted int) {
	s.distinct += accepted
	s.stats.Derived += len(s.writes) - accepted
	resent := map[*monitoringpb.TimeSeries]bool{}
	for i := range s.writes {
		if w := &s.writes[i]; !s.storePoint(w) {
			resent[w.Series] = true
		}
	}
	for _, ts := range e.series {
		if resent[ts] {
			s.distinct--
		}
	}
	s.clearWrites()
}

// addExportFinding needs s.mu.
func (s *Server) addExportFinding(c call, e *mappedExport, f otlp.Finding) {
	if !s.countFinding(f.Rule, f.Severity) {
		return
	}
	c.project = cmp.Or(e.projectAt(f.At), c.project)
	found := check.Finding{Rule: f.Rule, Severity: f.Severity, Series: check.WholeRequest, Field: f.Field, Message: f.Message}
	s.keepFinding(&c, found, e.seriesAt(f.At))
}

// reply returns the Telemetry API's answer to a committed export. It is a refusal if no
// data point was taken, and otherwise a partial success with the same message.
func (e *mappedExport) reply(p *faultPlan, findings []otlp.Finding) (*colmetricspb.ExportMetricsServiceResponse, *status.Status) {
	var errs []reply.TelemetryError
	rejected := 0
	add := func(at otlp.Location, err reply.TelemetryError) {
		err.Resource, err.Metric, err.Attributes = e.ResourceAttributes(at), e.MetricName(at), e.PointAttributes(at)
		errs = append(errs, err)
	}
	for _, f := range findings {
		switch {
		case f.Severity != rule.Error:
			continue
		case e.Refused && f.Reply.Scope == rule.WholeRequest:
			return nil, status.New(f.Reply.Code, f.Reply.Text)
		case len(errs) < maxReplyErrors:
			add(f.At, reply.TelemetryError{Code: f.Reply.Code, Message: f.Reply.Text, Points: f.Points})
		}
		rejected += f.Points
	}
	for i, fault := range p.failed {
		if fault != nil {
			code, text := fault.wording(e.projectAt(e.origins[i]), e.series[i].GetMetric().GetType())
			add(e.origins[i], reply.TelemetryError{Code: code, Message: text, Points: 1})
			rejected++
		}
	}

	resp, failure := &colmetricspb.ExportMetricsServiceResponse{}, reply.TelemetryFailure(errs)
	switch {
	case failure == nil:
	case rejected >= e.Counts.Points:
		return nil, withRetryInfo(failure, p.retryAfter)
	default:
		resp.PartialSuccess = &colmetricspb.ExportMetricsPartialSuccess{RejectedDataPoints: int64(rejected), ErrorMessage: failure.Message()}
	}
	return resp, nil
}

// maxReplyErrors bounds the findings that a reply describes. All of them are counted.
const maxReplyErrors = 200
