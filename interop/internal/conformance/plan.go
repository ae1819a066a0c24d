// Package conformance compares a Cloud Monitoring service with the lenient emulator.
// For each rule it sends both one probe at the rule's limit and one past it.
package conformance

import (
	"crypto/rand"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// A Plan is one run's probes. Making one sends nothing.
type Plan struct {
	project string
	// prefix starts the path of every metric type that the run names. It is random, so
	// the run cannot meet, or delete, a metric that was there before.
	prefix string
	probes []Probe
}

// A Probe is one side of one rule's limit.
type Probe struct {
	Rule rule.ID
	Past bool
}

func (p Probe) String() string {
	if p.Past {
		return string(p.Rule) + ", past the limit"
	}
	return string(p.Rule) + ", at the limit"
}

// NewPlan returns a plan for the project with that id or number.
func NewPlan(project string) (*Plan, error) {
	if _, ok := series.Project("projects/" + project); !ok {
		return nil, fmt.Errorf("%q is not a project's id or number", project)
	}
	p := &Plan{project: project, prefix: "tsgate_conformance_" + strings.ToLower(rand.Text()[:10]) + "_"}
	for _, r := range rule.All() {
		if probes[r.ID] != nil {
			p.probes = append(p.probes, Probe{r.ID, false}, Probe{r.ID, true})
		}
	}
	return p, nil
}

// calls builds a probe's requests, as of now.
func (p *Plan) calls(probe Probe, began time.Time) calls {
	b := builder{project: p.project, began: began.Truncate(time.Second), now: time.Now().Truncate(time.Second), past: probe.Past}
	b.name = p.prefix + strings.ReplaceAll(string(probe.Rule), "-", "_") + pick(b, "_at", "_past")
	return probes[probe.Rule](b)
}

// footprint is the most that some requests can leave in a project.
type footprint struct {
	requests, points int
	// types are the metric types that could get a descriptor.
	types []string
}

func (f *footprint) add(list calls) {
	addType := func(metricType string) {
		if rule.DomainOf(metricType).UserDefined() && !slices.Contains(f.types, metricType) {
			f.types = append(f.types, metricType)
		}
	}
	for _, call := range list {
		f.requests++
		switch call := call.(type) {
		case *declare:
			addType(call.GetMetricDescriptor().GetType())
		case *write:
			for _, ts := range call.GetTimeSeries() {
				addType(ts.GetMetric().GetType())
				f.points += len(ts.GetPoints())
			}
		}
	}
}

// Describe says what the run will write, cost and delete.
func (p *Plan) Describe(w io.Writer) {
	// The dearest point is a distribution, at 80 bytes and $0.258 a MiB.
	const mostCentsAPoint = 80 * 25.8 / (1 << 20)
	var f footprint
	for _, probe := range p.probes {
		f.add(p.calls(probe, time.Now()))
	}
	fmt.Fprintf(w, `This run probes %d rules in project %s.
  It sends %d requests with %d points, and creates at most %d metric descriptors.
  Every metric's name starts with %s.
  At list prices, the points cost at most %.1f US cents.
  It then deletes those descriptors, with their points, and nothing else.
Not probed:
`, len(p.probes)/2, p.project, f.requests, f.points, len(f.types), p.prefix, float64(f.points)*mostCentsAPoint+0.05)
	for _, r := range rule.All() {
		if why := notProbed[r.ID]; why != "" {
			fmt.Fprintf(w, "  %s: %s\n", r.ID, why)
		}
	}
	fmt.Fprintln(w, "  the rules that no request can provoke, such as permissions and outages")
}
