package otlp

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Resource attributes that the mappings read in more than one place.
const (
	projectKey          = "gcp.project_id"
	collectorProjectKey = "gcp.project.id"
	resourceTypeKey     = "gcp.resource_type"
	serviceName         = "service.name"
	serviceNamespace    = "service.namespace"
	serviceInstance     = "service.instance.id"
	cloudPlatform       = "cloud.platform"
	cloudZone           = "cloud.availability_zone"
	cloudRegion         = "cloud.region"
	faasName            = "faas.name"
	faasInstance        = "faas.instance"
	hostID              = "host.id"
	k8sCluster          = "k8s.cluster.name"
	k8sNamespace        = "k8s.namespace.name"
	k8sNode             = "k8s.node.name"
	k8sPod              = "k8s.pod.name"
	k8sContainer        = "k8s.container.name"
)

// serviceKeys identify a service. They become metric labels, or are left out of target_info.
var serviceKeys = []string{serviceName, serviceNamespace, serviceInstance}

// resource is an OTLP resource, with what has been worked out from it.
type resource struct {
	attributes attributes
	// own is how many of the attributes are the resource's own. The rest are defaults.
	own     int
	project string
	// fromSDK is set if an OpenTelemetry SDK made the data points.
	fromSDK  bool
	producer *traffic.Producer
	// owner, sibling and region are those of the Config.
	owner   string
	sibling bool
	region  string
	// workload and target are made on first use. The Telemetry API may need both.
	workload, target *monitored
}

// locate returns the index of one of the resource's own attributes, or None.
func (r *resource) locate(key string) int { return r.attributes[:r.own].index(key) }

// monitored is a monitored resource, with the attributes that its labels come from.
type monitored struct {
	message *monitoredres.MonitoredResource
	sources sources
	// needsOwner is set if the series must show their owner, and no resource label can.
	needsOwner bool
}

// writerLabels are the resource labels that name a writer, and take any text.
var writerLabels = []string{"node_id", "task_id", "instance"}

// ownerLabel is the metric label that shows the owner if the resource cannot.
const ownerLabel = "tsgate_relay"

// claim gives a series one owner, where two relays could otherwise both write it.
func (r *resource) claim(m *monitored) *monitored {
	if r.owner == "" {
		return m
	}
	for _, key := range writerLabels {
		if name, found := m.message.Labels[key]; found {
			if name == "" {
				m.message.Labels[key] = r.owner
			} else if r.sibling {
				m.message.Labels[key] = name + "-" + r.owner
			}
			return m
		}
	}
	m.needsOwner = r.sibling
	return m
}

// place gives a Kubernetes or Prometheus resource with no location the sender's own region.
func (r *resource) place(m *monitored) *monitored {
	kind, labels := m.message.Type, m.message.Labels
	if r.region != "" && labels["location"] == "" && (strings.HasPrefix(kind, "k8s_") || kind == "prometheus_target") {
		labels["location"] = r.region
	}
	return m
}

// sources lists for each label the attributes that give it, in order of preference.
type sources map[string][]string

// monitoredFor returns the resource of the series that a mapping gives.
func (r *resource) monitoredFor(mapping Mapping) *monitored {
	if mapping == Telemetry || mapping == ManagedPrometheus {
		if r.target == nil {
			r.target = r.claim(r.place(prometheusTarget(r.attributes, mapping)))
		}
		return r.target
	}
	if r.workload == nil {
		r.workload = r.claim(r.place(workloadResource(r.attributes, mapping)))
	}
	return r.workload
}

var (
	zoneOrRegion    = []string{cloudZone, cloudRegion}
	workloadSources = map[string]sources{
		"gae_instance":     {"location": zoneOrRegion, "module_id": {faasName}, "version_id": {"faas.version"}, "instance_id": {faasInstance}},
		"gce_instance":     {"zone": {cloudZone}, "instance_id": {hostID}},
		"aws_ec2_instance": {"region": zoneOrRegion, "instance_id": {hostID}, "aws_account": {"cloud.account.id"}},
		bareMetal:          {"location": {cloudRegion}, "instance_id": {hostID}},
		"k8s_container":    {"location": zoneOrRegion, "cluster_name": {k8sCluster}, "namespace_name": {k8sNamespace}, "pod_name": {k8sPod}, "container_name": {k8sContainer}},
		"k8s_pod":          {"location": zoneOrRegion, "cluster_name": {k8sCluster}, "namespace_name": {k8sNamespace}, "pod_name": {k8sPod}},
		"k8s_node":         {"location": zoneOrRegion, "cluster_name": {k8sCluster}, "node_name": {k8sNode}},
		"k8s_cluster":      {"location": zoneOrRegion, "cluster_name": {k8sCluster}},
		"generic_task":     {"location": zoneOrRegion, "namespace": {serviceNamespace}, "job": {serviceName, faasName}, "task_id": {serviceInstance, faasInstance}},
		"generic_node":     {"location": zoneOrRegion, "namespace": {serviceNamespace}, "node_id": {hostID, "host.name"}},
	}
	platformTypes = map[string]string{
		"gcp_app_engine":          "gae_instance",
		"gcp_compute_engine":      "gce_instance",
		"aws_ec2":                 "aws_ec2_instance",
		"gcp_bare_metal_solution": bareMetal,
	}
)

