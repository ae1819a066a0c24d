package cost

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Report is what a meter has measured. Its JSON is a contract. It is never changed.
type Report struct {
	Usage
	PricesDate string `json:"pricesDate"`
	// Metrics counts those that have an active series.
	Metrics int `json:"metrics"`
	// Top has the dearest metrics, and any others that are growing, with the dearest first.
	Top []Metric `json:"top"`
}

// Usage is the present rate of some series.
type Usage struct {
	// Series counts those whose next point is still to be expected.
	Series int `json:"series"`
	// Growth is how many more there are than an hour ago, or than when the meter started.
	Growth          int     `json:"growth"`
	PointsPerMinute float64 `json:"pointsPerMinute"`
	// Monthly is in US dollars, at the first paid rate.
	Monthly float64 `json:"monthlyUsd"`
	// Estimated is set if the figures come from a sample of the series.
	Estimated bool `json:"estimated"`
}

// A Metric is one metric type, over all projects.
type Metric struct {
	Type string `json:"type"`
	Usage
	// Growing is set if the series have at least doubled, and the new ones are many or dear.
	Growing bool `json:"growing"`
	// Multiplier is the label with the most values. It is nil if no label varies.
	Multiplier *Multiplier `json:"multiplier,omitempty"`
	// Config is a configuration file whose one transform makes the metric cheaper.
	Config string `json:"config"`
}

const (
	// topMetrics is how many of the dearest metrics a report has. It may have as many again
	// that are growing.
	topMetrics = 10

	// A growing metric has gained manySeries, or else fewSeries that cost dearDollars.
	manySeries  = 1000
	fewSeries   = 100
	dearDollars = 100

	// A report of more than cheapPass series is kept for a second, however often it is asked for.
	cheapPass = 2000
)

// A tally adds up the active series of a metric's sample.
type tally struct {
	series int
	// original counts the series that were there from the start, and sure those of them whose
	// interval is known.
	original, sure int
	// points and size are for each second.
	points, size float64
	// measured counts the series whose interval is known, and gaps adds up those intervals.
	measured int
	gaps     float64
}

func (t *tally) add(s *followed) {
	interval := s.interval()
	t.series++
	t.points += 1 / float64(interval)
	t.size += float64(s.size) / float64(interval)
	// A series that was being written when the meter started appears within its interval.
	original := seconds(s.first) <= 1.2*max(interval, s.wait)+1
	if original {
		t.original++
	}
	if s.gap > 0 {
		t.measured, t.gaps = t.measured+1, t.gaps+float64(s.gap)
		if original {
			t.sure++
		}
	}
}

// Report returns the present figures. It must be called every few minutes at least, because it
// also records the history and forgets old series.
func (m *Meter) Report(now time.Time) *Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.followed) > cheapPass && now.Sub(m.reported).Abs() < time.Second {
		return m.report
	}
	at := m.clock(now)
	room := maxSeries/2 - m.tallySeries(at)
	r := &Report{PricesDate: PricesDate}
	var rows []Metric
	for key, owner := range m.metrics {
		usage := owner.usage(at)
		r.Series, r.Growth, r.Estimated = r.Series+usage.Series, r.Growth+usage.Growth, r.Estimated || usage.Estimated
		r.PointsPerMinute, r.Monthly = r.PointsPerMinute+usage.PointsPerMinute, r.Monthly+usage.Monthly
		switch {
		case usage.Series > 0 && owner.name != "":
			rows = append(rows, Metric{Type: owner.name, Usage: usage, Growing: owner.growing(usage)})
		case owner.sum == tally{} && since(owner.lastSeen, at) > forgetAfter+2*owner.interval:
			delete(m.metrics, key)
			m.last = nil
		}
	}
	r.PointsPerMinute, r.Monthly = Rounded(r.PointsPerMinute), Rounded(r.Monthly)
	r.Metrics, r.Top = len(rows), top(rows)
	m.explain(r.Top, at)
	for _, owner := range m.metrics {
		room = m.widen(owner, at, room)
	}
	m.report, m.reported = r, now
	return r
}

