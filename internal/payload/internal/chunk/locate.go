package chunk

import (
	"cmp"
	"slices"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// Locate returns the position of a field, or of its nearest parent that is in
// the file. series is a Series.Index, or -1 for the request. field is a path in
// proto names, such as `metric.labels["k"]` or `points[0].interval.end_time`.
// Locating many fields of one series in a row reads it only once.
func (c *Chunk) Locate(series int, field string) input.Position {
	if len(c.Series) > 0 {
		if i := series - c.Series[0].Index; i >= 0 && i < len(c.Series) {
			if s := &c.Series[i]; s.Fault != nil || field == "" {
				return s.Position
			}
			return c.locateIn(c.Series[i].place, field)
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

// locateIn returns the position of a field of a value, and keeps its place for Excerpt.
func (c *Chunk) locateIn(value input.Place, field string) input.Position {
	if value.Line == 0 {
		return value.Position
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at := value
	if field != "" {
		if c.outlined != value.Position {
			c.outline, c.outlined = c.decoder.Outline(value), value.Position
		}
		at = c.outline.find(field).Place
	}
	c.remember(at)
	return at.Position
}

func (c *Chunk) remember(at input.Place) {
	if c.places == nil {
		c.places = map[input.Position]input.Place{}
	}
	c.places[at.Position] = at
}

// Excerpt returns the source line at a position that came from this chunk, cut
// to about 200 bytes with "..." at each cut end. caret is the position's byte
// offset in line. The text is raw, so escape it before printing. line is empty
// for binary input and for any other position.
func (c *Chunk) Excerpt(p input.Position) (line string, caret int) {
	if p.Line == 0 {
		return "", 0
	}
	c.mu.Lock()
	at, ok := c.places[p]
	c.mu.Unlock()
	if ok {
		return at.Excerpt()
	}
	if i := slices.IndexFunc(c.Series, func(s Series) bool { return s.Position == p }); i >= 0 {
		return c.Series[i].place.Excerpt()
	}
	for _, at := range []input.Place{c.head.start, c.head.name, c.head.series} {
		if at.Position == p {
			return at.Excerpt()
		}
	}
	return "", 0
}
