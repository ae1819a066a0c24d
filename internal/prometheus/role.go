package prometheus

import "strings"

// A role is what a sample is to its family, which decides how it is written.
type role uint8

const (
	// unsettled samples wait for a type.
	unsettled role = iota
	asGauge
	asCounter
	asUntyped
	asQuantile
	asBucket
	// asHistogramPart and asSummaryPart are a _count or a _sum. asEitherPart is one of a name
	// that is a histogram in some targets and a summary in others.
	asHistogramPart
	asSummaryPart
	asEitherPart
	// asStart is a _created. asStartAndGauge is one that is declared as a gauge of its own.
	asStart
	asStartAndGauge
)

// declaresParent reports whether the type that came with a sample is that of its name without
// the suffix. A summary may itself be named x_count, and a counter x_created.
func declaresParent(n *name, s *Sample) bool {
	return s.declared.Gives(n.suffix) && (s.declared != Summary || !hasNumber(s, quantileLabel)) && (n.suffix != "_created" || isTime(s.Value))
}

// typesOf returns the types of a sample's own name, and of that name without its suffix.
func typesOf(n *name, s *Sample) (own, parent typeSet) {
	switch {
	case declaresParent(n, s):
		return 0, setOf(s.declared)
	case s.declared != NoType && s.declared != Untyped:
		return setOf(s.declared), 0
	case n.suffix == "":
		return n.own.types(), 0
	}
	return n.own.types(), n.parent.types()
}

// roleOf goes by the declared types first, and then by the name and the labels.
func (c *catalogue) roleOf(n *name, s *Sample, now int64) role {
	own, parent := typesOf(n, s)
	isGauge := own.has(Gauge) || own.has(Info) || own.has(StateSet)
	switch {
	case n.suffix == "_created" && isStart(n, s):
		if isGauge {
			return asStartAndGauge
		}
		return asStart
	case own.has(Summary) && hasNumber(s, quantileLabel):
		return asQuantile
	case n.suffix == "_total" && (!isGauge || (own | parent).has(Counter)):
		return asCounter
	case isGauge:
		return asGauge
	case own.has(Counter):
		return c.bareCounter(n, s, now)
	case parent.has(GaugeHistogram) && GaugeHistogram.Gives(n.suffix), parent.has(Info) && Info.Gives(n.suffix):
		return asGauge
	}
	if r := partRole(n, s, parent); r != unsettled {
		return r
	}
	switch {
	case !n.mayBeRule() && hasNumber(s, quantileLabel):
		return asQuantile
	case n.isSendersOwn():
		return asGauge
	case own.has(Untyped), n.own.signs&hasWaited != 0:
		return n.untypedRole()
	}
	return unsettled
}

// lastRole is the role of a sample that can wait no longer.
func (c *catalogue) lastRole(n *name, s *Sample, now int64) role {
	if r := c.roleOf(n, s, now+shardSkew); r != unsettled {
		return r
	}
	c.note(n.own, hasWaited)
	return n.untypedRole()
}

// bareCounter is the role of a counter whose name lacks _total.
//
// OpenMetrics names the family of x_total "x". If a gauge has that name too, as with
// go_memstats_alloc_bytes, Prometheus sends only the counter's type. So the type is not
// trusted until x_total has had the time to show.
func (c *catalogue) bareCounter(n *name, s *Sample, now int64) role {
	if n.total == nil {
		n.total = c.family(n.text + "_total")
	}
	switch {
	case s.declared == Counter, n.total.types().has(Counter):
		return asCounter
	case n.own.signs&hasTotal != 0:
		return asGauge
	case now < n.own.counterSince+shardSkew:
		return unsettled
	}
	return asCounter
}

// partRole is the role of a _bucket, a _count or a _sum.
func partRole(n *name, s *Sample, parent typeSet) role {
	histogram, summary := parent.has(Histogram), parent.has(Summary)
	if !histogram && !summary {
		histogram, summary = n.parent.signs&hasBuckets != 0, n.parent.signs&hasQuantiles != 0
	}
	switch {
	case n.suffix == "_bucket" && hasNumber(s, boundLabel):
		return asBucket
	case n.suffix == "_bucket" && histogram:
		return asCounter // such as VictoriaMetrics' buckets, which have vmrange for le
	case n.suffix != "_count" && n.suffix != "_sum":
	case histogram && summary:
		return asEitherPart
	case histogram:
		return asHistogramPart
	case summary:
		return asSummaryPart
	}
	return unsettled
}

// firstStart is the year 2000, in seconds. A smaller value is a count of things created.
const firstStart = 946_684_800

// isStart tells the _created of a counter, a histogram or a summary from a gauge such as
// kube_pod_created.
func isStart(n *name, s *Sample) bool {
	parent := n.parent.types()
	accumulates := n.parent.signs&(hasTotal|hasBuckets|hasQuantiles) != 0 || parent.has(Counter) || parent.has(Histogram) || parent.has(Summary)
	return accumulates && isTime(s.Value)
}

func isTime(seconds float64) bool { return firstStart <= seconds && seconds <= lastTime/second }

func hasNumber(s *Sample, label string) bool {
	_, ok := s.number(label)
	return ok
}

// mayBeRule reports whether the name has a colon, which is meant for the results of
// recording rules. Some exporters use one too, so it settles nothing.
func (n *name) mayBeRule() bool { return strings.Contains(n.text, ":") }

func (n *name) untypedRole() role {
	if n.mayBeRule() {
		return asGauge
	}
	return asUntyped
}

// isSendersOwn reports whether the sender makes the series itself. No metadata comes for those.
func (n *name) isSendersOwn() bool {
	return n.text == "up" || n.text == "ALERTS" || n.text == "ALERTS_FOR_STATE" || n.suffix == "" && strings.HasPrefix(n.text, "scrape_")
}

// A metricForm is the end of a metric type.
type metricForm uint8

const (
	gaugeForm metricForm = iota
	counterForm
	unknownForm
	unknownCounterForm
	summaryForm
	summaryCounterForm
	histogramForm
	metricFormCount
)

var metricForms = [metricFormCount]string{"gauge", "counter", "unknown", "unknown:counter", "summary", "summary:counter", "histogram"}

const metricDomain = "prometheus.googleapis.com/"

func (n *name) metricType(form metricForm) string {
	if n.metricTypes[form] == "" {
		n.metricTypes[form] = metricDomain + n.text + "/" + metricForms[form]
	}
	return n.metricTypes[form]
}
