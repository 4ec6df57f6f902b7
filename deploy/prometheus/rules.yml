groups:
  - name: betastream
    rules:
      # Summed before the difference is taken, since an experiment's units move with it between workers.
      - record: job:betastream_settled_units:delta1h
        expr: delta(sum by (namespace, job) (betastream_units - betastream_pending_units)[1h:1m])
      - record: job:betastream_missing_units:delta1h
        expr: delta(sum by (namespace, job) (betastream_missing_units)[1h:1m])
      - record: job:betastream_late_units:delta1h
        expr: delta(sum by (namespace, job) (betastream_late_units)[1h:1m])

      - alert: BetastreamNoWorker
        expr: absent(betastream_ready)
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "No worker is being scraped."
          runbook: docs/runbook.md#betastreamnoworker

      - alert: BetastreamNotReady
        expr: betastream_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} fails /readyz."
          runbook: docs/runbook.md#betastreamnotready

      - alert: BetastreamLagging
        expr: sum by (namespace, job, stage) (betastream_lag_records) > 100000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.stage }} stage is {{ $value | humanize }} records behind."
          runbook: docs/runbook.md#betastreamlagging

      - alert: BetastreamClockStuck
        expr: max by (namespace, job) (betastream_clock_delay_seconds) > 120
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "as_of is {{ $value | humanizeDuration }} behind, so windows are not closing."
          runbook: docs/runbook.md#betastreamclockstuck

      - alert: BetastreamManyMissing
        expr: job:betastream_missing_units:delta1h / (job:betastream_settled_units:delta1h > 100) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's units had no outcome."
          runbook: docs/runbook.md#betastreammanymissing

      - alert: BetastreamManyLate
        expr: job:betastream_late_units:delta1h / (job:betastream_settled_units:delta1h > 100) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's outcomes came after their window."
          runbook: docs/runbook.md#betastreammanylate

      - alert: BetastreamDeadLetters
        expr: |
          sum by (namespace, job, reason) (
            increase(betastream_dead_letters_total[15m]) > 0
            # A series that begins with a burst shows no increase.
            or (betastream_dead_letters_total > 0 unless betastream_dead_letters_total offset 15m)
          )
        labels: { severity: warning }
        annotations:
          summary: "Events are being rejected as {{ $labels.reason }}."
          runbook: docs/runbook.md#betastreamdeadletters

      - alert: BetastreamSampleRatio
        expr: sum by (namespace, job) (betastream_check_warnings{check="sample_ratio"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The sample-ratio check fails in {{ $value }} experiments."
          runbook: docs/runbook.md#betastreamsampleratio

      - alert: BetastreamOutcomesStopped
        expr: sum by (namespace, job) (betastream_check_warnings{check="outcomes_stopped"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Outcomes have stopped in {{ $value }} experiments."
          runbook: docs/runbook.md#betastreamoutcomesstopped

      - alert: BetastreamGuardrails
        expr: sum by (namespace, job) (betastream_check_warnings{check="guardrails"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A guardrail is failed, or cannot be read, in {{ $value }} experiments."
          runbook: docs/runbook.md#betastreamguardrails

      - alert: BetastreamLateSuccesses
        expr: sum by (namespace, job) (betastream_check_warnings{check="late"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Successes after the window may change the result in {{ $value }} experiments."
          runbook: docs/runbook.md#betastreamlatesuccesses

      - alert: BetastreamStrays
        expr: sum by (namespace, job) (betastream_check_warnings{check="strays"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "There are stray arms in {{ $value }} experiments."
          runbook: docs/runbook.md#betastreamstrays

      - alert: BetastreamUnmatchedOutcomes
        expr: sum by (namespace, job) (betastream_check_warnings{check="unmatched"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Many outcomes match no enrolment, or are rejected, in {{ $value }} experiments."
          runbook: docs/runbook.md#betastreamunmatchedoutcomes

      - alert: BetastreamMemory
        # Units go to disk well before this, so what is left cannot.
        expr: betastream_memory_budget_bytes - process_resident_memory_bytes < 100 * 2 ^ 20
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of its memory budget left."
          runbook: docs/runbook.md#betastreammemory

      - alert: BetastreamDisk
        # A merge or a sweep writes its files before it deletes those that they replace.
        expr: betastream_disk_free_bytes < betastream_disk_bytes / 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left for its units."
          runbook: docs/runbook.md#betastreamdisk

      - alert: BetastreamForgottenUnitsReturn
        expr: sum by (namespace, job) (betastream_check_warnings{check="returning"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Forgotten units come back, and count again, in {{ $value }} experiments."
          runbook: docs/runbook.md#betastreamforgottenunitsreturn

      - alert: BetastreamDefinitionsRefused
        expr: betastream_definitions_valid == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has refused an edit of the definitions."
          runbook: docs/runbook.md#betastreamdefinitionsrefused

      - alert: BetastreamArmsNotStaying
        expr: |
          sum by (namespace, job) (rate(betastream_http_fallbacks_total[5m]))
          / sum by (namespace, job) (rate(betastream_http_assignments_total[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Units are being assigned without being looked up, so returning ones may change arm."
          runbook: docs/runbook.md#betastreamarmsnotstaying

      - alert: BetastreamAssignmentsNotLogged
        expr: betastream_http_waiting_events > 5000 or increase(betastream_http_dropped_events_total[15m]) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gives arms that it cannot log."
          runbook: docs/runbook.md#betastreamassignmentsnotlogged
