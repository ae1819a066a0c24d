package stats

import (
	"time"

	"github.com/tsgate/tsgate/internal/payload"
	pages "github.com/tsgate/tsgate/internal/payload/prometheus"
	"github.com/tsgate/tsgate/internal/prometheus"
)

// addPage counts a chunk of a Prometheus page. Counters are priced from their first sample,
// since every later scrape writes them.
func (c *counter) addPage(file string, chunk *payload.Chunk) {
	if c.page == nil {
		// The pages of one run share a time, or those of one target would seem to be microseconds apart.
		c.page = &page{now: time.Now()}
	}
	if chunk.First {
		c.page.mapper = pages.NewMapper(prometheus.Config{Project: c.Project, Resource: c.Resource}, c.page.now)
	}
	batch := c.page.mapper.Map(chunk.Page)
	for _, lost := range batch.Unmapped {
		c.totals.UnparsedSeries++
		c.totals.Faults++
		if f := lost.Finding; c.OnFault != nil {
			c.OnFault(file, payload.Fault{Rule: f.Rule, Position: chunk.LocateSample(f.Series, ""), Message: f.Message})
		}
	}
	c.run(batch, func(_ int, r reading) { c.addSeries(r) })
}

type page struct {
	now    time.Time
	mapper *pages.Mapper
}
