package prometheus

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

var epoch = time.Date(2026, 5, 11, 12, 0, 0, 0, time.UTC)

// A rig is an Assembler with a durable store and a clock. Its methods return what came out,
// as lines of text.
type rig struct {
	t       *testing.T
	cfg     Config
	now     time.Time
	store   *state.Store
	records [][]byte
	*Assembler
	// last is the last batch.
	last *traffic.Batch
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, now: epoch, cfg: Config{Project: "demo-project", Resource: map[string]string{"location": "us-east1"}}}
	r.restart()
	return r
}

// restart keeps only what has been committed.
func (r *rig) restart() {
	r.store, r.Assembler = state.New(true), NewAssembler(r.cfg)
	for _, record := range r.records {
		require.NoError(r.t, r.store.Restore(record))
	}
}

// parse reads "NAME[,KEY=VALUE...] VALUE [@SECONDS]", with seconds since the epoch.
func (r *rig) parse(line string) (labels []Label, value float64, at int64) {
	words := strings.Fields(line)
	for i, pair := range strings.Split(words[0], ",") {
		if name, value, _ := strings.Cut(pair, "="); i > 0 {
			labels = append(labels, Label{name, value})
		} else {
			labels = append(labels, Label{"__name__", pair})
		}
	}
	value, err := strconv.ParseFloat(words[1], 64)
	require.NoError(r.t, err)
	seconds := 0
	if len(words) > 2 {
		seconds, err = strconv.Atoi(words[2][1:])
		require.NoError(r.t, err)
	}
	return labels, value, epoch.UnixMilli() + int64(seconds)*second
}

// send makes one request of lines. "TYPE NAME WORD" is metadata.
func (r *rig) send(lines ...string) []string { return r.sendWith(func(*Request) {}, lines...) }

func (r *rig) sendWith(more func(*Request), lines ...string) []string {
	req := r.NewRequest()
	for i, line := range lines {
		if words := strings.Fields(line); words[0] == "TYPE" {
			req.Metadata = append(req.Metadata, Metadata{words[1], ParseType(words[2])})
			continue
		}
		labels, value, at := r.parse(line)
		if s, fault := req.Series(labels, NoType); fault != nil {
			req.Refuse(s, i, fault)
		} else {
			req.Add(Sample{Series: s, Position: i, Time: at, Value: value})
		}
	}
	more(req)
	r.Assemble(r.store, r.now, req)
	return r.commit(&req.Batch)
}

// wait calls Due once a second.
func (r *rig) wait(d time.Duration) (lines []string) {
	for end := r.now.Add(d); r.now.Before(end); {
		r.now = r.now.Add(time.Second)
		lines = append(lines, r.due(false)...)
	}
	return lines
}

func (r *rig) due(final bool) []string {
	var batch traffic.Batch
	r.Due(r.store, r.now, final, &batch)
	return r.commit(&batch)
}

func (r *rig) commit(batch *traffic.Batch) (lines []string) {
	r.records, r.last = append(r.records, slices.Clone(r.store.Changes())), batch
	for _, p := range batch.Points {
		line := strings.TrimPrefix(p.Series.Metric.Type, metricDomain)
		for _, key := range slices.Sorted(maps.Keys(p.Series.Metric.Labels)) {
			line += "," + key + "=" + p.Series.Metric.Labels[key]
		}
		point := p.Series.Points[0]
		if d := point.Value.GetDistributionValue(); d != nil {
			line += fmt.Sprintf(" %v%v", d.BucketOptions.GetExplicitBuckets().GetBounds(), d.BucketCounts)
		} else {
			line += fmt.Sprint(" ", point.Value.GetDoubleValue())
		}
		line += fmt.Sprint(" @", point.Interval.EndTime.AsTime().Sub(epoch).Seconds())
		if p.Start != 0 {
			line += fmt.Sprint(" from ", time.UnixMicro(p.Start).Sub(epoch).Seconds())
		}
		lines = append(lines, line)
	}
	for _, u := range batch.Unmapped {
		lines = append(lines, string(u.Finding.Rule))
	}
	return lines
}

// parts returns the lines of a histogram h at some second. Each pair is a bound and its
// cumulative count, and the last is +Inf.
func parts(at int, pairs ...string) (lines []string) {
	count := ""
	for _, pair := range pairs {
		var bound string
		bound, count, _ = strings.Cut(pair, ":")
		lines = append(lines, fmt.Sprintf("h_bucket,le=%s %s @%d", bound, count, at))
	}
	return append(lines, fmt.Sprintf("h_sum 7 @%d", at), fmt.Sprintf("h_count %s @%d", count, at))
}

// learned returns a rig that knows h to have the bounds 1 and 2, and has written 30 observations.
func learned(t *testing.T) *rig {
	r := newRig(t)
	r.send(parts(-30, "1:1", "2:2", "+Inf:3")...)
	r.send(parts(-15, "1:10", "2:20", "+Inf:30")...)
	require.Len(t, r.wait(10*time.Second), 2)
	return r
}
