package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// maxPayloadSeries bounds a payload, all of which is kept in memory.
const maxPayloadSeries = 100_000

// Payload holds the requests that a log's replies may answer.
type Payload struct {
	name     string
	requests [][]payload.Series
}

// ReadPayload reads a file of requests. A fault in it is an error, because it
// could shift the positions that replies name.
func ReadPayload(src payload.Source, format payload.Format) (*Payload, error) {
	p := &Payload{name: src.Name}
	total := 0
	for chunk, err := range payload.Read(src, format) {
		if err != nil {
			return nil, err
		}
		for _, fault := range chunk.Faults {
			if fault.Rule == rule.PayloadSyntax {
				return nil, fmt.Errorf("%s: %s", p.place(fault.Position), fault.Message)
			}
		}
		if chunk.Export != nil {
			return nil, fmt.Errorf("%s is OTLP, whose refusals give no positions; run `tsgate lint` on it to find the points", p.name)
		}
		if !chunk.IsRequest {
			continue
		}
		if total += len(chunk.Series); total > maxPayloadSeries {
			return nil, fmt.Errorf("%s has more than %d series; give only the request that failed", p.name, maxPayloadSeries)
		}
		if chunk.First {
			p.requests = append(p.requests, nil)
		}
		last := &p.requests[len(p.requests)-1]
		*last = append(*last, chunk.Series...)
	}
	return p, nil
}

func (p *Payload) place(at payload.Position) string {
	if at.Line == 0 {
		return p.name
	}
	return fmt.Sprintf("%s:%d", p.name, at.Line)
}

// match is the request that a reply answers.
type match struct {
	series  []payload.Series
	request int
	rivals  int // how many requests fit as well, this one included; 0 if none does
}

// match returns the first request that fits the reply.
func (p *Payload) match(r reply.Reply) match {
	var m match
	for i, series := range p.requests {
		if fits(series, r) {
			if m.rivals++; m.rivals == 1 {
				m.series, m.request = series, i
			}
		}
	}
	return m
}

// fits reports whether nothing in the reply rules the request out.
func fits(series []payload.Series, r reply.Reply) bool {
	points := 0
	for _, s := range series {
		points += s.Points
	}
	if r.Summary != nil && r.Summary.Total != len(series) && r.Summary.Total != points {
		return false
	}
	showsTypes := strings.Contains(r.Message, `metric.type="`)
	for _, part := range r.Parts {
		if part.Series == nil {
			continue
		}
		if slices.Max(part.Series) >= len(series) {
			return false
		}
		shown := func(i int) bool {
			return series[i].Value == nil || strings.Contains(r.Message, fmt.Sprintf("metric.type=%q", series[i].Value.GetMetric().GetType()))
		}
		if showsTypes && !r.Cut && !slices.ContainsFunc(part.Series, shown) {
			return false
		}
	}
	return true
}

// meant returns the series that a part names, by position or else by metric.
func (m match) meant(part reply.Part) []payload.Series {
	var all []payload.Series
	for i, s := range m.series {
		_, named := slices.BinarySearch(part.Series, i)
		if named || part.Series == nil && slices.Contains(part.Metrics, s.Value.GetMetric().GetType()) {
			all = append(all, s)
		}
	}
	return all
}
