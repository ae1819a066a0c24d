# promtool test rules deploy/alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a short outage raises nothing
    interval: 1m
    input_series:
      - {series: 'tsgate_delivering{project="p"}', values: 1 0 0 0 1x20}
      - {series: 'tsgate_oldest_pending_seconds{project="p"}', values: 0 60 120 180 0x20}
      - {series: 'tsgate_spool_full_seconds{instance="a"}', values: _ 3000 2940 2880 stale}
      - {series: 'tsgate_ready{instance="a"}', values: 1x24}
      - {series: 'tsgate_requests_refused_total{reason="busy"}', values: 0+1x24}
      - {series: 'tsgate_requests_refused_total{reason="signal"}', values: 0+12x24}
      - {series: 'tsgate_reload_ok{instance="a"}', values: 1x24}
      - {series: 'up{job="tsgate",instance="a"}', values: 1 0 1x22}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []

  - name: the first loss and a later one each raise an alert, which clears in between
    interval: 1m
    input_series:
      - {series: 'tsgate_points_lost_total{project="p",rule="point-order"}', values: _x20 5x19 6x5}
    alert_rule_test:
      - alertname: TsgateLosingPoints
        eval_time: 21m
        exp_alerts: &lost
          - exp_labels: {severity: warning, project: p, rule: point-order}
            exp_annotations: {summary: Points for p were lost. `tsgate rules point-order` has the fix.}
      - {alertname: TsgateLosingPoints, eval_time: 35m}
      - {alertname: TsgateLosingPoints, eval_time: 42m, exp_alerts: *lost}

  - name: lasting faults raise every other alert
    interval: 1m
    input_series:
      - {series: 'tsgate_delivering{project="p"}', values: 0x10}
      - {series: 'tsgate_oldest_pending_seconds{project="p"}', values: 43000+60x10}
      - {series: 'tsgate_spool_full_seconds{instance="a"}', values: 3000-60x10}
      - {series: 'tsgate_ready{instance="b"}', values: 0x10}
      - {series: 'up{job="tsgate",instance="c"}', values: 0x10}
      - {series: 'tsgate_requests_refused_total{reason="too-large"}', values: 0+1x10}
      - {series: 'tsgate_reload_ok{instance="d"}', values: 1 0x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TsgateDown"}', value: 1}
          - {labels: '{alertname="TsgateRefusingRequests"}', value: 1}
          - {labels: '{alertname="TsgateReloadFailed"}', value: 1}
          - {labels: '{alertname="TsgateNotDelivering"}', value: 1}
          - {labels: '{alertname="TsgateBacklogOld"}', value: 1}
          - {labels: '{alertname="TsgateSpoolFilling"}', value: 1}
          - {labels: '{alertname="TsgateNotTakingPoints"}', value: 1}

  - name: a metric that grows raises an alert until it is cured, but senders that return after a restart do not
    interval: 1m
    input_series:
      - {series: 'tsgate_series{instance="a"}', values: 500x69 10500x9 500x9}
      - {series: 'tsgate_metric_growing{instance="a",metric="latency"}', values: 0x69 1x9 0x9}
      - {series: 'tsgate_metric_series_growth{instance="a",metric="latency"}', values: 0x69 10000x9 0x9}
      - {series: 'tsgate_metric_growing{instance="a",metric="requests"}', values: 0x89}
      - {series: 'tsgate_metric_series_growth{instance="a",metric="requests"}', values: 5x89}
      - {series: 'tsgate_series{instance="restarted"}', values: 5000x68 10 5000x19}
      - {series: 'tsgate_metric_growing{instance="restarted",metric="latency"}', values: 0x69 1x19}
      - {series: 'tsgate_metric_series_growth{instance="restarted",metric="latency"}', values: 0x69 4990x19}
    alert_rule_test:
      - {alertname: TsgateSeriesGrowing, eval_time: 69m}
      - alertname: TsgateSeriesGrowing
        eval_time: 73m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, metric: latency}
            exp_annotations: {summary: latency has gained 10000 series within an hour. The status page has its cost and a transform that lowers it.}
      - {alertname: TsgateSeriesGrowing, eval_time: 81m}

  - name: a table of totals that is nearly full raises an alert, and so does one that is out of memory
    interval: 1m
    input_series:
      - {series: 'tsgate_tracked_streams{instance="roomy"}', values: 80x10}
      - {series: 'tsgate_tracked_streams_limit{instance="roomy"}', values: 100x10}
      - {series: 'tsgate_tracked_streams{instance="a"}', values: 95x10}
      - {series: 'tsgate_tracked_streams_limit{instance="a"}', values: 100x10}
      - {series: 'tsgate_totals_full{instance="histograms"}', values: 1x10}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing", alertname="TsgateTotalsFilling"})
        eval_time: 6m
        exp_samples:
          - {labels: '{instance="a"}', value: 1}
          - {labels: '{instance="histograms"}', value: 1}
