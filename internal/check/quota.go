package check

import (
	"fmt"
	"strings"

	"github.com/tsgate/tsgate/internal/rule"
)

// checkCardinality checks a new series against the number that are active on its resource.
func (r *reporter) checkCardinality(s *Sample, active int) {
	if limit := r.limits.SeriesIn(s.Domain); active >= limit {
		r.refuse(rule.SeriesCardinality, "metric.labels",
			fmt.Sprintf("the series would be number %d among its resource's active %s series; the limit is %d in 24h", active+1, s.Domain, limit),
			fmt.Sprintf("%sMonitored resource has too many time series (%s metrics).", storagePrefix, s.Domain))
	}
}

// checkCreation checks the quotas on creating the descriptor of a metric that has none.
func (h *History) checkCreation(r *reporter, project string, s *Sample) {
	if !s.Domain.UserDefined() || h.settings.UnlistedMetrics {
		return
	}
	usage, before := h.descriptors.Usage(project), r.errors
	if used, limit := usage.Count(s.Domain), r.limits.DescriptorsIn(s.Domain); used >= limit {
		host, _, _ := strings.Cut(s.Metric, "/")
		r.refuse(rule.DescriptorQuota, "metric.type",
			fmt.Sprintf("the metric would be descriptor number %d against the project's quota for %s metrics; the limit is %d", used+1, s.Domain, limit),
			fmt.Sprintf("Your metric descriptor quota has been exhausted: Limit for %s/ is %d.", host, limit))
	}
	if r.errors > before || h.settings.DescriptorRate == RateUnchecked {
		return
	}
	if created, limit := usage.CreatedInMinute(h.creationTime(s)), r.limits.DescriptorsPerMinute; created >= limit {
		r.refuse(rule.DescriptorRate, "metric.type",
			fmt.Sprintf("the metric would be new descriptor number %d in one minute; the limit is %d", created+1, limit),
			"Request throttled. You have hit the per-project limit on metric definition or label definition changes per minute.")
	}
}

// creationTime returns when a descriptor that s creates counts as created.
func (h *History) creationTime(s *Sample) int64 {
	if h.settings.DescriptorRate == RateByEndTime {
		return s.End
	}
	return h.clock
}
