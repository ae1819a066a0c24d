package send

import (
	"fmt"
	"strings"

	pages "github.com/tsgate/tsgate/internal/payload/prometheus"
	"github.com/tsgate/tsgate/internal/prometheus"
)

// addPage takes a chunk of a Prometheus page.
func (s *stream) addPage(c fileChunk) error {
	if c.First {
		cfg := prometheus.Config{Project: strings.TrimPrefix(s.Name, "projects/"), Resource: s.OTLP.Resource, Limits: s.checker.Limits()}
		s.page = pages.NewMapper(cfg, s.checker.Now())
	}
	originOf := func(sample int) origin { return origin{c.file, c.Page.Sample(sample).Place.Position, fromSample} }
	batch := s.page.Map(c.Page)
	for i := range batch.Points {
		if p := &batch.Points[i]; prometheus.Lacks(p) != "" {
			label := prometheus.Lacks(p)
			return fmt.Errorf("%s: the sample has no %s; give one with %s", originOf(p.Position.Series), label, prometheus.FlagFor(label))
		}
	}
	for _, lost := range batch.Unmapped {
		f := lost.Finding
		s.tally.reject(f.Rule, prometheus.Fix(f.Rule), originOf(f.Series), f.Message, lost.Points)
	}
	for i := range batch.Points {
		p := &batch.Points[i]
		p.Project, p.Service, p.Producer.Request = "projects/"+p.Project, s.service, s.requests
		s.window.add(p, originOf(p.Position.Series))
	}
	return nil
}