const bareMetal = "baremetalsolution.googleapis.com/Instance"

func workloadType(a attributes) string {
	switch byPlatform, inCluster := platformTypes[a.get(cloudPlatform)], a.has(k8sCluster); {
	case byPlatform != "":
		return byPlatform
	case inCluster && a.has(k8sContainer):
		return "k8s_container"
	case inCluster && a.has(k8sPod):
		return "k8s_pod"
	case inCluster && a.has(k8sNode):
		return "k8s_node"
	case inCluster:
		return "k8s_cluster"
	case a.has(serviceName) && a.has(serviceInstance), a.has(faasName) && a.has(faasInstance):
		return "generic_task"
	}
	return "generic_node"
}

// workloadResource maps a resource as the googlecloud exporter and the Go SDK's do.
func workloadResource(a attributes, mapping Mapping) *monitored {
	if name := a.get(resourceTypeKey); name != "" && mapping != GoSDK {
		// If no attribute gives the named type a label, the name is meant for an SDK's exporter.
		if m := namedResource(a, name); len(m.sources) > 0 || name == rule.GlobalResource {
			return m
		}
	}
	name := workloadType(a)
	labels := map[string]string{}
	for label, keys := range workloadSources[name] {
		_, labels[label] = a.first(keys, false)
	}
	if strings.HasPrefix(name, "generic_") {
		labels["location"] = cmp.Or(labels["location"], "global")
	}
	return &monitored{message: &monitoredres.MonitoredResource{Type: name, Labels: labels}, sources: workloadSources[name]}
}

// namedResource maps a resource that names its own type, and has its labels as gcp.TYPE.LABEL.
// The googlecloud exporter does this behind its CustomMonitoredResources feature gate.
func namedResource(a attributes, name string) *monitored {
	m := &monitored{message: &monitoredres.MonitoredResource{Type: name, Labels: map[string]string{}}, sources: sources{}}
	for _, kv := range a {
		if label, ok := strings.CutPrefix(kv.GetKey(), "gcp."+name+"."); ok {
			m.message.Labels[label], m.sources[label] = text(kv.GetValue()), []string{kv.GetKey()}
		}
	}
	return m
}

var (
	jobKeys = []string{"job", serviceName, faasName,
		"k8s.deployment.name", "k8s.statefulset.name", "k8s.daemonset.name", "k8s.job.name", "k8s.cronjob.name"}
	instanceKeys  = []string{"instance", serviceInstance, faasInstance, k8sPod, hostID}
	locationKeys  = []string{"location", cloudZone, cloudRegion}
	targetSources = map[Mapping]sources{
		Telemetry: {"location": locationKeys, "job": jobKeys, "instance": instanceKeys,
			"cluster": {"cluster", k8sCluster}, "namespace": {"namespace", k8sNamespace, serviceNamespace}},
		ManagedPrometheus: {"location": locationKeys, "job": jobKeys, "instance": instanceKeys,
			"cluster": {"cluster", k8sCluster, "k8s.cluster.uid"}, "namespace": {"namespace", k8sNamespace}},
	}
	platformClusters = map[string]string{"gcp_compute_engine": "__gce__", "gcp_cloud_run": "__run__"}
)

// prometheusTarget maps a resource as the Telemetry API or the googlemanagedprometheus exporter does.
func prometheusTarget(a attributes, mapping Mapping) *monitored {
	exporter := mapping == ManagedPrometheus
	labels := map[string]string{}
	for label, keys := range targetSources[mapping] {
		key, value := a.first(keys, exporter)
		switch {
		case label == "cluster" && key == "":
			value = platformClusters[a.get(cloudPlatform)]
		case label == "job" && (exporter || key != "job") && a.get(serviceNamespace) != "":
			value = a.get(serviceNamespace) + "/" + value
		case key == k8sPod && a.has(k8sContainer) && exporter:
			value += "/" + a.get(k8sContainer)
		case key == k8sPod && a.has(k8sContainer):
			value += ":" + a.get(k8sContainer)
		}
		labels[label] = value
	}
	return &monitored{message: &monitoredres.MonitoredResource{Type: "prometheus_target", Labels: labels}, sources: targetSources[mapping]}
}

// first returns the first of keys that has a value, which may be empty only if
// emptyCounts. The name that an SDK makes up for a service is the last resort.
func (a attributes) first(keys []string, emptyCounts bool) (key, value string) {
	for _, key := range keys {
		if value := a.get(key); value == "" && emptyCounts && a.has(key) || value != "" && !strings.HasPrefix(value, "unknown_service") {
			return key, value
		}
	}
	if slices.Contains(keys, serviceName) && a.has(serviceName) {
		return serviceName, a.get(serviceName)
	}
	return "", ""
}
