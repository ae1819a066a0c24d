package descriptors

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
)

// A Listing is some of a project's descriptors, and how much of its quotas all of them use.
type Listing struct {
	descriptors []*metric.MetricDescriptor
	quotas      []quota
}

type quota struct {
	Domains string `json:"domains"`
	Used    int    `json:"used"`
	Limit   int    `json:"limit"`
}

// List returns the user-defined descriptors whose type matches. A nil pattern matches all.
func (p *Project) List(ctx context.Context, pattern *regexp.Regexp) (*Listing, error) {
	all, err := p.userDefined(ctx)
	if err != nil {
		return nil, err
	}
	custom, limits := 0, rule.DefaultLimits()
	for _, d := range all {
		if rule.DomainOf(d.GetType()) == rule.Custom {
			custom++
		}
	}
	return &Listing{matching(all, pattern), []quota{
		{"custom", custom, limits.CustomDescriptors},
		{"workload, external and prometheus", len(all) - custom, limits.OtherDescriptors},
	}}, nil
}

// WriteText writes a table, and then the quotas.
func (l *Listing) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(l.descriptors) > 0 {
		fmt.Fprintln(table, "METRIC\tKIND\tVALUE\tLABELS")
		for _, d := range l.descriptors {
			keys := make([]string, len(d.GetLabels()))
			for i, label := range d.GetLabels() {
				keys[i] = label.GetKey()
			}
			if len(keys) == 0 {
				keys = []string{"-"}
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", terminal.Escape(d.GetType()), d.GetMetricKind(), d.GetValueType(), terminal.Escape(strings.Join(keys, ",")))
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintf(table, "%s listed. The project uses, of its default quotas:\n", terminal.Count(len(l.descriptors), "descriptor"))
	for _, q := range l.quotas {
		fmt.Fprintf(table, "  %s:\t%s of %s (%d%%)\n", q.Domains, terminal.Number(q.Used), terminal.Number(q.Limit), 100*q.Used/q.Limit)
	}
	return table.Flush()
}

// WriteJSON writes the form of metricDescriptors.list, with the quotas added.
func (l *Listing) WriteJSON(w io.Writer) (err error) {
	all := make([]json.RawMessage, len(l.descriptors))
	for i, d := range l.descriptors {
		if all[i], err = protojson.Marshal(d); err != nil {
			return err
		}
	}
	// Indenting also evens out protojson's random spaces, so that two listings can be compared.
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(struct {
		Descriptors []json.RawMessage `json:"metricDescriptors"`
		Quotas      []quota           `json:"quotas"`
	}{all, l.quotas})
}
