# Prometheus rules for the relay's /metrics. TsgateDown expects the scrape job to be named tsgate.
groups:
  - name: tsgate
    rules:
      - alert: TsgateDown
        expr: up{job="tsgate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The relay at {{ $labels.instance }} does not answer.

      # A rule's series appears with its first loss, which increase() alone would miss.
      - alert: TsgateLosingPoints
        expr: >
          increase(tsgate_points_lost_total[10m]) > 0
          or (tsgate_points_lost_total > 0 unless tsgate_points_lost_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: Points for {{ $labels.project }} were lost. `tsgate rules {{ $labels.rule }}` has the fix.

      # The points of a refused request are not counted as lost. A client may retry no-room and busy, but not the others.
      # Stock SDKs send traces and logs too, and to refuse that signal loses no point.
      - alert: TsgateRefusingRequests
        expr: increase(tsgate_requests_refused_total{reason!~"no-room|busy|signal"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The relay at {{ $labels.instance }} refused requests as {{ $labels.reason }}.

      - alert: TsgateTotalsFilling
        expr: tsgate_tracked_streams > 0.9 * tsgate_tracked_streams_limit or tsgate_totals_full == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The relay at {{ $labels.instance }} is running out of room for new streams. Give it more memory, or drop metrics.

      - alert: TsgateReloadFailed
        expr: tsgate_reload_ok == 0
        labels: {severity: warning}
        annotations:
          summary: The relay at {{ $labels.instance }} could not reload its settings, and may not start with them. The status page says why.

      - alert: TsgateNotDelivering
        expr: tsgate_delivering == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Points for {{ $labels.project }} are waiting in the spool. The status page says why.

      # The service refuses a point that is over 24 hours old.
      - alert: TsgateBacklogOld
        expr: tsgate_oldest_pending_seconds > 12 * 3600
        labels: {severity: critical}
        annotations:
          summary: Waiting points for {{ $labels.project }} are 12 hours old, and expire at 24.

      - alert: TsgateSpoolFilling
        expr: tsgate_spool_full_seconds < 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The spool at {{ $labels.instance }} will be full within an hour.

      # A relay that has restarted takes a sender that is slow to reconnect for growth, so the total must have risen too.
      - alert: TsgateSeriesGrowing
        expr: >
          tsgate_metric_series_growth and tsgate_metric_growing == 1
          unless ignoring (metric) (tsgate_series - tsgate_series offset 1h < 100)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.metric }} has gained {{ $value }} series within an hour. The status page has its cost and a transform that lowers it.'

      - alert: TsgateNotTakingPoints
        expr: tsgate_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The relay at {{ $labels.instance }} has no room. Clients that do not retry are losing points.
