package pipeline

import (
	"cmp"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// repairAndCheck takes each point that has no outcome through the repairs and the rules that
// need no history. It returns those that pass, with their keys and their encoding. That is the
// one time that a series' identity is worked out.
func (w *work) repairAndCheck(b *traffic.Batch) []totals.Point { return w.checking.run(w, b) }

// checking is the preparer's sink.
type checking struct {
	work  *work
	batch *traffic.Batch
	// released is set for a point that was held, whose labels are final.
	released bool
	// given holds neighbouring series of one destination, and indexes their places in the batch.
	given   []*monitoringpb.TimeSeries
	indexes []int

	// packed has the places of the points whose labels were packed, which need the rules again.
	packed []int

	passed  []totals.Point
	encoded []byte
}

// encodedPage is how much memory is taken at a time for encoded points. One page holds a usual
// request of remote write, and the next batch reuses it.
const encodedPage = 1 << 20

func (c *checking) run(w *work, b *traffic.Batch) []totals.Point {
	clear(c.passed)
	c.work, c.batch, c.passed = w, b, c.passed[:0]
	for i := 0; i < len(b.Points); {
		to := b.Points[i].Destination
		for c.indexes = c.indexes[:0]; i < len(b.Points) && b.Points[i].Destination == to; i++ {
			if b.Points[i].Outcome == traffic.Undecided {
				c.indexes = append(c.indexes, i)
			}
		}
		for len(c.indexes) > 0 {
			c.read(to)
			c.indexes, c.packed = c.packed, c.indexes[:0]
		}
	}
	return c.passed
}

// read checks the points at c.indexes.
func (c *checking) read(to traffic.Destination) {
	c.given = c.given[:0]
	for _, i := range c.indexes {
		c.given = append(c.given, c.batch.Points[i].Series)
	}
	c.work.preparer.Read(to.Target(c.batch.Telemetry, c.work.rulesNow), c.given, c)
	clear(c.given)
}

func (c *checking) end() {
	if c.batch, c.encoded = nil, c.encoded[:0]; cap(c.passed) > maxKeptPoints {
		*c = checking{}
	}
}

// Accept implements [prepare.Sink].
func (c *checking) Accept(at prepare.Position, ts *monitoringpb.TimeSeries, id *series.Identity, sample *check.Sample) {
	index := c.indexes[at.Series]
	p := &c.batch.Points[index]
	if ts != p.Series {
		p.InputKey, p.Series = cmp.Or(p.InputKey, series.KeyOf(p.Project, p.Series)), ts
	}
	if !c.released {
		if packed := c.work.learnFrom(p, ts, sample); packed != nil {
			p.InputKey, p.Series, c.packed = cmp.Or(p.InputKey, sample.Key), packed, append(c.packed, index)
			return
		}
	}
	if len(c.encoded) >= encodedPage {
		c.encoded = make([]byte, 0, encodedPage+encodedPage/8)
	}
	encoded, span, err := series.Encode(c.encoded, id, ts, 0)
	if err != nil {
		// Protobuf fails only on a string. This is one that no rule checks.
		p.Refuse(&check.Finding{
			Rule: rule.InvalidUTF8, Severity: rule.Error, Message: series.Describe(ts) + ": " + err.Error(),
			Reply: check.Reply{Code: rule.InvalidUTF8.Rule().Code, Text: err.Error()},
		})
		return
	}
	c.encoded = encoded
	c.passed = append(c.passed, totals.Point{Point: p, Source: c.batch.Source, Index: index, Sample: *sample, Encoded: span.In(encoded)})
}

// Refuse implements [prepare.Sink].
func (c *checking) Refuse(at prepare.Position, _ *monitoringpb.TimeSeries, finding *check.Finding) {
	p, why := &c.batch.Points[c.indexes[at.Series]], *finding
	if c.work.cfg.Advise {
		if advice := c.work.advice(&why, p); advice != "" {
			why.Message, why.Reply.Text = why.Message+"; "+advice, why.Reply.Text+" (tsgate: "+advice+")"
		}
	}
	p.Refuse(&why)
}

// Repaired implements [prepare.Sink].
func (c *checking) Repaired(seriesIndex int, change repair.Change) {
	p := &c.batch.Points[c.indexes[seriesIndex]]
	p.Repairs = append(p.Repairs, change)
}
