package prometheus

import (
	"time"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A Mapper turns the chunks of one page into batches.
type Mapper struct {
	page *prometheus.Page
	now  time.Time
}

// NewMapper returns a mapper that gives a sample with no timestamp the time now.
func NewMapper(cfg prometheus.Config, now time.Time) *Mapper {
	return &Mapper{page: prometheus.NewPage(cfg), now: now}
}

// Map returns a batch that is valid until the next call. Each of its points and findings has
// the Index of a sample as its series. That of a histogram is its first line.
func (m *Mapper) Map(page *chunk.Page) *traffic.Batch {
	m.page.Reset()
	for i := range page.Samples {
		line := &page.Samples[i]
		series, fault := m.page.Series(line.Labels, prometheus.ParseType(line.Type))
		if fault != nil {
			m.page.Refuse(series, line.Index, fault)
			continue
		}
		s := prometheus.Sample{Series: series, Position: line.Index, Time: m.now.UnixMilli(), Value: line.Value}
		if line.HasTime {
			s.Time = line.Time
		}
		if m.page.Add(s); line.Exemplar != nil {
			m.page.AddExemplar(series, prometheus.Exemplar(*line.Exemplar))
		}
	}
	return m.page.Map(m.now)
}
