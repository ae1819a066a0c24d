package chunk

import (
	"sort"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// A Page is some whole families of a page in one of Prometheus' text formats.
type Page struct{ Samples []Sample }

// A Label is a name and a value.
type Label = struct{ Name, Value string }

// A Sample is one line of a page.
type Sample struct {
	// Index counts from the start of the page, not of the chunk.
	Index int
	Place input.Place
	Name  string
	// Labels include the name, as __name__.
	Labels []Label
	// Type is the word of the family's TYPE line, or "".
	Type  string
	Value float64
	// Time is in milliseconds.
	Time     int64
	HasTime  bool
	Exemplar *Exemplar
}

// An Exemplar is the observation at the end of a line of OpenMetrics. Time may be 0.
type Exemplar struct {
	Labels []Label
	Time   int64
	Value  float64
}

// Sample returns the sample with an Index, which the page must have.
func (p *Page) Sample(index int) *Sample {
	return &p.Samples[sort.Search(len(p.Samples), func(i int) bool { return p.Samples[i].Index >= index })]
}

// LocateSample returns where the line of a sample has what became a field of its series.
func (c *Chunk) LocateSample(index int, field string) input.Position {
	return c.locateIn(c.Page.Sample(index).Place, field)
}
