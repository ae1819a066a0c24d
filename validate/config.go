package validate

import (
	"time"

	"google.golang.org/genproto/googleapis/api/metric"
)

// Config says which rules apply, and how. The zero value applies them all, with the
// service's limits and the system clock.
type Config struct {
	// Now returns the time that points are judged against. It must be safe for
	// concurrent use. The default is [time.Now].
	Now func() time.Time

	// Lenient selects the lenient profile instead of the strict one. It turns into warnings
	// the limits that the service documents but has been seen to overlook, and those that
	// depend on a list which may be out of date.
	Lenient bool

	// Service says that requests go to CreateServiceTimeSeries, which takes the
	// metrics of Google's own services, and not to CreateTimeSeries.
	Service bool

	// Disable turns rules off. "invalid-utf8" and "series-incomplete" cannot be.
	Disable []Rule

	// Descriptors declares metrics that exist in every project. Later changes to
	// them have no effect.
	Descriptors []*metric.MetricDescriptor

	// UnlistedMetrics says that metrics may exist that are not in Descriptors, as in a
	// project that is already in use. A series with no metric_kind is then not taken for
	// a new GAUGE, and "descriptor-quota" and "descriptor-rate" are left to the service.
	// The writer always works this way.
	UnlistedMetrics bool

	// Limits raises or lowers the service's limits.
	Limits Limits

	// HistorySize is the most series that a history remembers, at under 200 bytes
	// each. Beyond it, the one written longest ago is forgotten. The default is 2,000,000.
	HistorySize int
}

// Limits are the service's limits. A zero field has the value in its comment.
type Limits struct {
	SeriesPerRequest            int           // 200
	MetricTypeLength            int           // 512 characters
	LabelKeyLength              int           // 100 characters
	LabelValueLength            int           // 1,024 characters
	StringLength                int           // 1,024 characters in a STRING point
	Labels                      int           // 30 on a metric
	PrometheusLabels            int           // 200 on a Prometheus metric
	Buckets                     int           // 200, underflow and overflow included
	SeriesPerResource           int           // 200,000 written in 24 hours
	PrometheusSeriesPerResource int           // 1,000,000 written in 24 hours
	CustomDescriptors           int           // 10,000 in a project
	OtherDescriptors            int           // 25,000 workload, external and Prometheus ones
	DescriptorsPerMinute        int           // 6,000 new ones in a project
	PointAge                    time.Duration // 24 hours; 1 h 10 s more when lenient
	PointLead                   time.Duration // 5 minutes into the future
	SamplingPeriod              time.Duration // 5 seconds between end times; half when lenient
}
