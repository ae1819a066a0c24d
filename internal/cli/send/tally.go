package send

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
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

	mu     sync.Mutex
	counts map[heading]*count
	// unparsedPoints never reached the batcher or the writer.
	unparsedPoints int64
	// lostData is set by any loss but that of an exact duplicate.
	lostData bool
}

type heading struct {
	outcome string
	rule    rule.ID
}

type count struct{ points, shown int }

func newTally(out Output) *tally {
	return &tally{out: out, palette: terminal.PaletteFor(out.Details), counts: map[heading]*count{}}
}

func (t *tally) unparsed(at place, message string, points int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unparsedPoints += int64(points)
	t.lostData = true
	t.add(heading{rejected, rule.PayloadSyntax}, at, message, points)
}

func (t *tally) lost(outcome string, id rule.ID, at place, message string, redundant bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lostData = t.lostData || !redundant
	t.add(heading{outcome, id}, at, message, 1)
}

func (t *tally) repaired(id rule.ID, at place, message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(heading{repaired, id}, at, message, 1)
}

// add needs t.mu.
func (t *tally) add(h heading, at place, message string, points int) {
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

// summarize gives each rule's count and fix, the commonest first.
func (t *tally) summarize() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.counts) == 0 {
		return
	}
	w, folded := t.out.Details, false
	fmt.Fprintln(w)
	for _, h := range slices.SortedFunc(maps.Keys(t.counts), func(a, b heading) int {
		return cmp.Or(t.counts[b].points-t.counts[a].points, cmp.Compare(a.outcome, b.outcome), cmp.Compare(a.rule, b.rule))
	}) {
		c, r := t.counts[h], h.rule.Rule()
		folded = folded || !t.out.All && c.shown > examples
		if c.points > 0 {
			fmt.Fprintf(w, "%s %s, ", terminal.Number(c.points), t.paint(h))
		}
		fmt.Fprintf(w, "%s: %s.\n", h.rule, r.Summary)
		if h.outcome != repaired {
			fmt.Fprintf(w, "  fix: %s%s\n", r.Fix, advice[h.rule])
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
	rule.RetriesSpent: " The flag for that is --spool DIR.",
	rule.WriterClosed: " The flag for that is --spool DIR.",
}
