package stats

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// A SharedResource identifies no single writer, so two replicas would write the same series.
type SharedResource struct {
	Project string            `json:"project"`
	Type    string            `json:"type"`
	Labels  map[string]string `json:"labels"`
	// Blank is the label that should name the writer. It is empty on `global`, which has none.
	Blank string `json:"blank_label,omitempty"`
	// Mapping is the one that gives this resource, if the input is OTLP.
	Mapping otlp.Mapping `json:"mapping,omitempty"`
	Series  int          `json:"series"`

	order int // of appearance, which breaks ties
}

type sharedKey struct {
	mapping  otlp.Mapping
	resource series.Key
}

// addIfShared counts a new series, which the identity has loaded. Only the user can fix
// the resource of a user-defined metric, so other metrics are left out. The relay names every writer itself.
func (c *counter) addIfShared(mapping otlp.Mapping, project string, ts *monitoringpb.TimeSeries) {
	id := &c.identity
	blank := id.BlankWriterLabel()
	if c.asRelay || blank == "" && !id.Global() || !rule.DomainOf(id.MetricType).UserDefined() {
		return
	}
	key := sharedKey{mapping, series.KeyOf(project, &monitoringpb.TimeSeries{Resource: ts.GetResource()})}
	if c.shared[key] == nil {
		c.shared[key] = &SharedResource{
			Project: project, Type: cmp.Or(id.ResourceType, rule.GlobalResource), Labels: maps.Clone(ts.GetResource().GetLabels()),
			Blank: blank, Mapping: mapping, order: len(c.shared),
		}
	}
	c.shared[key].Series++
}

func writeShared(w io.Writer, list List[*SharedResource]) {
	writeTable(w, "Resources that identify no single writer", "SERIES\tWHY\tRESOURCE", list, func(r *SharedResource) string {
		why := "it is global"
		if r.Blank != "" {
			why = r.Blank + " is blank"
		}
		if r.Mapping != "" {
			why += " under " + string(r.Mapping)
		}
		return fmt.Sprintf("%s\t%s\t%s", terminal.Number(r.Series), why, describeResource(r.Project, r.Type, r.Labels))
	})
	if list.Count == 0 {
		return
	}
	fix := "Give each its own resource, such as a generic_task with a task_id."
	if slices.ContainsFunc(list.Top, func(r *SharedResource) bool { return r.Mapping != "" }) {
		fix = "In OTLP, set service.name and service.instance.id, or the platform's own id, such as host.id."
	}
	fmt.Fprintf(w, "  Two processes on such a resource write the same series, and points are refused as out of order or too frequent.\n  %s\n", fix)
}
