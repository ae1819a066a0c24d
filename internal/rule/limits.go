package rule

import (
	"cmp"
	"errors"
	"time"
)

// Limits are the service's bounds that a user may raise or lower. They are
// documented on validate.Limits, which converts to this type.
type Limits struct {
	SeriesPerRequest            int
	MetricTypeLength            int
	LabelKeyLength              int
	LabelValueLength            int
	StringLength                int
	Labels                      int
	PrometheusLabels            int
	Buckets                     int
	SeriesPerResource           int
	PrometheusSeriesPerResource int
	CustomDescriptors           int
	OtherDescriptors            int
	DescriptorsPerMinute        int
	PointAge                    time.Duration
	PointLead                   time.Duration
	SamplingPeriod              time.Duration
}

// Bounds that are not set by users.
const (
	// DocumentedMetricTypeLength is shorter than what the service has been seen to take.
	DocumentedMetricTypeLength = 200
	// ObservedExtraAge is how far past Limits.PointAge the service still takes a point.
	ObservedExtraAge = time.Hour + 10*time.Second
	// ActiveWindow is how long a series counts against its resource after a write.
	ActiveWindow = 24 * time.Hour
	// ResetGap is the least time from a cumulative's last end to its next start.
	ResetGap = time.Millisecond
)

// DefaultHistorySize is how many series are remembered. It is above the largest
// cardinality limit, so that a history can tell when that limit is passed.
const DefaultHistorySize = 2_000_000

// DefaultLimits returns the service's own limits.
func DefaultLimits() Limits {
	l, _ := Limits{}.WithDefaults()
	return l
}

// WithDefaults gives each zero field the service's value.
func (l Limits) WithDefaults() (Limits, error) {
	valid := fill(&l.SeriesPerRequest, 200) &&
		fill(&l.MetricTypeLength, 512) &&
		fill(&l.LabelKeyLength, 100) &&
		fill(&l.LabelValueLength, 1024) &&
		fill(&l.StringLength, 1024) &&
		fill(&l.Labels, 30) &&
		fill(&l.PrometheusLabels, 200) &&
		fill(&l.Buckets, 200) &&
		fill(&l.SeriesPerResource, 200_000) &&
		fill(&l.PrometheusSeriesPerResource, 1_000_000) &&
		fill(&l.CustomDescriptors, 10_000) &&
		fill(&l.OtherDescriptors, 25_000) &&
		fill(&l.DescriptorsPerMinute, 6_000) &&
		fill(&l.PointAge, 24*time.Hour) &&
		fill(&l.PointLead, 5*time.Minute) &&
		fill(&l.SamplingPeriod, 5*time.Second)
	if !valid {
		return Limits{}, errors.New("a limit is negative; leave it zero for the service's value")
	}
	return l, nil
}

func fill[T int | time.Duration](limit *T, standard T) bool {
	*limit = cmp.Or(*limit, standard)
	return *limit > 0
}

// LabelsIn returns how many label keys a metric of the domain may have.
func (l *Limits) LabelsIn(d Domain) int {
	if d == Prometheus {
		return l.PrometheusLabels
	}
	return l.Labels
}

// SeriesIn returns how many active series of the domain a resource may have.
func (l *Limits) SeriesIn(d Domain) int {
	if d == Prometheus {
		return l.PrometheusSeriesPerResource
	}
	return l.SeriesPerResource
}

// DescriptorsIn returns the descriptor quota that the domain counts against.
// Workload, external and Prometheus metrics share one.
func (l *Limits) DescriptorsIn(d Domain) int {
	if d == Custom {
		return l.CustomDescriptors
	}
	return l.OtherDescriptors
}
