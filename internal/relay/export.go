package relay

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/writer"
)

// WriteExport takes an OTLP export.
//
// An export that is refused for lack of room may have been mapped, and partly stored.
// That is safe to retry: the mapping counts a delta once, and the writer drops a point
// that it already has.
func (r *Relay) WriteExport(ctx context.Context, unread server.Body) (*colmetricspb.ExportMetricsServiceResponse, error) {
	body, err := r.gate.Receive(ctx, unread, intake.Export)
	if err != nil {
		return nil, r.refuseWrite(ctx, err)
	}
	defer body.Release()
	e := &export{relay: r, caller: callerOf(ctx)}
	err = r.gate.DecodeExport(ctx, body.Bytes, func(resources []*metricspb.ResourceMetrics) error { return e.store(ctx, resources) })
	if err == nil && !e.stored {
		err = e.forbidden
	}
	if err != nil {
		return nil, r.refuseWrite(ctx, err)
	}
	if e.forbidden != nil {
		r.lostWrite.Store(true)
		r.refused(ctx, status.OtherProject, e.forbidden.Error())
	}
	return e.response(), nil
}

// An export is one call in progress. A large one is stored in pieces.
type export struct {
	relay  *Relay
	caller string

	// stored is set once the writer has taken a batch.
	stored bool
	// forbidden is set if a batch was for a project that is not allowed.
	forbidden error
	rejected  []rejection
}

// A rejection counts the data points that broke one rule, with the first one's message.
type rejection struct {
	rule    rule.ID
	points  int
	message string
}

// A client is the program behind one resource of an export.
type client struct {
	name string
	// resource is a hash of the resource's attributes.
	resource uint64
	points   int
}

func (e *export) store(ctx context.Context, resources []*metricspb.ResourceMetrics) error {
	r := e.relay
	mapped := r.mapper.Map(resources)
	defer mapped.Release()
	r.horizon.save(r.mapper)
	clients := make([]client, len(resources))
	for i := range resources {
		attributes := mapped.ResourceAttributes(otlp.Location{Resource: i, Scope: otlp.None, Metric: otlp.None, Point: otlp.None, Attribute: otlp.None})
		clients[i] = client{
			name:     strings.Clone(series.Truncate(cmp.Or(attributes["service.name"], e.caller), exampleText)),
			resource: hashAttributes(attributes), points: otlp.CountPoints(resources[i : i+1]),
		}
	}

	// A project that has no room must not keep the others' points out.
	var refused error
	for i := range mapped.Batches {
		refused = cmp.Or(e.storeBatch(ctx, mapped, i, clients), refused)
	}
	if refused != nil {
		return refused
	}
	for _, f := range mapped.Findings {
		if f.Points > 0 {
			e.reject(f.Rule, f.Points, f.Message)
			e.reportUnmapped(ctx, mapped, &f, clients)
		}
	}
	r.tracker.Mapped(mapped.Counts)
	for _, c := range clients {
		r.tracker.Received(c.name, c.points)
	}
	return nil
}

func (e *export) storeBatch(ctx context.Context, mapped *otlp.Result, index int, clients []client) error {
	r, batch := e.relay, &mapped.Batches[index]
	if len(batch.Series) == 0 {
		return nil
	}
	if err := r.access.checkProject(batch.Project); err != nil {
		e.forbidden = err
		e.reject(rule.PermissionDenied, dataPoints(batch.Origins), err.Error())
		return nil
	}
	source := e.caller
	if first, last := batch.Origins[0], batch.Origins[len(batch.Origins)-1]; first.Resource == last.Resource {
		source = clients[first.Resource].name
	}
	losses, err := r.store(ctx, batch.Request(), writer.WithSource(source))
	if err != nil {
		return err
	}
	e.stored = true
	r.sharing.observe(batch, clients, r.tracker.Shared)

	var previous otlp.Location
	for i, loss := range losses {
		// The series of a summary are neighbours, and are one data point.
		if at := batch.Origins[loss.Series].Location; i == 0 || at != previous {
			f := mapped.Restate(index, check.Finding{Rule: rule.ID(loss.Rule), Severity: rule.Error, Series: loss.Series, Message: loss.Message})
			e.reject(f.Rule, f.Points, f.Message)
			previous = at
		}
	}
	return nil
}

// dataPoints counts the data points that some series came from.
func dataPoints(origins []otlp.Origin) (n int) {
	for i, origin := range origins {
		if origin.Point != otlp.None && (i == 0 || origin.Location != origins[i-1].Location) {
			n++
		}
	}
	return n
}

// reportUnmapped counts and logs data points that the writer never sees.
func (e *export) reportUnmapped(ctx context.Context, mapped *otlp.Result, f *otlp.Finding, clients []client) {
	r, name := e.relay, e.caller
	if f.At.Resource != otlp.None {
		name = clients[f.At.Resource].name
	}
	project := ""
	if len(mapped.Batches) == 1 && f.Rule != rule.ProjectMissing {
		project = mapped.Batches[0].Project
	}
	r.tracker.Unmapped(project, f.Rule, f.Points, func() status.Example {
		return status.Example{Series: mapped.MetricName(f.At), Client: name, Message: f.Message}
	})
	if r.dueForLog("unmapped "+string(f.Rule), time.Minute) {
		r.log.ErrorContext(ctx, "tsgate: OTLP data points not written", slog.String("rule", string(f.Rule)), slog.Int("count", f.Points),
			slog.String("client", name), slog.String("example", f.Message), slog.String("fix", otlp.Fix(f.Rule)))
	}
}

func (e *export) reject(id rule.ID, points int, message string) {
	if i := slices.IndexFunc(e.rejected, func(r rejection) bool { return r.rule == id }); i >= 0 {
		e.rejected[i].points += points
	} else {
		e.rejected = append(e.rejected, rejection{id, points, message})
	}
}

// response has a partial success if anything was rejected. Its count is 0, which makes
// it a warning, if that was only a series that the mapping adds, such as target_info.
func (e *export) response() *colmetricspb.ExportMetricsServiceResponse {
	if len(e.rejected) == 0 {
		return &colmetricspb.ExportMetricsServiceResponse{}
	}
	partial := &colmetricspb.ExportMetricsPartialSuccess{}
	var lines []string
	for _, r := range e.rejected {
		partial.RejectedDataPoints += int64(r.points)
		lines = append(lines, fmt.Sprintf("%s (%d rejected): %s", r.rule, r.points, r.message))
	}
	partial.ErrorMessage = strings.ToValidUTF8(strings.Join(lines, "; "), "\uFFFD")
	return &colmetricspb.ExportMetricsServiceResponse{PartialSuccess: partial}
}
