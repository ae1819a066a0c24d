package check

import (
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Sample is all that the rules with a history need to know of a point.
type Sample struct {
	Key series.Key
	*Family
	// Resource identifies what the series counts against for cardinality. It is 0 until
	// CountAgainstResource, and for a series that counts against nothing.
	Resource uint64
	// Start and End are in microseconds, which is what the service keeps.
	Start, End int64
	// Digest is a hash of the value.
	Digest uint64
	// Kind is unset if neither the series nor a descriptor gives it.
	Kind      metric.MetricDescriptor_MetricKind
	ValueType metric.MetricDescriptor_ValueType
	// Anonymous is set if the resource does not tell one writer from another.
	Anonymous bool

	// slot is where a history last found the series.
	slot lru.Hint
	// matched is the descriptor that Judge found to have the point's kind and all its
	// labels. Store then has nothing to learn, and need not look the metric up.
	matched *descriptor.Descriptor
}

// CountAgainstResource sets s.Resource, for a history that checks cardinality. id is the
// identity of the series.
func (s *Sample) CountAgainstResource(id *series.Identity) {
	if s.Domain.UserDefined() {
		// Each domain has its own allowance on a resource.
		s.Resource = id.ResourceHash() + uint64(s.Domain)
	}
}

// Same reports whether two samples of a series are the same point.
func (s *Sample) Same(other *Sample) bool {
	return s.Start == other.Start && s.End == other.End && s.Digest == other.Digest && s.ValueType == other.ValueType
}

// Scanner runs the rules that need only one series. It allocates nothing for a
// valid one of a Family that it has seen, and may be reused through Reset.
type Scanner struct {
	reporter
	target  Target
	project string
	now     int64
	// history, if set, knows the descriptors. Otherwise only the listed ones are known.
	history *History
	// unchanging is set by AssumeUnchanging.
	unchanging bool

	identity series.Identity
	sample   Sample
	// scanned is the Family of sample while it is checked. It changes with each series.
	scanned Family
	ts      *monitoringpb.TimeSeries
	// descriptor is that of the series' metric, or nil.
	descriptor *descriptor.Descriptor
	point      int
	scratch    []byte

	passed   lastPassed
	families families
}

// lastPassed holds the parts of the last series that gave no finding. If the next series has
// the same parts, they are not checked again.
type lastPassed struct {
	keys     bool
	resource *rule.Resource
	// locations holds a few, since a fleet spans zones.
	locations [4]string
}

// Reset prepares the scanner for a request, and checks the request's name.
func (s *Scanner) Reset(c *Checker, target Target) {
	s.reporter = reporter{Checker: c, index: WholeRequest}
	now := target.Received
	if now.IsZero() {
		now = c.now()
	}
	s.target, s.now, s.history = target, now.UnixMicro(), nil
	s.passed, s.ts, s.unchanging = lastPassed{}, nil, false
	s.families.keepFor(c, target.Service)

	var ok bool
	if s.project, ok = series.Project(target.Name); ok || target.Unnamed {
		return
	}
	if s.validUTF8("name", target.Name) {
		s.refuse(rule.RequestName, "name",
			fmt.Sprintf("the request's name is %s, and must be projects/ID", series.Quote(target.Name)),
			"Name must begin with '{resource_container_type}/{resource_container_id}', got: "+target.Name)
	}
}

// Release drops the references to the last series, before the scanner goes back to a pool.
func (s *Scanner) Release() { s.reporter, s.ts, s.history, s.descriptor = reporter{}, nil, nil, nil }

// MuteWarnings leaves warnings out of the findings until the next Reset.
func (s *Scanner) MuteWarnings() { s.mute = true }

// AssumeUnchanging promises that no series changes once it is scanned, until the next Reset.
// A resource that neighbouring series share is then read once.
func (s *Scanner) AssumeUnchanging() { s.unchanging = true }

// Project returns the request's project, or "" if its name gives none.
func (s *Scanner) Project() string { return s.project }

// Identity returns the identity of the series last given to Series.
func (s *Scanner) Identity() *series.Identity { return &s.identity }

// Series checks all of ts but its points, and reports whether it passed.
func (s *Scanner) Series(index int, ts *monitoringpb.TimeSeries) bool {
	if s.unchanging && s.ts != nil {
		s.identity.LoadNext(s.project, ts)
	} else {
		s.identity.Load(s.project, ts)
	}
	s.index, s.subject, s.described, s.ts = index, ts, "", ts
	before := s.errors
	s.sample.Key, s.sample.Family = s.identity.Key(), &s.scanned
	if ts.GetMetric() == nil {
		s.passed = lastPassed{}
		s.missing("metric", "The TimeSeries must contain a metric.")
		return false
	}
	if s.history != nil {
		s.descriptor = s.history.descriptor(s.project, s.identity.MetricType)
	} else {
		s.descriptor = s.listed.Get(s.identity.MetricType)
	}
	s.checkEncoding()
	s.checkMetric()
	s.checkLabelValues()
	s.checkResource()
	s.checkKind(ts.MetricKind)
	if len(ts.Points) == 0 {
		s.missing("points", "The TimeSeries must contain a point.")
	}
	return s.errors == before
}

// Point checks one point of the last series, and reports whether it passed.
func (s *Scanner) Point(index int) bool {
	s.point = index
	before := s.errors
	p := s.ts.Points[index]
	if p == nil {
		s.missing(pointField(index, ""), "The TimeSeries must contain a point.")
		return false
	}
	s.sample.Kind = s.ts.MetricKind
	s.checkTimes(p.Interval)
	s.checkValue(p.Value)
	return s.errors == before
}

// Sample returns the last point, which must have passed. It is valid until the
// scanner's next call, but a copy of it stays valid.
func (s *Scanner) Sample() *Sample {
	if s.completeSample(); s.sample.Family == &s.scanned {
		s.sample.Family = s.families.share(&s.scanned)
	}
	return &s.sample
}

// completeSample fills in what only a history needs.
func (s *Scanner) completeSample() {
	sample := &s.sample
	sample.Digest = s.digest(s.ts.Points[s.point].Value)
	sample.Anonymous = s.anonymous()
	sample.Resource, sample.slot = 0, 0
}

func (s *Scanner) missing(field, reason string) {
	s.refuse(rule.SeriesIncomplete, field, field+" is missing", "Request was missing field "+field+": "+reason)
}
