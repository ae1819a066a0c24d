package rule

import (
	"slices"
	"strings"
)

// Access says whether a resource type takes user-defined metrics.
type Access int

// Kinds of access.
const (
	// Open types are documented as writable, or listed on a real custom descriptor.
	Open Access = iota
	// Unlisted types are in neither list, so the service probably refuses them.
	Unlisted
	// Closed types have been seen to be refused.
	Closed
	// ClientLibrary types are those on which Google's client libraries report their own
	// metrics. Nothing is known of them for a user-defined metric.
	ClientLibrary
)

// Resource is a monitored resource type.
type Resource struct {
	Type   string
	Access Access
	// Labels are all of the type's labels, sorted. Only the project's may be left out.
	Labels []string
}

// GlobalResource is the type of a custom metric's series that names no resource.
const GlobalResource = "global"

// IsProjectLabel reports whether a resource label holds the series' project.
func IsProjectLabel(key string) bool { return key == "project_id" || key == "resource_container" }

// IsLocationLabel reports whether a resource label holds a region or zone.
func IsLocationLabel(key string) bool { return key == "location" || key == "zone" || key == "region" }

// Resources returns the known types, except those of client libraries. The open ones are
// complete. The others are a sample of several hundred.
func Resources() []Resource { return slices.Clone(resources) }

// FindResource returns the named type, or nil if it is not known.
func FindResource(name string) *Resource { return resourcesByType[name] }

func resource(name string, access Access, labels string) Resource {
	return Resource{Type: name, Access: access, Labels: slices.Sorted(strings.FieldsSeq(labels))}
}

var resourcesByType = func() map[string]*Resource {
	m := map[string]*Resource{}
	for _, r := range slices.Concat(resources, clientLibraryResources) {
		m[r.Type] = &r
	}
	return m
}()

// From https://cloud.google.com/monitoring/api/resources, October 2026.
var resources = []Resource{
	resource("aws_ec2_instance", Open, "project_id instance_id region aws_account"),
	resource("dataflow_job", Open, "project_id job_name region"),
	resource("gae_instance", Open, "project_id module_id version_id instance_id location"),
	resource("gce_instance", Open, "project_id instance_id zone"),
	resource("generic_node", Open, "project_id location namespace node_id"),
	resource("generic_task", Open, "project_id location namespace job task_id"),
	resource("gke_container", Open, "project_id cluster_name namespace_id instance_id pod_id container_name zone"),
	resource("global", Open, "project_id"),
	resource("k8s_cluster", Open, "project_id location cluster_name"),
	resource("k8s_container", Open, "project_id location cluster_name namespace_name pod_name container_name"),
	resource("k8s_node", Open, "project_id location cluster_name node_name"),
	resource("k8s_pod", Open, "project_id location cluster_name namespace_name pod_name"),
	resource("aws_lambda_function", Open, "project_id function_name region aws_account"),
	resource("aws_sqs_queue", Open, "project_id queue region aws_account"),
	resource("baremetalsolution.googleapis.com/Instance", Open, "resource_container location instance_id"),
	resource("cloud_composer_environment", Open, "project_id location environment_name"),
	resource("cloud_composer_workflow", Open, "project_id location workflow_name"),
	resource("cloud_dataproc_batch", Open, "project_id location batch_id"),
	resource("cloud_dataproc_job", Open, "project_id region job_id job_uuid"),
	resource("cloud_dataproc_session", Open, "project_id location session_id"),
	resource("cloudbuild.googleapis.com/Location", Open, "resource_container location"),
	resource("k8s_service", Open, "project_id location cluster_name namespace_name service_name"),
	resource("prometheus_target", Open, "project_id location cluster namespace job instance"),
	resource("cloud_run_revision", Closed, "project_id service_name revision_name location configuration_name"),
	resource("pubsub_subscription", Closed, "project_id subscription_id"),
	resource("cloud_function", Unlisted, "project_id function_name region"),
	resource("cloud_run_job", Unlisted, "project_id job_name location"),
	resource("cloud_run_instance", Unlisted, "project_id instance_name location"),
	resource("cloud_run_worker_pool", Unlisted, "project_id worker_pool_name revision_name location configuration_name"),
	resource("cloud_dataproc_cluster", Unlisted, "project_id cluster_name cluster_uuid region"),
	resource("cloud_tasks_queue", Unlisted, "project_id queue_id target_type location"),
	resource("cloudsql_database", Unlisted, "project_id database_id region"),
	resource("gae_app", Unlisted, "project_id module_id version_id zone"),
	resource("gcs_bucket", Unlisted, "project_id bucket_name location"),
	resource("bigtable_table", Unlisted, "project_id instance cluster table zone"),
	resource("istio_canonical_service", Unlisted, "project_id mesh_uid namespace_name canonical_service_name location revision"),
	resource("k8s_control_plane_component", Unlisted, "project_id location cluster_name component_name component_location"),
	resource("k8s_node_pool", Unlisted, "project_id location cluster_name node_pool_name"),
	resource("knative_revision", Unlisted, "project_id service_name revision_name location configuration_name cluster_name namespace_name"),
	resource("knative_broker", Unlisted, "project_id location cluster_name namespace_name broker_name"),
	resource("knative_trigger", Unlisted, "project_id location cluster_name namespace_name broker_name trigger_name"),
}

// From the exporters in Google's Spanner, Bigtable and Cloud Storage client libraries.
var clientLibraryResources = []Resource{
	resource("spanner_instance_client", ClientLibrary, "project_id instance_id instance_config location client_hash"),
	resource("bigtable_client_raw", ClientLibrary, "project_id instance cluster table zone"),
	resource("bigtable_client", ClientLibrary, "project_id instance app_profile client_project region cloud_platform host_id host_name client_name uuid"),
	resource("storage.googleapis.com/Client", ClientLibrary, "project_id location cloud_platform host_id instance_id api"),
}
