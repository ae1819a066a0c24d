package text

import (
	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// Outline implements chunk.Decoder. It gives a series the shape that it has in JSON.
func (Decoder) Outline(start input.Place) *chunk.Node {
	p := newParser(input.WindowOn(start.Rest()))
	var series parsedField
	if c := p.peek(); c == '{' || c == '<' {
		series = p.value("", 0, 0)
	} else if ahead := *p; ahead.name() == "time_series" {
		series = ahead.value("", 0, 0)
	} else {
		series = p.bareSeries()
	}
	at := start
	var walk func(parent *chunk.Node, fields []parsedField)
	walk = func(parent *chunk.Node, fields []parsedField) {
		groups := map[string]*chunk.Node{}
		for _, f := range fields {
			at = at.Plus(len(at.Rest()) - len(start.Rest()) + f.offset)
			child, into := &chunk.Node{Name: f.name, Place: at}, parent
			switch f.name {
			case "labels", "user_labels", "points", "exemplars", "attachments", "bucket_counts", "bounds":
				if groups[f.name] == nil {
					groups[f.name] = &chunk.Node{Name: f.name, Place: at}
					parent.Children = append(parent.Children, groups[f.name])
				}
				child.Name, into = f.key(), groups[f.name]
			}
			into.Children = append(into.Children, child)
			walk(child, f.fields)
		}
	}
	root := &chunk.Node{Place: start}
	walk(root, series.fields)
	return root
}
