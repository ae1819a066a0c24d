package repair

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

func repairSeries(f *check.Finding, ts *monitoringpb.TimeSeries, limits rule.Limits) string {
	switch path, key, _ := f.Label(); {
	case f.Rule == rule.ResourceLabelMissing:
		return addResourceLabels(ts.Resource)
	case path == "metric.labels":
		return repairLabel(f.Rule, ts.Metric.Labels, key, limits)
	case path == "resource.labels":
		return repairLabel(f.Rule, ts.Resource.Labels, key, limits)
	case path == "metadata.user_labels":
		return repairLabel(f.Rule, ts.Metadata.UserLabels, key, limits)
	case path == "unit":
		return repairText(f.Rule, "the unit", &ts.Unit, 0)
	case path == "description":
		return repairText(f.Rule, "the description", &ts.Description, 0)
	}
	return ""
}

func repairLabel(id rule.ID, labels map[string]string, key string, limits rule.Limits) string {
	value, found := labels[key]
	if !found {
		return "" // this pass renamed the label, and the next pass checks it again
	}
	var renamed string
	switch {
	case id == rule.LabelKeyFormat:
		renamed = cleanKey(key)
	case id == rule.LabelKeyLength:
		renamed = string([]rune(key)[:limits.LabelKeyLength])
	case id == rule.InvalidUTF8 && !utf8.ValidString(key):
		renamed = strings.ToValidUTF8(key, string(utf8.RuneError))
	default:
		message := repairText(id, "the value of label "+series.Quote(key), &value, limits.LabelValueLength)
		labels[key] = value
		return message
	}
	if _, taken := labels[renamed]; taken {
		return ""
	}
	delete(labels, key)
	labels[renamed] = value
	return fmt.Sprintf("renamed label %s to %s", series.Quote(key), series.Quote(renamed))
}

func cleanKey(key string) string {
	key = strings.Map(func(r rune) rune {
		if check.IsAlphanumeric(r) {
			return r
		}
		return '_'
	}, key)
	if !check.IsLabelKey(key) {
		return "key_" + key
	}
	return key
}

func repairText(id rule.ID, what string, text *string, limit int) string {
	if id == rule.InvalidUTF8 {
		*text = strings.ToValidUTF8(*text, string(utf8.RuneError))
		return "replaced the invalid bytes in " + what
	}
	size := len(*text)
	*text = series.Truncate(*text, limit)
	return fmt.Sprintf("cut %s from %d bytes to %d", what, size, len(*text))
}

func addResourceLabels(resource *monitoredres.MonitoredResource) string {
	var added []string
	for _, key := range rule.FindResource(resource.Type).Labels {
		if _, present := resource.Labels[key]; present || rule.IsProjectLabel(key) || rule.IsLocationLabel(key) {
			continue
		}
		if resource.Labels == nil {
			resource.Labels = map[string]string{}
		}
		resource.Labels[key] = ""
		added = append(added, key)
	}
	if len(added) == 0 {
		return ""
	}
	return "added the empty resource labels " + strings.Join(added, ", ")
}
