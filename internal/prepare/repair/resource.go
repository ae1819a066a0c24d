package repair

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// addResourceLabels takes a label that is absent for one that is empty.
func (r *repairer) addResourceLabels() string {
	resource := r.ts.Resource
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

// moveToMetric makes a metric label of a label that the resource's type does not have.
func (r *repairer) moveToMetric(key string) string {
	value, found := r.ts.Resource.Labels[key]
	if !found || rule.IsProjectLabel(key) || !r.takesNewLabels() {
		return ""
	}
	delete(r.ts.Resource.Labels, key)
	r.noteRenamed("resource." + key)
	moved := series.FreeKey(r.metricLabels(), key, "resource."+key)
	r.ts.Metric.Labels[moved] = value
	return fmt.Sprintf("made the resource label %s the metric label %s", series.Quote(key), series.Quote(moved))
}

func (r *repairer) lacksClusterLocation() bool {
	resource := r.ts.Resource
	return strings.HasPrefix(resource.GetType(), "k8s_") && resource.Labels["location"] == "" && r.takesNewLabels()
}

// makeGeneric moves a series off a Kubernetes resource with no location, as a cluster outside
// any cloud has. The names become metric labels. They are in task_id too, so that each
// Kubernetes resource is still a resource of its own, with its own limit on series.
func (r *repairer) makeGeneric() string {
	if !r.lacksClusterLocation() {
		return ""
	}
	given := r.ts.Resource
	generic := map[string]string{"location": "global", "namespace": given.Labels["namespace_name"], "job": given.Type}
	var names []string
	for _, key := range slices.Sorted(maps.Keys(given.Labels)) {
		switch value := given.Labels[key]; {
		case rule.IsProjectLabel(key):
			generic[key] = value
		case value != "":
			names = append(names, url.QueryEscape(key)+"="+url.QueryEscape(value))
			r.metricLabels()[series.FreeKey(r.ts.Metric.Labels, key, "resource."+key)] = value
		}
	}
	generic["task_id"] = cut(strings.Join(names, ","), "~", r.limits.LabelValueLength)
	r.ts.Resource = &monitoredres.MonitoredResource{Type: "generic_task", Labels: generic}
	return "the " + series.Quote(given.Type) + " has no location, so wrote to a generic_task and kept the names as metric labels"
}
