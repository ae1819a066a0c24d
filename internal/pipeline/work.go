package pipeline

import (
	"cmp"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// work gathers what the steps produce, until it is committed. It is the sink of the totals
// table. It needs the pipeline's lock.
type work struct {
	*Pipeline
	now, rulesNow time.Time
	// room has what is known of each project's room.
	room map[string]bool

	writes []commit.Write
	// places finds a write, where there are several.
	places map[writeID]int
	// sent and lost are for a pipeline with no writer.
	sent []traffic.Output
	lost []traffic.Unmapped

	// held has the last point of each series that this work has held.
	held              map[series.Key]totals.Point
	thinned, filtered int64

	// These are reused by the next batch.
	checking checking
	spare    []commit.Point
}

type writeID struct {
	traffic.Destination
	source string
}

// noPosition is that of a point which belongs to an earlier batch.
var noPosition = prepare.Position{Series: -1, Point: -1}

// maxKeptPoints keeps one large batch from pinning its buffers.
const maxKeptPoints = 1 << 14

// end forgets what has been committed.
func (w *work) end() {
	if len(w.writes) > 0 && cap(w.writes[0].Points) <= maxKeptPoints {
		clear(w.writes[0].Points)
		w.spare = w.writes[0].Points[:0]
	}
	clear(w.writes)
	w.writes, w.places, w.sent, w.lost, w.held = w.writes[:0], nil, nil, nil, nil
	w.checking.end()
}

func (w *work) writeFor(to traffic.Destination, source string) *commit.Write {
	if n := len(w.writes); n > 0 {
		if last := &w.writes[n-1]; last.Project == to.Project && last.Service == to.Service && last.Source == source {
			return last
		}
		if w.places == nil {
			first := &w.writes[0]
			w.places = map[writeID]int{{traffic.Destination{Project: first.Project, Service: first.Service}, first.Source}: 0}
		}
		if i, found := w.places[writeID{to, source}]; found {
			return &w.writes[i]
		}
		w.places[writeID{to, source}] = n
	}
	w.writes, w.spare = append(w.writes, commit.Write{Project: to.Project, Service: to.Service, Source: source, Points: w.spare}), nil
	return &w.writes[len(w.writes)-1]
}

// HasRoom implements [totals.Sink].
func (w *work) HasRoom(project string) bool {
	has, known := w.room[project]
	if !known {
		if has = w.hasRoom(project); w.room == nil {
			w.room = map[string]bool{}
		}
		w.room[project] = has
	}
	return has
}

// Send implements [totals.Sink].
func (w *work) Send(p *totals.Point, tracked bool) {
	w.convertNumber(p)
	if w.cfg.Meter != nil {
		w.cfg.Meter.Add(p.Sample.Key, p.Series, cmp.Or(p.Total, p.Series.Points[0]), w.now)
	}
	if w.queue != nil {
		write := w.writeFor(p.Destination, p.Source)
		write.Points = append(write.Points, commit.Point{Position: p.Position, Sample: p.Sample, Encoded: p.Encoded, Tracked: tracked})
		return
	}
	ts := p.Series
	if p.Rewritten {
		rest, _ := series.Encoded{Body: p.Encoded.Body}.Decode() // the table has just encoded it
		rest.Metric, rest.Resource, ts = ts.Metric, ts.Resource, rest
	}
	w.sent = append(w.sent, traffic.Output{Destination: p.Destination, Series: ts, Index: p.Index})
}

// Held implements [totals.Sink].
func (w *work) Held(p *totals.Point) {
	if w.held == nil {
		w.held = map[series.Key]totals.Point{}
	}
	w.held[p.Sample.Key] = *p
}

// Release implements [totals.Sink]. A point that was held by this same batch keeps its position.
func (w *work) Release(r totals.Released) {
	b := traffic.Batch{Source: r.Source, Points: []traffic.Point{{Destination: r.Destination, Series: r.Series, Position: noPosition}}}
	released, index := &b.Points[0], -1
	repaired := released
	if given, found := w.held[r.Key]; found {
		released.Position, index, repaired = given.Position, given.Index, given.Point
	}
	if r.Moved != "" {
		repaired.Repairs = append(repaired.Repairs, repair.Change{Rule: rule.SamplingPeriod, Message: r.Moved})
	}
	w.allowStored(&b)
	// The batch in progress is still using the other buffers.
	alone := checking{released: true}
	for _, p := range alone.run(w, &b) {
		p.Index = index
		w.Send(&p, true)
	}
	if released.Finding != nil && w.queue == nil {
		w.Lost(r.Project, released.Finding)
	}
	w.report(&b)
}

// Thinned implements [totals.Sink].
func (w *work) Thinned(to traffic.Destination, source string) {
	w.writeFor(to, source).Thinned++
	w.thinned++
}

// Lost implements [totals.Sink].
func (w *work) Lost(project string, why *check.Finding) {
	lost := traffic.Unmapped{Project: project, Finding: why, Points: 1}
	w.lost = append(w.lost, lost)
	w.reportUnmapped(lost, "")
}

// report hands a batch's losses and repairs to the writer, whose counts cover every step.
func (w *work) report(b *traffic.Batch) {
	if w.queue == nil {
		return
	}
	for i := range b.Points {
		p := &b.Points[i]
		if p.Outcome == traffic.Filtered {
			w.filtered++
		}
		if p.Outcome == traffic.Refused {
			write := w.writeFor(p.Destination, b.Source)
			write.Refusals = append(write.Refusals, commit.Refusal{Position: p.Position, Finding: p.Finding, Series: p.Series, Points: 1})
			continue
		}
		for _, change := range p.Repairs {
			if change.Point != repair.WholeSeries {
				change.Point = p.Position.Point
			}
			w.countRepair(change.Rule, change.Message)
			write := w.writeFor(p.Destination, b.Source)
			write.Repairs = append(write.Repairs, commit.Repair{Series: p.Position.Series, Change: change})
		}
	}
	for _, lost := range b.Unmapped {
		w.reportUnmapped(lost, b.Source)
	}
}

// countRepair needs p.mu.
func (p *Pipeline) countRepair(id rule.ID, message string) {
	p.repaired[id] = Repaired{p.repaired[id].Count + 1, message}
}

func (w *work) reportUnmapped(lost traffic.Unmapped, source string) {
	if w.cfg.Allow != nil && lost.Project != "" && w.cfg.Allow(lost.Project) != nil {
		lost.Project = "" // its name is not to be kept
	}
	write := w.writeFor(traffic.Destination{Project: lost.Project}, source)
	write.Refusals = append(write.Refusals, commit.Refusal{Position: noPosition, Finding: lost.Finding, Points: lost.Points})
}

// outputs ends the work of a pipeline with no writer.
func (w *work) outputs(b *traffic.Batch) []traffic.Output {
	defer w.end()
	b.Unmapped = append(b.Unmapped, w.lost...)
	return w.sent
}
