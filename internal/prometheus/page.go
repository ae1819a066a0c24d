package prometheus

import (
	"time"

	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A Page maps the samples of one scrape. It has their types and all the parts of each
// histogram, so nothing waits, and nothing is kept for another page.
type Page struct {
	// Request takes the samples.
	*Request
	assembler *Assembler
	store     *state.Store
}

// NewPage returns an empty page.
func NewPage(cfg Config) *Page {
	a := NewAssembler(cfg)
	a.whole = true
	return &Page{Request: a.NewRequest(), assembler: a, store: state.New(false)}
}

// Map returns the points of the samples that have been added, which must be whole families.
// After Reset, the page takes its next families.
func (p *Page) Map(now time.Time) *traffic.Batch {
	p.assembler.Assemble(p.store, now, p.Request)
	p.store.Table(state.PrometheusSeries).Clear()
	return &p.Batch
}
