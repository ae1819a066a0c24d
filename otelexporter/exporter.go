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
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/api/option"
	"google.golang.org/api/transport"

	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/sender"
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

	// Writer configures delivery. The exporter's callers cannot correct a point and send it
	// again, so it uses the lenient profile, and makes every repair unless Repair is set. An
	// empty Repair that is not nil makes none. Otherwise the sampling-period repair is added.
	Writer writer.Config
}

// Exporter is a [metric.Exporter]. It is safe for concurrent use.
type Exporter struct {
	mapper   *otlp.Mapper
	sender   *sender.Sender
	service  bool
	losses   losses
	shutDown atomic.Bool
}

var _ metric.Exporter = (*Exporter)(nil)

// New returns an Exporter on Google's client, which gets the options. With none, it uses
// Application Default Credentials. The context does not limit the exporter's life.
func New(ctx context.Context, cfg Config, opts ...option.ClientOption) (*Exporter, error) {
	mapping, err := mappingOf(ctx, cfg, opts)
	if err != nil {
		return nil, fmt.Errorf("otelexporter: %w", err)
	}
	e, writing := &Exporter{service: cfg.Writer.Validate.Service}, cfg.Writer
	if writing.Validate.Lenient = true; writing.Repair == nil {
		writing.Repair = repair.IDs[validate.Rule](repair.All())
	} else if len(writing.Repair) > 0 {
		writing.Repair = append(slices.Clip(writing.Repair), validate.RuleSamplingPeriod)
	}
	writing.OnLoss = func(loss writer.Loss) {
		if loss.LostData() {
			e.losses.add(loss.Rule, loss.Message)
		}
		if cfg.Writer.OnLoss != nil {
			cfg.Writer.OnLoss(loss)
		}
	}
	if e.sender, err = sender.Open(ctx, pipeline.Config{NeedsID: true}, writing, opts...); err != nil {
		return nil, fmt.Errorf("otelexporter: %w", err)
	}
	mapping.Checker, mapping.Owner = e.sender.Checker, e.sender.ID()
	e.mapper, _ = otlp.New(mapping) // mappingOf has checked the rest
	return e, nil
}

func mappingOf(ctx context.Context, cfg Config, opts []option.ClientOption) (otlp.Config, error) {
	mapping := otlp.Mapping(cfg.Mapping)
	switch mapping {
	case "":
		mapping = otlp.GoSDK
	case otlp.GoogleCloud, otlp.ManagedPrometheus:
	default:
		return otlp.Config{}, fmt.Errorf("the Mapping is %q; leave it empty, or use %q or %q", cfg.Mapping, otlp.GoogleCloud, otlp.ManagedPrometheus)
	}
	project := cfg.Project
	if project == "" {
		credentials, err := transport.Creds(ctx, opts...)
		if err != nil {
			return otlp.Config{}, fmt.Errorf("there is no Project in the Config, and no credentials to take it from: %w", err)
		}
		if project = credentials.ProjectID; project == "" {
			return otlp.Config{}, errors.New("the credentials name no project; set Project in the Config")
		}
	}
	config := otlp.Config{Mapping: mapping, Project: project, FromSDK: true}
	_, err := otlp.New(config)
	return config, err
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
	result.ReportUnmapped()
	for i := range result.Batch.Points {
		result.Batch.Points[i].Service = e.service
	}
	if _, err := e.sender.Push(ctx, &result.Batch); err != nil {
		return fmt.Errorf("otelexporter: %w", err)
	}
	return nil
}

// ForceFlush waits until every exported point has been written or lost. It fails if ctx
// ends first, or if any point has been lost since the last ForceFlush.
func (e *Exporter) ForceFlush(ctx context.Context) error { return e.report(e.sender.Flush(ctx)) }

// Shutdown delivers what it can until ctx ends, and closes the connection. It fails if it
// was cut short, or if any point has been lost since the last ForceFlush.
func (e *Exporter) Shutdown(ctx context.Context) error {
	e.shutDown.Store(true)
	return e.report(e.sender.Close(ctx))
}

func (e *Exporter) report(err error) error {
	if err = errors.Join(err, e.losses.take()); err != nil {
		return fmt.Errorf("otelexporter: %w", err)
	}
	return nil
}
