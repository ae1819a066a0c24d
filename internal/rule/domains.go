package rule

import "strings"

// Domain is the class of a metric type's domain.
type Domain uint8

// Domains.
const (
	// Foreign domains are not Google's.
	Foreign Domain = iota
	// Reserved domains are a Google service's own.
	Reserved
	// Agent metrics are Google's, but ordinary agents and libraries write them through
	// CreateTimeSeries.
	Agent
	Custom
	Workload
	External
	Prometheus
)

// DomainOf classifies a metric type.
func DomainOf(metricType string) Domain {
	host, path, _ := strings.Cut(metricType, "/")
	switch host {
	case "custom.googleapis.com":
		return Custom
	case "workload.googleapis.com":
		return Workload
	case "external.googleapis.com":
		return External
	case "prometheus.googleapis.com":
		return Prometheus
	case "agent.googleapis.com", "container.googleapis.com", "kubernetes.io", "istio.io", "knative.dev":
		return Agent
	case "compute.googleapis.com":
		// Permission is by metric. Node Problem Detector, the agent for SAP and the ML
		// Goodput library write these paths.
		if first, _, _ := strings.Cut(path, "/"); first == "guest" || first == "workload_process" || first == "workload" {
			return Agent
		}
	}
	if strings.HasSuffix(host, ".googleapis.com") {
		return Reserved
	}
	return Foreign
}

// KnownToRefuse reports whether the service is known to refuse ordinary callers on a
// Reserved domain. The others are only presumed to.
func KnownToRefuse(host string) bool {
	return host == "compute.googleapis.com" || host == "pubsub.googleapis.com" || host == "storage.googleapis.com"
}

// UserDefined reports whether a write creates the domain's descriptors.
func (d Domain) UserDefined() bool { return d >= Custom }

// String returns the word that the service uses for the domain's metrics.
func (d Domain) String() string {
	return [...]string{"foreign", "system", "agent", "custom", "workload", "external", "prometheus"}[d]
}
