package ruledoc

import (
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/tsgate/tsgate/internal/rule"
)

// A group is the rules that have one judge.
type group struct {
	Title string
	Rules []rule.Rule
}

func groups() []group {
	checked := group{Title: "Checked before sending"}
	server := group{Title: "Decided only by a server"}
	writer := group{Title: "The writer's own reasons"}
	for _, r := range rule.All() {
		switch r.Judge {
		case rule.Validator, rule.Decoder:
			checked.Rules = append(checked.Rules, r)
		case rule.Server:
			server.Rules = append(server.Rules, r)
		case rule.Writer:
			writer.Rules = append(writer.Rules, r)
		}
	}
	return []group{checked, server, writer}
}

// A fact is one labelled line of a rule's description.
type fact struct{ Label, Text string }

func facts(r rule.Rule) []fact {
	all := []fact{{"Cause", r.Cause}, {"Fix", r.Fix}}
	if r.Judge == rule.Validator || r.Judge == rule.Decoder {
		text := "Error."
		if r.Advisory {
			text = "Warning."
		}
		if r.Required {
			text += " It cannot be disabled."
		}
		all = append(all, fact{"Severity", text})
	}
	if r.Lenient != "" {
		all = append(all, fact{"Lenient", "Only warns of this: " + strings.ToLower(r.Lenient[:1]) + r.Lenient[1:]})
	}
	if r.Repair != "" {
		if r.RepairNeedsPipeline {
			r.Repair += " Only the commands and `otelexporter` make this repair."
		}
		all = append(all, fact{"Repair", r.Repair})
	}
	if !r.Advisory && r.Judge != rule.Writer && r.ID != rule.Unclassified {
		all = append(all, fact{"Refusal", refusal(r)})
	}
	return append(all, fact{"Source", r.Source + "."})
}

func refusal(r rule.Rule) string {
	scope, retry := "the series", "A retry does not help."
	if r.Scope == rule.WholeRequest {
		scope = "the whole request"
	}
	if r.Retryable {
		retry = "A retry may succeed."
	}
	return fmt.Sprintf("%s, for %s. %s", code.Code(r.Code), scope, retry)
}

// List returns every rule's id and summary, one a line, under headings.
func List() string {
	width := 0
	for _, r := range rule.All() {
		width = max(width, len(r.ID))
	}
	var out strings.Builder
	for _, g := range groups() {
		fmt.Fprintf(&out, "%s:\n", g.Title)
		for _, r := range g.Rules {
			fmt.Fprintf(&out, "  %-*s  %s", width, r.ID, r.Summary)
			if r.Advisory {
				out.WriteString(" (warning)")
			}
			out.WriteByte('\n')
		}
		out.WriteByte('\n')
	}
	out.WriteString("Run 'tsgate rules ID' for a rule's cause and fix.\n")
	return out.String()
}

// Describe returns all that the catalogue says of a rule.
func Describe(id rule.ID) string {
	r := id.Rule()
	var out strings.Builder
	fmt.Fprintf(&out, "%s: %s\n\n", r.ID, r.Summary)
	for _, f := range facts(r) {
		fmt.Fprintf(&out, "%-10s%s\n", f.Label+":", f.Text)
	}
	return out.String()
}
