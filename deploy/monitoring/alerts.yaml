# Prometheus alert rules. Name this file in rule_files. The thresholds are starting points.
groups:
  - name: pi-harness
    rules:
      - alert: PiHarnessCheckpointDown
        expr: absent(pi_harness_queue_depth >= 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No checkpoint service can read the database.
          description: No task moves until one can. Check Postgres, and then the checkpoint service's log.
      - alert: PiHarnessOrchestratorsDown
        expr: absent(pi_harness_streams_owned)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No orchestrator is up.
          description: Tasks wait, and go on when one starts.
      - alert: PiHarnessExecutorsDown
        expr: absent(pi_harness_executor_attachments)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No executor is up.
          description: Tasks wait at their next tool call, and go on when one starts.
      - alert: PiHarnessQueueNotDraining
        expr: max(min_over_time(pi_harness_queue_depth[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Work is waiting for an orchestrator.
          description: Check NATS, or add orchestrators.
      - alert: PiHarnessSlowCommits
        expr: histogram_quantile(0.99, sum by (le) (rate(pi_harness_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits are slow.
          description: Every step waits for one. Look at the database's disk and load.
      - alert: PiHarnessRepeatedTakeovers
        expr: sum(increase(pi_harness_takeovers_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Orchestrators keep dying with work in hand.
          description: Read their logs, and look for memory limits.
      - alert: PiHarnessTasksFailing
        expr: >-
          sum(increase(pi_harness_tasks_ended_total{state="TASK_STATE_FAILED"}[30m])) > 2
          and sum(rate(pi_harness_tasks_ended_total{state="TASK_STATE_FAILED"}[30m])) / sum(rate(pi_harness_tasks_ended_total[30m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of tasks are failing.
          description: The console's audit page and `pi-harness stats` give the reasons.
      - alert: PiHarnessRetrying
        expr: sum(increase(pi_harness_retries_total{action="retry"}[5m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Steps keep being retried.
          description: A model provider is failing, or a pool has no executor. `pi-harness list --state waiting` shows the tasks.
      - alert: PiHarnessGatewayErrors
        expr: >-
          sum(rate(pi_harness_gateway_requests_total{code=~"Internal|Unavailable"}[5m])) / sum(rate(pi_harness_gateway_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of API calls fail inside the server.
          description: The gateway's log has the causes.
      - alert: PiHarnessAlertExportFailing
        expr: sum(increase(pi_harness_alert_exports_total{outcome="failed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Alerts are not reaching their file or webhook.
          description: They are kept and tried again. The orchestrator's log has the cause.
