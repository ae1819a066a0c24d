package payload

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Locate returns the position of a field, or of its nearest parent that is in
// the file. series is a Series.Index, or -1 for the request. field is a path in
// proto names, such as `metric.labels["k"]` or `points[0].interval.end_time`.
// Locating many fields of one series in a row reads it only once.
func (c *Chunk) Locate(series int, field string) Position {
	if len(c.Series) > 0 {
		if i := series - c.Series[0].Index; i >= 0 && i < len(c.Series) {
			return c.locateIn(&c.Series[i], field)
		}
	}
	switch field {
	case "name":
		return cmp.Or(c.head.name.Position, c.Position)
	case "time_series":
		return cmp.Or(c.head.series.Position, c.Position)
	}
	return c.Position
}

func (c *Chunk) locateIn(s *Series, field string) Position {
	if c.format == Binary || s.Fault != nil || field == "" {
		return s.Position
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outline == nil || c.outlined != s.Index {
		c.outlined = s.Index
		if c.format == Text {
			c.outline = outlineText(s.place)
		} else {
			c.outline = outlineJSON(s.place)
		}
	}
	at := c.outline.find(field).place
	c.remember(at)
	return at.Position
}

func (c *Chunk) remember(at place) {
	if c.given == nil {
		c.given = map[Position]place{}
	}
	c.given[at.Position] = at
}

// Excerpt returns the source line at a position that came from this chunk, cut
// to about 200 bytes with "..." at each cut end. caret is the position's byte
// offset in line. The text is raw, so escape it before printing. line is empty
// for binary input and for any other position.
func (c *Chunk) Excerpt(p Position) (line string, caret int) {
	if p.Line == 0 {
		return "", 0
	}
	c.mu.Lock()
	at, ok := c.given[p]
	c.mu.Unlock()
	if ok {
		return at.excerpt()
	}
	if i := slices.IndexFunc(c.Series, func(s Series) bool { return s.Position == p }); i >= 0 {
		return c.Series[i].place.excerpt()
	}
	for _, at := range []place{c.head.start, c.head.name, c.head.series} {
		if at.Position == p {
			return at.excerpt()
		}
	}
	return "", 0
}

func (p place) excerpt() (line string, caret int) {
	before := p.text[characterStart(p.text, max(0, p.offset-excerptReach)):p.offset]
	opening := ""
	if i := bytes.LastIndexByte(before, '\n'); i >= 0 {
		before = before[i+1:]
	} else if (Position{1, 1}).after(before).Column < p.Column {
		opening = "..."
	}
	end := max(p.offset, characterStart(p.text, min(len(p.text), p.offset+excerptReach)))
	after, _, whole := bytes.Cut(p.text[p.offset:end], []byte{'\n'})
	closing := ""
	if !whole && end < len(p.text) {
		closing = "..."
	}
	line = opening + string(before)
	return line + strings.TrimSuffix(string(after), "\r") + closing, len(line)
}

// A node is a field, map entry or list entry in the outline of a series.
type node struct {
	name     string
	place    place
	children []*node
	byName   map[string]*node // made by the first search for a key
}

// find follows a field path as far as it can.
func (n *node) find(path string) *node {
	for path != "" {
		var next *node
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
			if i, err := strconv.Atoi(index); err == nil && i >= 0 && i < len(n.children) {
				next = n.children[i]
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

func (n *node) field(name string) *node {
	folded := fold(name)
	for _, child := range n.children {
		if child.name == name || fold(child.name) == folded {
			return child
		}
		if child.name == "Value" || child.name == "Options" { // a oneof, as Go's encoding/json writes it
			return child.field(name)
		}
	}
	return nil
}

func (n *node) entry(key string) *node {
	if n.byName == nil {
		n.byName = make(map[string]*node, len(n.children))
		for _, child := range n.children {
			n.byName[child.name] = child
		}
	}
	return n.byName[key]
}

// outlineJSON outlines a series that is known to decode.
func outlineJSON(start place) *node {
	text := start.text[start.offset:]
	dec := jsontext.NewDecoder(bytes.NewBuffer(text), jsonOptions)
	at := start
	var walk func(n *node) bool
	walk = func(n *node) bool {
		token, err := dec.ReadToken()
		kind := token.Kind()
		if err != nil || kind != '{' && kind != '[' {
			return err == nil
		}
		for dec.PeekKind() != '}' && dec.PeekKind() != ']' {
			at = at.plus(start.offset + nextToken(text, int(dec.InputOffset())) - at.offset)
			child := &node{place: at}
			if kind == '{' {
				name, err := dec.ReadValue()
				if err != nil {
					return false
				}
				child.name = string(unquote(name))
			}
			n.children = append(n.children, child)
			if !walk(child) {
				return false
			}
		}
		_, err = dec.ReadToken()
		return err == nil
	}
	root := &node{place: start}
	walk(root)
	return root
}
