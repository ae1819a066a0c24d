// Package otelexporter is an exporter for the OpenTelemetry Go SDK that writes metrics
// to Cloud Monitoring through package writer.
//
// By default it gives the same series as Google's exporter/metric, so a program can
// change exporters and keep its dashboards. Unlike that exporter, it retries, checks
// each point before sending it, and keeps the final counts of a program that stops just
// after an export.
//
//	exporter, err := otelexporter.New(ctx, otelexporter.Config{Project: "my-project"})
//	if err != nil {
//		return err
//	}
//	provider := metric.NewMeterProvider(metric.WithReader(metric.NewPeriodicReader(exporter)))
//	defer provider.Shutdown(ctx)
package otelexporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/api/option"
	"google.golang.org/api/transport"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// Config configures an [Exporter]. The zero value works where the credentials name a project.
type Config struct {
	// Project is the id or number of the project to write to. The default is the
	// project of the credentials.
	Project string

	// Mapping chooses the series that metrics become. The default gives those of
	// Google's exporter/metric. "googlecloud" and "googlemanagedprometheus" give those of
	// the OpenTelemetry Collector's exporters with these names.
	Mapping string

	// Writer configures delivery. The sampling-period repair is added to its Repair.
	Writer writer.Config
}

// thinning is the repair that keeps the last of the points that come too soon.
const thinning = validate.Rule(rule.SamplingPeriod)

// Exporter is a [metric.Exporter]. It is safe for concurrent use.
type Exporter struct {
	mapper    *otlp.Mapper
	writer    *writer.Writer
	logger    *slog.Logger
	losses    losses
	separator separator
	shutDown  atomic.Bool
}

var _ metric.Exporter = (*Exporter)(nil)

// New returns an Exporter on Google's client, which gets the options. With none, it uses
// Application Default Credentials. The context does not limit the exporter's life.
func New(ctx context.Context, cfg Config, opts ...option.ClientOption) (*Exporter, error) {
	mapper, err := newMapper(ctx, cfg, opts)
	if err != nil {
		return nil, fmt.Errorf("otelexporter: %w", err)
	}
	e := &Exporter{mapper: mapper, logger: cmp.Or(cfg.Writer.Logger, slog.Default())}
	writing := cfg.Writer
	if !slices.Contains(writing.Repair, thinning) {
		writing.Repair = append(slices.Clip(writing.Repair), thinning)
	}
	writing.OnLoss = func(loss writer.Loss) {
		if !loss.Redundant && !loss.Superseded {
			e.losses.add(1, loss.Rule, loss.Message)
		}
		if cfg.Writer.OnLoss != nil {
			cfg.Writer.OnLoss(loss)
		}
	}
	if e.writer, err = writer.New(ctx, writing, opts...); err != nil {
		return nil, fmt.Errorf("otelexporter: %w", err)
	}
	return e, nil
}

func newMapper(ctx context.Context, cfg Config, opts []option.ClientOption) (*otlp.Mapper, error) {
	mapping := otlp.Mapping(cfg.Mapping)
	switch mapping {
	case "":
		mapping = otlp.GoSDK
	case otlp.GoogleCloud, otlp.ManagedPrometheus:
	default:
		return nil, fmt.Errorf("the Mapping is %q; leave it empty, or use %q or %q", cfg.Mapping, otlp.GoogleCloud, otlp.ManagedPrometheus)
	}
	validator, err := validate.New(cfg.Writer.Validate)
	if err != nil {
		return nil, err
	}
	project := cfg.Project
	if project == "" {
		credentials, err := transport.Creds(ctx, opts...)
		if err != nil {
			return nil, fmt.Errorf("there is no Project in the Config, and no credentials to take it from: %w", err)
		}
		if project = credentials.ProjectID; project == "" {
			return nil, errors.New("the credentials name no project; set Project in the Config")
		}
	}
	return otlp.New(otlp.Config{Mapping: mapping, Project: project, FromSDK: true, Checker: check.Of(validator)})
}

// Temporality is cumulative for every instrument, so a point that is lost costs no count.
func (e *Exporter) Temporality(kind metric.InstrumentKind) metricdata.Temporality {
	return metric.DefaultTemporalitySelector(kind)
}

// Aggregation is the SDK's default for every instrument.
func (e *Exporter) Aggregation(kind metric.InstrumentKind) metric.Aggregation {
	return metric.DefaultAggregationSelector(kind)
}

// Export gives the points to the writer, and does not wait for the service. It waits
// only while the writer's buffer is full.
//
// It fails if the writer did not take the points. A point that breaks a rule, or that the
// service refuses, is logged, and is reported by the next ForceFlush or Shutdown.
func (e *Exporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	if e.shutDown.Load() {
		return metric.ErrExporterShutdown
	}
	c := converters.Get().(*converter)
	defer converters.Put(c)
	result := e.mapper.Map(c.convert(metrics))
	defer result.Release()
	for _, f := range result.Findings {
		e.logger.WarnContext(ctx, "points rejected", "rule", f.Rule, "points", f.Points, "message", f.Message)
		e.losses.add(f.Points, validate.Rule(f.Rule), f.Message)
	}
	// The metrics have one resource, so they have one project.
	if len(result.Batches) == 0 {
		return nil
	}
	e.separator.separate(result.Batches[0].Series, time.Now())
	if _, err := e.writer.Write(ctx, result.Batches[0].Request()); err != nil {
		return fmt.Errorf("otelexporter: %w", err)
	}
	return nil
}

// ForceFlush waits until every exported point has been written or lost. It fails if ctx
// ends first, or if any point has been lost since the last ForceFlush.
func (e *Exporter) ForceFlush(ctx context.Context) error { return e.report(e.writer.Flush(ctx)) }

// Shutdown delivers what it can until ctx ends, and closes the connection. It fails if it
// was cut short, or if any point has been lost since the last ForceFlush.
func (e *Exporter) Shutdown(ctx context.Context) error {
	e.shutDown.Store(true)
	return e.report(e.writer.Close(ctx))
}

func (e *Exporter) report(err error) error {
	if err = errors.Join(err, e.losses.take()); err != nil {
		return fmt.Errorf("otelexporter: %w", err)
	}
	return nil
}
