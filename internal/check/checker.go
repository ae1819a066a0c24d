// Package check applies the catalogue's rules to requests. It is the engine
// behind package validate, shared with the batcher, the writer and the emulator.
//
// A [Scanner] runs the rules that need only one series, and reduces each point to a
// [Sample]. A [History] runs the rules that need earlier points, on Samples. A [Request]
// takes a whole request through both.
//
// To add a rule, declare it in package rule, and call refuse or warn from the file here that
// checks that part of a series: metric, labels, resource, interval, value, distribution,
// buckets or exemplars. The rules that need a history are in conform, sequence and quota.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/rule"
)

// Config is documented on validate.Config. See [descriptor.NewSet] for what is copied
// of the descriptors.
type Config struct {
	Now             func() time.Time
	Lenient         bool
	Service         bool
	Disable         []rule.ID
	Descriptors     []*metric.MetricDescriptor
	UnlistedMetrics bool
	Limits          rule.Limits
	HistorySize     int
}

// Checker holds a valid Config. It never changes, so it is safe for concurrent use.
type Checker struct {
	now             func() time.Time
	lenient         bool
	service         bool
	disabled        map[rule.ID]bool
	listed          *descriptor.Set
	unlistedMetrics bool
	limits          rule.Limits
	historySize     int
}

// Handle lets a public type carry a Checker without adding it to its API. The type embeds
// a Handle under an unexported name, and other packages of this module call Of.
type Handle struct{ held *Checker }

func (h Handle) checker() *Checker { return h.held }

// Handle returns a handle on c.
func (c *Checker) Handle() Handle { return Handle{c} }

// Of returns the Checker of a value that embeds a Handle, such as a validate.Validator.
func Of(v interface{ checker() *Checker }) *Checker { return v.checker() }

// New returns a Checker, or says what is wrong with cfg.
func New(cfg Config) (*Checker, error) {
	limits, err := cfg.Limits.WithDefaults()
	if err != nil {
		return nil, err
	}
	if cfg.HistorySize < 0 {
		return nil, errors.New("the history's size is negative")
	}
	c := &Checker{
		now:             cfg.Now,
		lenient:         cfg.Lenient,
		service:         cfg.Service,
		disabled:        map[rule.ID]bool{},
		unlistedMetrics: cfg.UnlistedMetrics,
		limits:          limits,
		historySize:     cmp.Or(cfg.HistorySize, rule.DefaultHistorySize),
	}
	if c.now == nil {
		c.now = time.Now
	}
	for _, id := range cfg.Disable {
		if _, err := rule.Parse(string(id)); err != nil {
			return nil, err
		}
		if id.Rule().Required {
			return nil, fmt.Errorf("rule %s cannot be disabled, because a request that breaks it cannot be sent", id)
		}
		c.disabled[id] = true
	}
	if c.listed, err = descriptor.NewSet(cfg.Descriptors); err != nil {
		return nil, err
	}
	return c, nil
}

// Now returns the time that points are judged against.
func (c *Checker) Now() time.Time { return c.now() }

// Limits returns the limits in force.
func (c *Checker) Limits() rule.Limits { return c.limits }

// HistorySize returns the most series that a history remembers.
func (c *Checker) HistorySize() int { return c.historySize }

// AsLenient returns the checker under the lenient profile.
func (c *Checker) AsLenient() *Checker {
	lenient := *c
	lenient.lenient = true
	return &lenient
}

// Listed returns the descriptor that the configuration declares for a metric, or nil.
func (c *Checker) Listed(metricType string) *descriptor.Descriptor { return c.listed.Get(metricType) }

// ListedKind returns the kind that the configuration declares for a metric, if any.
func (c *Checker) ListedKind(metricType string) metric.MetricDescriptor_MetricKind {
	if d := c.listed.Get(metricType); d != nil {
		return d.Kind
	}
	return unsetKind
}

// Disabled reports whether the user turned a rule off.
func (c *Checker) Disabled(id rule.ID) bool { return c.disabled[id] }

// Target is where a request goes.
type Target struct {
	// Name is the request's name.
	Name string
	// Unnamed is set for a file that names no project. The project checks are skipped.
	Unnamed bool
	// Service is set for CreateServiceTimeSeries.
	Service bool
	// Telemetry is set for series that the Telemetry API made from OTLP. It takes DELTA
	// Prometheus metrics, and has its own rule for their label keys.
	Telemetry bool
	// Received, if set, stands in for the checker's clock.
	Received time.Time
}

// TargetOf returns where req goes under the checker's configuration.
func (c *Checker) TargetOf(req *monitoringpb.CreateTimeSeriesRequest) Target {
	return Target{Name: req.GetName(), Service: c.service}
}

// Request returns the findings that need no earlier request.
func (c *Checker) Request(req *monitoringpb.CreateTimeSeriesRequest) []Finding {
	return c.begin(c.TargetOf(req), nil).All(req)
}
