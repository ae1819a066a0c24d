package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// Bounds on what the text report keeps, whatever the log's length.
const (
	maxExamples = 3    // wordings, replies and series of one cause
	maxMetrics  = 1000 // metric types counted for one cause
	maxCauses   = 200  // past this, a new exporter's causes are counted with no exporter
)

// causeKey is what the parts of one cause have in common.
type causeKey struct {
	rule      rule.ID
	retryable bool
	call      Call
	exporter  string
	advice    advice
}

// cause adds up the parts that have the same fix.
type cause struct {
	causeKey
	replies     int
	retried     int // replies after which the program sent the request again
	dropped     int // points in the batches that the program gave up
	lost        loss
	first, last moment

	reasons  []string
	examples []example
	metrics  map[string]int // how many parts showed each type
	series   []reply.Example

	overNames bool // some part named a group, not all of which need have failed
	byCode    bool
}

// moment is a time as the log wrote it.
type moment struct {
	text string
	at   time.Time
}

// example is a cause's share of one reply.
type example struct {
	found Found
	parts []reply.Part
}

// tally adds up a log's replies by cause.
type tally struct {
	causes       []*cause // in order of first mention
	index        map[causeKey]*cause
	replies, cut int
	lost         loss
}

func (t *tally) add(found *Found) {
	lost := lossesOf(found)
	t.replies++
	t.lost = t.lost.plus(lost.total)
	if found.Cut && (found.Partial || found.Telemetry) {
		t.cut++
	}
	when := moment{text: found.Time}
	if found.Time != "" {
		when.at = parseTime(found.Time)
	}
	var touched []*cause
	for i := range found.Parts {
		part := &found.Parts[i]
		c := t.causeOf(found, part)
		if !slices.Contains(touched, c) {
			share := lost.of(c.rule)
			// A reply's loss is known by rule, so of two causes with one rule the first takes it.
			if slices.ContainsFunc(touched, func(other *cause) bool { return other.rule == c.rule }) {
				share = loss{}
			}
			touched = append(touched, c)
			c.addReply(found, share, when)
			c.overNames = c.overNames || part.Storage && share.points.Least < len(part.Series) && share != loss{}
		}
		c.addPart(part)
	}
}

func (t *tally) causeOf(found *Found, part *reply.Part) *cause {
	key := causeKey{part.Rule, part.Retryable, found.Call, found.Exporter, adviceFor(found, part)}
	c := t.index[key]
	if c == nil && len(t.causes) >= maxCauses {
		key.exporter = ""
		c = t.index[key]
	}
	if c == nil {
		if t.index == nil {
			t.index = map[causeKey]*cause{}
		}
		c = &cause{causeKey: key, metrics: map[string]int{}}
		t.index[key], t.causes = c, append(t.causes, c)
	}
	return c
}

// largestFirst returns the causes by their loss, and then by their number of replies.
func (t *tally) largestFirst() []*cause {
	return slices.SortedStableFunc(slices.Values(t.causes), func(a, b *cause) int {
		return cmp.Or(cmp.Compare(b.lost.weight(), a.lost.weight()), cmp.Compare(b.replies, a.replies))
	})
}

func (c *cause) addReply(found *Found, lost loss, when moment) {
	c.replies++
	c.lost, c.dropped, c.byCode = c.lost.plus(lost), c.dropped+found.Dropped, c.byCode || found.byCode
	if found.WillRetry {
		c.retried++
	}
	// A log need not be in order: gcloud prints the newest entry first.
	if when.text != "" {
		if c.first.text == "" || when.at.Before(c.first.at) {
			c.first = when
		}
		if c.last.text == "" || !when.at.Before(c.last.at) {
			c.last = when
		}
	}
	if c.replies <= maxExamples {
		c.examples = append(c.examples, example{found: *found})
	}
}

// addPart takes a part of the reply that addReply took last.
func (c *cause) addPart(part *reply.Part) {
	if c.replies <= maxExamples {
		e := &c.examples[c.replies-1]
		e.parts = append(e.parts, *part)
	}
	if len(c.reasons) < maxExamples {
		if reason := clip(part.Reason); reason != "" && !slices.Contains(c.reasons, reason) {
			c.reasons = append(c.reasons, reason)
		}
	}
	metric := part.Metric()
	isNew := c.countMetric(metric)
	for _, other := range part.Metrics {
		if other != metric {
			c.countMetric(other)
		}
	}
	// Decoding labels is slow, so only the first replies and new metrics supply series.
	if len(c.series) < maxExamples && (isNew || c.replies <= maxExamples) {
		e := part.Example()
		same := func(other reply.Example) bool {
			return e.Metric == other.Metric && maps.Equal(e.MetricLabels, other.MetricLabels) && maps.Equal(e.ResourceLabels, other.ResourceLabels)
		}
		if (e.Resource != "" || len(e.MetricLabels)+len(e.ResourceLabels) > 0) && !slices.ContainsFunc(c.series, same) {
			c.series = append(c.series, e)
		}
	}
}

// countMetric reports whether the metric is new to the cause.
func (c *cause) countMetric(metric string) bool {
	metric = clip(metric)
	n := c.metrics[metric]
	if metric == "" || n == 0 && len(c.metrics) == maxMetrics {
		return false
	}
	// Storing a key replaces the old one, and a substring would keep its whole line alive.
	c.metrics[strings.Clone(metric)] = n + 1
	return n == 0
}
