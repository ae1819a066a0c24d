package prometheus

import (
	"cmp"
	"strings"

	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A place holds the values of targetLabels.
type place [len(targetLabels)]string

var targetLabels = [...]string{"project_id", "location", "cluster", "namespace", "job", "instance"}

// Indexes of a place.
const (
	atProject = iota
	atLocation
	atCluster
	atNamespace
	atJob
	atInstance
)

// placeIndex returns a label's index in a place, or -1.
func placeIndex(label string) int {
	switch label {
	case "project_id":
		return atProject
	case "location":
		return atLocation
	case "cluster":
		return atCluster
	case "namespace":
		return atNamespace
	case "job":
		return atJob
	case "instance":
		return atInstance
	}
	return -1
}

// defaultPlace also reads OpenTelemetry's names, so that one --resource serves both inputs.
func defaultPlace(project string, resource map[string]string) place {
	return place{
		atProject:   cmp.Or(resource["project_id"], project),
		atLocation:  cmp.Or(resource["location"], resource["cloud.availability_zone"], resource["cloud.region"]),
		atCluster:   cmp.Or(resource["cluster"], resource["k8s.cluster.name"]),
		atNamespace: cmp.Or(resource["namespace"], resource["k8s.namespace.name"]),
		atJob:       resource["job"],
		atInstance:  resource["instance"],
	}
}

// A target is a prometheus_target, with its project. It never changes.
type target struct {
	place    place
	key      series.Key
	resource monitoredres.MonitoredResource
	producer traffic.Producer
	// guesser is the producer of the counters that untyped samples may be. Most are gauges, so
	// their falls must not be taken for a second writer.
	guesser traffic.Producer
}

func newTarget(p place, replicated bool) *target {
	t := &target{}
	labels := make(map[string]string, len(p))
	for i := range p {
		// The request's strings are slices of its whole body.
		if t.place[i] = strings.Clone(p[i]); i != atProject {
			labels[targetLabels[i]] = t.place[i]
		}
	}
	t.key = state.KeyOf(string(p.encode(nil)))
	t.resource.Type, t.resource.Labels = "prometheus_target", labels
	t.producer = traffic.Producer{ID: t.key.Lo, Attributes: labels, Replicated: replicated}
	t.guesser = traffic.Producer{ID: t.key.Hi, Attributes: labels, Replicated: true}
	return t
}

// isPage reports whether the target is that of a page, which is not replicated.
func (t *target) isPage() bool { return !t.producer.Replicated }

func (t *target) project() string { return t.place[atProject] }

func (p *place) encode(e state.Encoder) state.Encoder {
	for _, value := range p {
		e = e.Text(value)
	}
	return e
}

func decodePlace(d *state.Decoder) (p place) {
	for i := range p {
		p[i] = d.Text()
	}
	return p
}