// tallySeries sets each metric's sum, and returns how many series are active.
func (m *Meter) tallySeries(now uint32) (active int) {
	for _, owner := range m.metrics {
		owner.sum = tally{}
	}
	for key, s := range m.followed {
		if s.active(now) {
			if active++; inSample(key, s.metric.counted) {
				s.metric.sum.add(s)
			}
		} else if since(s.seen, now) > forgetAfter {
			delete(m.followed, key)
		}
	}
	return active
}

// usage scales the metric's sum, and records it in the history.
func (m *metric) usage(now uint32) Usage {
	if m.sum.measured > 0 {
		m.interval = seconds(m.sum.gaps / float64(m.sum.measured))
	}
	scaled := func(n int) int { return n << m.counted }
	series := scaled(m.sum.series)
	return Usage{
		Series:          series,
		Growth:          series - m.history.record(now, series, scaled(m.sum.original), scaled(m.sum.sure)),
		PointsPerMinute: Rounded(m.weight() * m.sum.points * 60),
		Monthly:         Rounded(m.billing.Monthly(m.weight() * m.sum.size).AtFirstPaidRate()),
		Estimated:       m.counted > 0,
	}
}

func (m *metric) growing(u Usage) bool {
	// A small sample doubles by chance.
	const fewestSampled = 30
	if 2*u.Growth < u.Series || u.Growth>>m.counted < fewestSampled {
		return false
	}
	return u.Growth >= manySeries || u.Growth >= fewSeries && u.Monthly*float64(u.Growth)/float64(u.Series) >= dearDollars
}

func top(rows []Metric) []Metric {
	slices.SortFunc(rows, func(a, b Metric) int {
		return cmp.Or(cmp.Compare(b.Monthly, a.Monthly), cmp.Compare(b.Series, a.Series), cmp.Compare(a.Type, b.Type))
	})
	kept := []Metric{}
	for i, row := range rows {
		if i < topMetrics || row.Growing && len(kept) < 2*topMetrics {
			kept = append(kept, row)
		}
	}
	return kept
}

// explain gives each row its multiplier and its Config.
func (m *Meter) explain(rows []Metric, now uint32) {
	digests := map[*metric][]string{}
	for _, row := range rows {
		digests[m.metrics[row.Type]] = nil
	}
	for key, s := range m.followed {
		if list, wanted := digests[s.metric]; wanted && s.active(now) && inSample(key, s.metric.counted) {
			digests[s.metric] = append(list, s.labels)
		}
	}
	for i := range rows {
		row, owner := &rows[i], m.metrics[rows[i].Type]
		multipliers := owner.multipliers(digests[owner])
		if len(multipliers) > 0 {
			row.Multiplier = &multipliers[0]
		}
		row.Config = suggest(row, multipliers, owner.values)
	}
}

const (
	// A history has a count for each period of the last hour, and for the present one.
	periodSeconds = 300
	periodsInHour = 3600 / periodSeconds
)

// A history is how many series a metric has had.
type history struct {
	// most is the highest count of each period. Senders that are briefly away do not lower it.
	most   [periodsInHour + 1]int32
	period uint32
	// atStart is the most series that are sure to have been there when the meter started.
	atStart int32
}

// record notes the present counts, and returns the count to measure growth from.
func (h *history) record(now uint32, series, original, sure int) (before int) {
	const periods = uint32(len(h.most))
	period := now / periodSeconds
	for h.period = max(h.period, period-min(period, periods)); h.period < period; {
		h.period++
		h.most[h.period%periods] = 0
	}
	h.most[period%periods] = max(h.most[period%periods], int32(min(series, math.MaxInt32)))
	if period >= periodsInHour {
		return int(h.most[(period+1)%periods])
	}
	h.atStart = max(h.atStart, int32(min(sure, math.MaxInt32)))
	return max(int(h.atStart), original)
}
