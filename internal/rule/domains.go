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
	// Agent domains are Google's, but written by ordinary agents and libraries.
	Agent
	Custom
	Workload
	External
	Prometheus
)

// DomainOf classifies a metric type.
func DomainOf(metricType string) Domain {
	host, _, _ := strings.Cut(metricType, "/")
	switch host {
	case "custom.googleapis.com":
		return Custom
	case "workload.googleapis.com":
		return Workload
	case "external.googleapis.com":
		return External
	case "prometheus.googleapis.com":
		return Prometheus
	case "agent.googleapis.com", "kubernetes.io", "istio.io", "knative.dev":
		return Agent
	}
	if strings.HasSuffix(host, ".googleapis.com") {
		return Reserved
	}
	return Foreign
}

// UserDefined reports whether a write creates the domain's descriptors.
func (d Domain) UserDefined() bool { return d >= Custom }

// String returns the word that the service uses for the domain's metrics.
func (d Domain) String() string {
	return [...]string{"foreign", "system", "agent", "custom", "workload", "external", "prometheus"}[d]
}
