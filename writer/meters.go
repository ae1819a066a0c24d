package writer

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	rpccode "google.golang.org/genproto/googleapis/rpc/code"

	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// meters are the writer's own metrics. The zero value records nothing.
//
// Nothing here waits for the scheduler, so a reader may collect them and write
// them through the writer that they describe.
type meters struct {
	points, retries metric.Int64Counter
	duration        metric.Float64Histogram
	depth           metric.Int64ObservableGauge
	age             metric.Float64ObservableGauge
	meter           metric.Meter
	registration    metric.Registration
}

// start makes the instruments. It must be called before any point is counted.
func (m *meters) start(provider metric.MeterProvider) error {
	if provider == nil {
		return nil
	}
	meter := provider.Meter("github.com/tsgate/tsgate/writer")
	points, err1 := meter.Int64Counter("tsgate.writer.points",
		metric.WithUnit("{point}"), metric.WithDescription("Points that have ended, by state and rule."))
	retries, err2 := meter.Int64Counter("tsgate.writer.retries",
		metric.WithUnit("{request}"), metric.WithDescription("Calls that sent a point again."))
	duration, err3 := meter.Float64Histogram("tsgate.writer.request.duration",
		metric.WithUnit("s"), metric.WithDescription("How long calls took, by status code."),
		metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30))
	depth, err4 := meter.Int64ObservableGauge("tsgate.writer.queue.depth",
		metric.WithUnit("{point}"), metric.WithDescription("Points that have not ended, in memory or in the spool."))
	age, err5 := meter.Float64ObservableGauge("tsgate.writer.queue.age",
		metric.WithUnit("s"), metric.WithDescription("Age of the oldest point of the Writes that are not done."))
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	*m = meters{points: points, retries: retries, duration: duration, depth: depth, age: age, meter: meter}
	return nil
}

// observe reports the gauges from now on. A reader may call stats at once, on any goroutine.
func (m *meters) observe(stats func() Stats) (err error) {
	if m.meter == nil {
		return nil
	}
	m.registration, err = m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		now := stats()
		o.ObserveInt64(m.depth, now.Pending())
		o.ObserveFloat64(m.age, now.OldestPending.Seconds())
		return nil
	}, m.depth, m.age)
	return err
}

func (m *meters) ended(n int, state State, why *scheduler.Cause) {
	if m.points == nil {
		return
	}
	attributes := []attribute.KeyValue{attribute.String("state", state.String())}
	if why != nil {
		attributes = append(attributes, attribute.String("rule", string(why.Rule)))
	}
	m.points.Add(context.Background(), int64(n), metric.WithAttributes(attributes...))
}

func (m *meters) called(c scheduler.CallReport) {
	if m.duration == nil {
		return
	}
	code := attribute.String("code", rpccode.Code(c.Reply.Code).String())
	m.duration.Record(context.Background(), c.Took.Seconds(), metric.WithAttributes(code))
	if c.Retry {
		m.retries.Add(context.Background(), 1)
	}
}

func (m *meters) stop() error {
	if m.registration == nil {
		return nil
	}
	return m.registration.Unregister()
}
