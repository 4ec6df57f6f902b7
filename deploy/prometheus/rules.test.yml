# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]

tests:
  - name: a healthy worker raises nothing
    interval: 1m
    input_series:
      - { series: 'betastream_ready{job="b"}', values: 0x4 1x115 }
      - { series: 'betastream_lag_records{job="b", stage="ingest"}', values: 900000x5 40x114 }
      - { series: 'betastream_clock_delay_seconds{job="b"}', values: 6x120 }
      - { series: 'betastream_units{job="b"}', values: 0+100x120 }
      - { series: 'betastream_pending_units{job="b"}', values: 0x120 }
      - { series: 'betastream_missing_units{job="b"}', values: 0+10x120 }
      - { series: 'betastream_late_units{job="b"}', values: 0+1x120 }
      - { series: 'betastream_dead_letters_total{job="b", reason="malformed"}', values: 0x120 }
      - { series: 'betastream_check_warnings{job="b", check="drift"}', values: 1x120 }
      - { series: 'process_resident_memory_bytes{job="b"}', values: 850000000x120 }
      - { series: 'betastream_disk_bytes{job="b"}', values: 1000x120 }
      - { series: 'betastream_disk_free_bytes{job="b"}', values: 600x120 }
      - { series: 'betastream_memory_budget_bytes{job="b"}', values: 1000000000x120 }
      - { series: 'betastream_definitions_valid{job="b"}', values: 1x120 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[2h])
        eval_time: 2h
        exp_samples: []

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - { series: 'betastream_ready{job="b"}', values: 0x120 }
      - { series: 'betastream_lag_records{job="b", stage="ingest"}', values: 0+10000x120 }
      - { series: 'betastream_clock_delay_seconds{job="b"}', values: 6+60x120 }
      - { series: 'betastream_units{job="b"}', values: 1000000+100x120 }
      - { series: 'betastream_pending_units{job="b"}', values: 0x120 }
      - { series: 'betastream_missing_units{job="b"}', values: 0+30x120 }
      - { series: 'betastream_late_units{job="b"}', values: 0+10x120 }
      - { series: 'betastream_dead_letters_total{job="b", reason="malformed"}', values: 0+1x120 }
      - { series: 'betastream_check_warnings{job="b", check="sample_ratio"}', values: 1x120 }
      - { series: 'betastream_check_warnings{job="b", check="outcomes_stopped"}', values: 1x120 }
      - { series: 'betastream_check_warnings{job="b", check="guardrails"}', values: 1x120 }
      - { series: 'betastream_check_warnings{job="b", check="late"}', values: 1x120 }
      - { series: 'betastream_check_warnings{job="b", check="strays"}', values: 1x120 }
      - { series: 'betastream_check_warnings{job="b", check="unmatched"}', values: 1x120 }
      - { series: 'betastream_check_warnings{job="b", check="returning"}', values: 1x120 }
      - { series: 'process_resident_memory_bytes{job="b"}', values: 950000000x120 }
      - { series: 'betastream_disk_bytes{job="b"}', values: 1000x120 }
      - { series: 'betastream_disk_free_bytes{job="b"}', values: 400x120 }
      - { series: 'betastream_memory_budget_bytes{job="b"}', values: 1000000000x120 }
      - { series: 'betastream_definitions_valid{job="b"}', values: 0x120 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - { labels: '{alertname="BetastreamNotReady"}', value: 1 }
          - { labels: '{alertname="BetastreamLagging"}', value: 1 }
          - { labels: '{alertname="BetastreamClockStuck"}', value: 1 }
          - { labels: '{alertname="BetastreamManyMissing"}', value: 1 }
          - { labels: '{alertname="BetastreamManyLate"}', value: 1 }
          - { labels: '{alertname="BetastreamDeadLetters"}', value: 1 }
          - { labels: '{alertname="BetastreamSampleRatio"}', value: 1 }
          - { labels: '{alertname="BetastreamOutcomesStopped"}', value: 1 }
          - { labels: '{alertname="BetastreamGuardrails"}', value: 1 }
          - { labels: '{alertname="BetastreamLateSuccesses"}', value: 1 }
          - { labels: '{alertname="BetastreamStrays"}', value: 1 }
          - { labels: '{alertname="BetastreamUnmatchedOutcomes"}', value: 1 }
          - { labels: '{alertname="BetastreamMemory"}', value: 1 }
          - { labels: '{alertname="BetastreamDisk"}', value: 1 }
          - { labels: '{alertname="BetastreamForgottenUnitsReturn"}', value: 1 }
          - { labels: '{alertname="BetastreamDefinitionsRefused"}', value: 1 }

  - name: one burst of dead letters raises an alert that then clears
    interval: 1m
    input_series:
      - { series: 'betastream_dead_letters_total{job="b", reason="too_large"}', values: _x20 500x40 }
    alert_rule_test:
      - alertname: BetastreamDeadLetters
        eval_time: 25m
        exp_alerts:
          - exp_labels: { job: b, reason: too_large, severity: warning }
            exp_annotations:
              summary: Events are being rejected as too_large.
              runbook: docs/runbook.md#betastreamdeadletters
      - alertname: BetastreamDeadLetters
        eval_time: 45m
        exp_alerts: []

  - name: the last worker goes
    interval: 1m
    input_series:
      - { series: 'betastream_ready{job="b"}', values: 1x5 stale }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="BetastreamNoWorker"}', value: 1 }

  - name: one server cannot reach the workers or Kafka, and another is well
    interval: 1m
    input_series:
      - { series: 'betastream_http_assignments_total{job="cut", source="drawn"}', values: 0+1000x30 }
      - { series: 'betastream_http_fallbacks_total{job="cut"}', values: 0+100x30 }
      - { series: 'betastream_http_waiting_events{job="cut"}', values: 0+1000x30 }
      - { series: 'betastream_http_assignments_total{job="well", source="drawn"}', values: 0+1000x30 }
      - { series: 'betastream_http_fallbacks_total{job="well"}', values: 0+1x30 }
      - { series: 'betastream_http_waiting_events{job="well"}', values: 50x30 }
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", job!=""})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="BetastreamArmsNotStaying", job="cut"}', value: 1 }
          - { labels: '{alertname="BetastreamAssignmentsNotLogged", job="cut"}', value: 1 }
