package status

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ServeMetrics answers with the snapshot, and the process's CPU and memory, in
// Prometheus format.
func (s *Snapshot) ServeMetrics(w http.ResponseWriter, r *http.Request) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(s.collect), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A compressor would take more memory than an idle relay has in use.
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
}

// An exposition receives metrics. Its methods take labels as names and values in turn.
type exposition chan<- prometheus.Metric

func (e exposition) counter(name, help string, value int64, labels ...string) {
	e.add(prometheus.CounterValue, name, help, float64(value), labels)
}

func (e exposition) gauge(name, help string, value float64, labels ...string) {
	e.add(prometheus.GaugeValue, name, help, value, labels)
}

func (e exposition) add(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, strings.ToValidUTF8(labels[i+1], "\uFFFD"))
	}
	e <- prometheus.MustNewConstMetric(prometheus.NewDesc("tsgate_"+name, help, names, nil), kind, value, values...)
}

func (s *Snapshot) collect(metrics chan<- prometheus.Metric) {
	e := exposition(metrics)
	for _, p := range s.Projects {
		p.collect(e)
	}
	s.collectCost(e)
	s.collectRepairs(e)
	e.gauge("build_info", "Always 1.", 1, "version", s.Version)
	e.gauge("ready", "1 if the relay can take points.", oneIf(s.Ready))
	e.gauge("reload_ok", "0 if the last reload of the settings failed.", oneIf(s.ReloadError == ""))
	e.gauge("points_in_memory", "Points that wait in memory only.", float64(s.InMemory))
	e.gauge("spool_limit_bytes", "The size of the spool, or 0 if it is off.", float64(s.SpoolLimitBytes))
	if s.SpoolFullSeconds != nil {
		e.gauge("spool_full_seconds", "The time until the spool is full, if it goes on growing as it has.", *s.SpoolFullSeconds)
	}
	e.gauge("tracked_streams", "Streams whose totals are tracked.", float64(s.Totals.Streams))
	e.gauge("tracked_streams_limit", "The most streams that can be tracked.", float64(s.Totals.StreamLimit))
	e.gauge("totals_full", "1 if the table of totals has no room for a new stream.", oneIf(s.Totals.Full))
	e.gauge("merged_series", "Series that add up several streams.", float64(s.Totals.MergedSeries))
	e.gauge("waiting_samples", "Prometheus samples that wait for a type, and histograms that wait for parts.", float64(s.Totals.WaitingSamples))
	e.counter("points_untracked_total", "Points passed on unchanged, because the table of totals was full.", s.Totals.UntrackedPoints)
	e.counter("points_filtered_total", "Points that a transform left out. They are no loss.", s.Filtered)
	e.counter("upstream_requests_total", "Writes sent to the service.", s.Requests)
	e.counter("upstream_retries_total", "Writes that sent a point again.", s.Retries)
	for why := range refusalMeanings {
		e.counter("requests_refused_total", "Clients' requests that were refused whole.", s.RefusedRequests[why], "reason", string(why))
	}
	for outcome, n := range map[string]int{
		"mapped": s.OTLP.Mapped, "baseline": s.OTLP.Baseline, "stale": s.OTLP.Stale, "resent": s.OTLP.Resent, "rejected": s.OTLP.Rejected,
	} {
		e.counter("otlp_data_points_total", "OTLP data points, by what the mapping made of them.", int64(n), "outcome", outcome)
	}
}

func (p *Project) collect(e exposition) {
	e.counter("points_received_total", "Points taken from clients, or found in the spool at start.", p.Points, "project", p.Name)
	for state, n := range map[string]int64{"written": p.Written, "rejected": p.Rejected, "dropped": p.Dropped, "unknown": p.Unknown} {
		e.counter("points_ended_total", "Points that have ended, by state.", n, "project", p.Name, "state", state)
	}
	for id, n := range p.Losses {
		e.counter("points_lost_total", "Points whose data was lost or may be, by rule.", n, "project", p.Name, "rule", string(id))
	}
	e.gauge("points_pending", "Points that wait to be delivered.", float64(p.Pending), "project", p.Name)
	e.gauge("oldest_pending_seconds", "The age of the oldest of them, by its end time.", p.OldestPendingSeconds, "project", p.Name)
	e.gauge("spool_bytes", "The size of the points in the spool.", float64(p.SpoolBytes), "project", p.Name)
	e.gauge("delivering", "0 while the service fails or refuses the project's writes.", oneIf(p.Pause == nil), "project", p.Name)
	if p.Pause != nil {
		e.gauge("paused_since_timestamp_seconds", "When delivery stopped, and why.", float64(p.Pause.Since.Unix()),
			"project", p.Name, "rule", string(p.Pause.Rule))
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
