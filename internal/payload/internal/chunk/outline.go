package chunk

import (
	"strconv"
	"strings"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/spelling"
)

// A Node is a field, map entry or list entry in the outline of a value.
type Node struct {
	Name     string
	Place    input.Place
	Children []*Node
	byName   map[string]*Node // made by the first search for a key
}

// find follows a field path as far as it can.
func (n *Node) find(path string) *Node {
	for path != "" {
		var next *Node
		switch {
		case strings.HasPrefix(path, `["`):
			quoted, _ := strconv.QuotedPrefix(path[1:])
			if key, err := strconv.Unquote(quoted); err == nil {
				next = n.entry(key)
			}
			path = strings.TrimPrefix(path[1+len(quoted):], "]")
		case path[0] == '[':
			var index string
			index, path, _ = strings.Cut(path[1:], "]")
			if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(n.Children) {
				next = n.Children[i]
			}
		default:
			end := strings.IndexAny(path+".", ".[")
			next, path = n.field(path[:end]), path[end:]
		}
		if next == nil {
			break
		}
		n, path = next, strings.TrimPrefix(path, ".")
	}
	return n
}

func (n *Node) field(name string) *Node {
	folded := spelling.Fold(name)
	for _, child := range n.Children {
		if child.Name == name || spelling.Fold(child.Name) == folded {
			return child
		}
		if child.Name == "Value" || child.Name == "Options" { // a oneof, as Go's encoding/json writes it
			return child.field(name)
		}
	}
	return nil
}

func (n *Node) entry(key string) *Node {
	if n.byName == nil {
		n.byName = make(map[string]*Node, len(n.Children))
		for _, child := range n.Children {
			n.byName[child.Name] = child
		}
	}
	return n.byName[key]
}
