package prometheus

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

const quoted = `"(?:[^"\\]|\\.)*"`

// These only find the parts of a line that the parser has accepted.
var (
	sampleParts = regexp.MustCompile(`^[^{ \t]*[ \t]*(\{(?:` + quoted + `|[^"}])*\})?[ \t]*(\S+)[ \t]*([^#\s]\S*)?`)
	labelParts  = regexp.MustCompile(`(` + quoted + `|\w+)(?:[ \t]*=[ \t]*` + quoted + `)?`)
)

// Outline names the parts of a sample's line after the fields of the series that they become.
func (Decoder) Outline(sample input.Place) *chunk.Node {
	node := func(name string, offset int, children ...*chunk.Node) *chunk.Node {
		return &chunk.Node{Name: name, Place: sample.Plus(max(offset, 0)), Children: children}
	}
	line, _, _ := bytes.Cut(sample.Rest(), []byte{'\n'})
	parts := sampleParts.FindSubmatchIndex(line)
	if parts == nil {
		return node("", 0)
	}
	labels := node("labels", parts[2])
	if from := parts[2]; from >= 0 {
		last, at := from, labels.Place
		for _, label := range labelParts.FindAllSubmatchIndex(line[from:parts[3]], -1) {
			name := strings.Trim(string(line[from+label[2]:from+label[3]]), `"`)
			at, last = at.Plus(from+label[0]-last), from+label[0]
			labels.Children = append(labels.Children, &chunk.Node{Name: name, Place: at})
		}
	}
	point := node("", 0, node("value", parts[4]), node("interval", parts[6]))
	return node("", 0, node("metric", 0, labels), node("resource", 0, labels), node("points", 0, point))
}
