package reply

import (
	"cmp"
	"strings"

	"github.com/tsgate/tsgate/internal/rule"
)

// wordings mark the place of the subject with {}.
var wordings = map[rule.ID]string{
	rule.RequestQuota: "Quota exceeded for quota metric 'Time series ingestion requests' and limit " +
		"'Time series ingestion requests per minute' of service 'monitoring.googleapis.com' for consumer 'project:{}'.",
	rule.PointLate:     "One or more points arrived late outside of its aggregation window.",
	rule.MetricUnknown: "Unknown metric: {}",
	rule.Unauthenticated: "Request is missing required authentication credential. " +
		"Expected OAuth 2 access token, login cookie or other valid authentication credential.",
	rule.PermissionDenied: "Permission monitoring.timeSeries.create denied (or the resource may not exist).",
	rule.AccessScope:      "Request had insufficient authentication scopes.",
	rule.BillingDisabled:  "Billing check failed for project {}.",
	rule.APIDisabled:      "Cloud Monitoring API has not been used in project {} before or it is disabled.",
	rule.ProjectNotFound:  "Project {} not found.",
	rule.URLNotFound:      "The requested URL was not found on this server.",
	rule.ListFilter:       "Field filter had an invalid value.",
	rule.ListInterval:     "Field interval.endTime had an invalid value.",
	rule.ServiceTransient: "Internal error encountered. Please retry after a few seconds. " +
		"If internal errors persist, contact support at https://cloud.google.com/support/docs.",
	rule.Unclassified: "The request was refused.",

	rule.MetricDomainReserved: "User does not have permission to write to metric {}.",
	rule.SeriesCardinality:    "Monitored resource has too many time series (custom metrics).",
	rule.DescriptorQuota:      "Your metric descriptor quota has been exhausted.",
	rule.DescriptorRate:       "Rate of metric descriptor creation exceeded.",

	rule.BufferFull:   "The writer's buffer is full.",
	rule.RetriesSpent: "The writer's retry budget is spent.",
	rule.WriterClosed: "The writer closed before the point was written.",
	rule.SpoolLost:    "The writer's spool could not keep the point.",
}

// Wording returns the stock text of a rule that a server or the writer decides,
// which Parse classifies back to that rule. The subject is the project or the
// metric, where the text names one. Any other rule gives its summary.
func Wording(id rule.ID, subject string) string {
	text, ok := wordings[id]
	if !ok {
		return id.Rule().Summary + "."
	}
	return strings.Replace(text, "{}", cmp.Or(strings.ToValidUTF8(subject, "\uFFFD"), "unknown"), 1)
}
