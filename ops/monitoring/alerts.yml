# Prometheus rules for nodes that are scraped as the job `cougar`.
# docs/operations.md says what to do about each. Test with: promtool test rules alerts.test.yml
groups:
  - name: cougar
    rules:
      - alert: CougarDown
        expr: up{job="cougar"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or still recovering"

      - alert: CougarRestarting
        expr: resets(cougar_uptime_seconds[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in 30 minutes"

      - alert: CougarRefusingIngest
        expr: avg_over_time(cougar_ingest_refusing[5m]) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is refusing lines; `cougar status` says why"

      - alert: CougarStoreFailing
        expr: cougar_store_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store; `cougar status` has the error"

      # Raise the threshold if --checkpoint-every is over a few minutes.
      - alert: CougarCheckpointOld
        expr: cougar_checkpoint_age_seconds > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lines that have waited over 10 minutes for a checkpoint"

      # A full log is normal. What cannot be given up is the part that no checkpoint covers. In a cluster,
      # this is of the node's fullest partition.
      - alert: CougarLogFilling
        expr: cougar_log_unsaved_ratio > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Unsaved lines take {{ $value | humanizePercentage }} of the log on {{ $labels.instance }}"

      - alert: CougarLinesRejected
        expr: >
          sum without (outcome) (rate(cougar_lines_total{outcome="rejected"}[10m]))
          / sum without (outcome) (rate(cougar_lines_total{outcome!="skipped"}[10m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is rejecting {{ $value | humanizePercentage }} of its lines"

      # A dead tailer reports no lag, so silence is the only sign. Leave out streams that may rest.
      - alert: CougarStreamSilent
        expr: >
          sum without (outcome) (increase(cougar_lines_total[30m])) == 0
          and sum without (outcome) (increase(cougar_lines_total[1d])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has had no lines for an hour"

      - alert: CougarSourcesBehind
        expr: cougar_source_lag_bytes > 100e6 and deriv(cougar_source_lag_bytes[10m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The sources of {{ $labels.stream }} are {{ $value | humanize }}B behind, and not gaining"

      - alert: CougarTopicBehind
        expr: cougar_topic_lag_messages > 1e6 and deriv(cougar_topic_lag_messages[10m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is {{ $value | humanize }} messages behind its topic, and not gaining"

      - alert: CougarTopicTrouble
        expr: cougar_topic_problem == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} is missing messages of its topic; `cougar status` says why"

      - alert: CougarIngestSlow
        expr: histogram_quantile(0.99, rate(cougar_ingest_duration_seconds_bucket[5m])) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 2.5 s to acknowledge its slowest 1% of requests"

      - alert: CougarRuleStopped
        expr: cougar_rule_stopped == 1
        labels: {severity: critical}
        annotations:
          summary: "The rule {{ $labels.rule }} has stopped; /v1/rules says why"

      - alert: CougarRuleDropsLateEvents
        expr: increase(cougar_rule_late_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The rule {{ $labels.rule }} is dropping events that come too late"

      - alert: CougarWebhookStuck
        expr: cougar_webhook_pending > 0 and increase(cougar_webhook_delivered_total[5m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook of {{ $labels.rule }} is taking no rows"

      # After a start, an alert may wait 5 minutes for its sources.
      - alert: CougarAlertBroken
        expr: cougar_alert_error == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The alert {{ $labels.alert }} may be out of date; `cougar status` says why"

      - alert: CougarReceiverStuck
        expr: cougar_receiver_pending > 0 and increase(cougar_receiver_delivered_total[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The receiver {{ $labels.receiver }} is taking no notices"

      # What is refused is given up within seconds, so it never shows as stuck.
      - alert: CougarNoticesDropped
        expr: increase(cougar_receiver_dropped_total[10m]) > 0 or increase(cougar_webhook_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Notices of {{ $labels.receiver }}{{ $labels.rule }} were given up; `cougar status` says why"

      - alert: CougarPartitionsUnserved
        expr: sum without (state) (cougar_cluster_partitions{state!="serving"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can reach no owner for {{ $value }} partitions"

      - alert: CougarClusterTrouble
        expr: cougar_cluster_problems > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has trouble with Kafka or ZooKeeper; /v1/cluster says which"
