package send

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// examples is how many points of one outcome and rule are shown, unless all are.
const examples = 5

// Outcomes that are not the writer's states.
const (
	leftOut  = "left out"
	repaired = "repaired"
	rejected = "rejected"
)

// Output says where a run tells the user of losses and repairs.
type Output struct {
	Details io.Writer
	// All shows every loss and repair.
	All bool
}

// tally shows losses and repairs as they happen, and counts them. It is safe for
// concurrent use.
type tally struct {
	out     Output
	palette terminal.Palette

	// dataPoints counts OTLP. Only the goroutine that runs the stream uses it.
	dataPoints otlp.Counts
	// filtered counts the points that the transforms left out, on the same goroutine.
	filtered int64
	// baselines counts the samples of Prometheus pages that became baselines, on the same goroutine.
	baselines int64
	// thinned is set at the end.
	thinned int64

	mu     sync.Mutex
	counts map[heading]*count
	// unsentPoints never reached the batcher or the writer.
	unsentPoints int64
	// losses and repairs count the calls of lose and repair.
	losses, repairs int64
	// lostData is set by any loss of data that no other point holds.
	lostData bool
}

type heading struct {
	outcome string
	rule    rule.ID
	fix     string
}

type count struct{ points, shown int }

func newTally(out Output) *tally {
	return &tally{out: out, palette: terminal.PaletteFor(out.Details), counts: map[heading]*count{}}
}

// reject notes a fault that kept points from reaching the batcher or the writer. An
// empty fix stands for the rule's own.
func (t *tally) reject(id rule.ID, fix string, at origin, message string, points int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsentPoints += int64(points)
	t.lostData = true
	t.add(heading{rejected, id, cmp.Or(fix, id.Rule().Fix)}, at, message, points)
}

// lose notes a point that was not delivered. If harmless is set, another point holds its data.
func (t *tally) lose(outcome string, id rule.ID, at origin, message string, harmless bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.losses++
	t.lostData = t.lostData || !harmless
	fix := id.Rule().Fix
	if at.kind == fromSample {
		fix = cmp.Or(prometheus.Fix(id), fix)
	} else if at.kind != fromSeries {
		fix = otlp.Fix(id)
	}
	t.add(heading{outcome, id, fix}, at, message, 1)
}

// note takes what the pipeline has made of a slice, other than its losses.
func (t *tally) note(s *slice) {
	for i := range s.Points {
		p, at := &s.Points[i], s.origins[i]
		switch isFirst := at.kind == fromDataPoint; {
		case p.Outcome == traffic.Baseline && isFirst:
			t.dataPoints.Add(otlp.Counts{Mapped: -1, Baseline: 1})
		case p.Outcome == traffic.Resent && isFirst:
			t.dataPoints.Add(otlp.Counts{Mapped: -1, Resent: 1})
		case p.Outcome == traffic.Baseline && at.kind == fromSample:
			t.baselines++
		case p.Outcome == traffic.Filtered:
			t.filtered++
		}
		if p.Outcome != traffic.Refused {
			for _, change := range p.Repairs {
				t.repair(change.Rule, at, change.Message)
			}
		}
	}
}

func (t *tally) repair(id rule.ID, at origin, message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.repairs++
	t.add(heading{outcome: repaired, rule: id}, at, message, 1)
}

// add needs t.mu.
func (t *tally) add(h heading, at origin, message string, points int) {
	c := t.counts[h]
	if c == nil {
		c = &count{}
		t.counts[h] = c
	}
	c.points += points
	if c.shown++; t.out.All || c.shown <= examples {
		fmt.Fprintf(t.out.Details, "%s: %s: %s (%s)\n", terminal.Escape(at.String()), t.paint(h), terminal.Escape(message), h.rule)
	}
}

func (t *tally) paint(h heading) string {
	if h.outcome == repaired {
		return t.palette.Paint(terminal.Cyan, h.outcome)
	}
	return t.palette.Paint(terminal.Red, h.outcome)
}

// summarize prints the totals.
func (t *tally) summarize() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.counts) > 0 {
		t.listRules()
	}
	if t.thinned > 0 {
		fmt.Fprintf(t.out.Details, "Thinned, with no loss: %s that came too soon, or that a total includes.\n", terminal.Count(t.thinned, "point"))
	}
	if t.baselines > 0 {
		fmt.Fprintf(t.out.Details, "Baselines: %s with no start time. Only increases are sent, from later samples or, with write --spool, later runs.\n",
			terminal.Count(t.baselines, "counter"))
	}
	if t.filtered > 0 {
		fmt.Fprintf(t.out.Details, "Filtered by the transforms: %s.\n", terminal.Count(t.filtered, "point"))
	}
	if t.dataPoints.Mapped < t.dataPoints.Points {
		fmt.Fprintln(t.out.Details, report.DataPoints(t.dataPoints))
	}
}

// listRules gives each rule's count and fix, the most frequent first. It needs t.mu.
func (t *tally) listRules() {
	w, folded := t.out.Details, false
	fmt.Fprintln(w)
	for _, h := range slices.SortedFunc(maps.Keys(t.counts), func(a, b heading) int {
		return cmp.Or(t.counts[b].points-t.counts[a].points, cmp.Compare(a.outcome, b.outcome), cmp.Compare(a.rule, b.rule), cmp.Compare(a.fix, b.fix))
	}) {
		c, r := t.counts[h], h.rule.Rule()
		folded = folded || !t.out.All && c.shown > examples
		if c.points > 0 {
			fmt.Fprintf(w, "%s %s, ", terminal.Number(c.points), t.paint(h))
		}
		fmt.Fprintf(w, "%s: %s.\n", h.rule, r.Summary)
		if h.outcome != repaired {
			fmt.Fprintf(w, "  fix: %s%s\n", h.fix, advice[h.rule])
		}
	}
	if folded {
		fmt.Fprintf(w, "At most %d of each are shown above; --all shows the rest.\n", examples)
	}
	fmt.Fprintln(w)
}

// advice adds what only these commands can offer to a rule's fix.
var advice = map[rule.ID]string{
	rule.PointPast:    " To try an old capture, give its time with --now.",
	rule.RetriesSpent: " The flag for a spool is --spool DIR.",
	rule.WriterClosed: " The flag for a spool is --spool DIR.",
}
