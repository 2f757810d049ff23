# Each alert, once where it must stay quiet and once where it must fire. Values are a minute apart.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a short restart is not an outage
    interval: 1m
    input_series:
      - series: 'up{job="cougar", instance="a"}'
        values: 1 0 1 1 0+0x5
    alert_rule_test:
      - {alertname: CougarDown, eval_time: 2m, exp_alerts: []}
      - alertname: CougarDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: critical}
            exp_annotations:
              summary: a is down, or still recovering

  - name: two restarts pass, and the third does not
    interval: 1m
    input_series:
      - series: 'cougar_uptime_seconds{job="cougar", instance="a"}'
        values: 500 10 70 10 70 10
    alert_rule_test:
      - {alertname: CougarRestarting, eval_time: 4m, exp_alerts: []}
      - alertname: CougarRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: warning}
            exp_annotations:
              summary: a has restarted 3 times in 30 minutes

  - name: refusals count although they come and go
    interval: 1m
    input_series:
      - series: 'cougar_ingest_refusing{job="cougar", instance="a"}'
        values: 0 0 0 1 0 0 0 0 0 0 1 1 1 0 1 1 1 1 0 1 1
    alert_rule_test:
      - {alertname: CougarRefusingIngest, eval_time: 6m, exp_alerts: []}
      - alertname: CougarRefusingIngest
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: critical}
            exp_annotations:
              summary: a is refusing lines; `cougar status` says why

  - name: a store may fail for a moment
    interval: 1m
    input_series:
      - series: 'cougar_store_failing{job="cougar", instance="a"}'
        values: 1 1 0 1+0x10
    alert_rule_test:
      - {alertname: CougarStoreFailing, eval_time: 6m, exp_alerts: []}
      - alertname: CougarStoreFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: warning}
            exp_annotations:
              summary: a cannot use its store; `cougar status` has the error

  - name: checkpoints stop
    interval: 1m
    input_series:
      - series: 'cougar_checkpoint_age_seconds{job="cougar", instance="a"}'
        values: 5+60x15
    alert_rule_test:
      - {alertname: CougarCheckpointOld, eval_time: 9m, exp_alerts: []}
      - alertname: CougarCheckpointOld
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: warning}
            exp_annotations:
              summary: a has lines that have waited over 10 minutes for a checkpoint

  - name: unsaved lines fill one partition's log, of twelve
    interval: 1m
    input_series:
      - series: 'cougar_log_unsaved_ratio{job="cougar", instance="a"}'
        values: 0 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8 0.9
      - series: 'cougar_log_replay_bytes{job="cougar", instance="a"}'
        values: 0+100x10
      - series: 'cougar_log_limit_bytes{job="cougar", instance="a"}'
        values: 12000+0x10
    alert_rule_test:
      - {alertname: CougarLogFilling, eval_time: 5m, exp_alerts: []}
      - alertname: CougarLogFilling
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: critical}
            exp_annotations:
              summary: Unsaved lines take 90% of the log on a

  - name: a format changes in one stream, while another has only a few bad lines
    interval: 1m
    input_series:
      - series: 'cougar_lines_total{job="cougar", instance="a", stream="web", outcome="accepted"}'
        values: 0+90x30
      - series: 'cougar_lines_total{job="cougar", instance="a", stream="web", outcome="rejected"}'
        values: 0+10x30
      - series: 'cougar_lines_total{job="cougar", instance="a", stream="web", outcome="skipped"}'
        values: 0+5000x30
      - series: 'cougar_lines_total{job="cougar", instance="a", stream="app", outcome="accepted"}'
        values: 0+1000x30
      - series: 'cougar_lines_total{job="cougar", instance="a", stream="app", outcome="rejected"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: CougarLinesRejected, eval_time: 10m, exp_alerts: []}
      - alertname: CougarLinesRejected
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, stream: web, severity: warning}
            exp_annotations:
              summary: web is rejecting 10% of its lines

  - name: a stream falls silent, while another was never used
    interval: 1m
    input_series:
      - series: 'cougar_lines_total{job="cougar", instance="a", stream="web", outcome="accepted"}'
        values: 0+10x10 100+0x80
      - series: 'cougar_lines_total{job="cougar", instance="a", stream="app", outcome="accepted"}'
        values: 0+0x90
    alert_rule_test:
      - {alertname: CougarStreamSilent, eval_time: 60m, exp_alerts: []}
      - alertname: CougarStreamSilent
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, stream: web, severity: warning}
            exp_annotations:
              summary: web has had no lines for an hour

  - name: one stream is stuck, while another is catching up
    interval: 1m
    input_series:
      - series: 'cougar_source_lag_bytes{job="cougar", instance="a", stream="web"}'
        values: 200000000+0x30
      - series: 'cougar_source_lag_bytes{job="cougar", instance="a", stream="app"}'
        values: 900000000-10000000x30
    alert_rule_test:
      - {alertname: CougarSourcesBehind, eval_time: 10m, exp_alerts: []}
      - alertname: CougarSourcesBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, stream: web, severity: warning}
            exp_annotations:
              summary: The sources of web are 200MB behind, and not gaining

  - name: one request in ten is slow
    interval: 1m
    input_series:
      - series: 'cougar_ingest_duration_seconds_bucket{job="cougar", instance="a", le="2.5"}'
        values: 0+90x30
      - series: 'cougar_ingest_duration_seconds_bucket{job="cougar", instance="a", le="10.0"}'
        values: 0+100x30
      - series: 'cougar_ingest_duration_seconds_bucket{job="cougar", instance="a", le="+Inf"}'
        values: 0+100x30
    alert_rule_test:
      - {alertname: CougarIngestSlow, eval_time: 10m, exp_alerts: []}
      - alertname: CougarIngestSlow
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: warning}
            exp_annotations:
              summary: a takes over 2.5 s to acknowledge its slowest 1% of requests

  - name: a rule stops
    interval: 1m
    input_series:
      - series: 'cougar_rule_stopped{job="cougar", instance="a", rule="fraud"}'
        values: 0 0 1
    alert_rule_test:
      - {alertname: CougarRuleStopped, eval_time: 1m, exp_alerts: []}
      - alertname: CougarRuleStopped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, rule: fraud, severity: critical}
            exp_annotations:
              summary: The rule fraud has stopped; /v1/rules says why

  - name: a rule drops late events, and those of long ago do not count
    interval: 1m
    input_series:
      - series: 'cougar_rule_late_total{job="cougar", instance="a", rule="fraud"}'
        values: 7+0x11 9+0x15
    alert_rule_test:
      - {alertname: CougarRuleDropsLateEvents, eval_time: 11m, exp_alerts: []}
      - alertname: CougarRuleDropsLateEvents
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, rule: fraud, severity: warning}
            exp_annotations:
              summary: The rule fraud is dropping events that come too late
      - {alertname: CougarRuleDropsLateEvents, eval_time: 25m, exp_alerts: []}

  - name: one webhook is stuck, while another only has a queue
    interval: 1m
    input_series:
      - series: 'cougar_webhook_pending{job="cougar", instance="a", rule="fraud"}'
        values: 3+0x15
      - series: 'cougar_webhook_delivered_total{job="cougar", instance="a", rule="fraud"}'
        values: 7+0x15
      - series: 'cougar_webhook_pending{job="cougar", instance="a", rule="busy"}'
        values: 3+0x15
      - series: 'cougar_webhook_delivered_total{job="cougar", instance="a", rule="busy"}'
        values: 0+50x15
    alert_rule_test:
      - {alertname: CougarWebhookStuck, eval_time: 4m, exp_alerts: []}
      - alertname: CougarWebhookStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, rule: fraud, severity: warning}
            exp_annotations:
              summary: The webhook of fraud is taking no rows

  - name: an alert may wait for its sources, but must not stay broken
    interval: 1m
    input_series:
      - series: 'cougar_alert_error{job="cougar", instance="a", alert="silent"}'
        values: 1+0x5 0 1+0x12
    alert_rule_test:
      - {alertname: CougarAlertBroken, eval_time: 5m, exp_alerts: []}
      - alertname: CougarAlertBroken
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, alert: silent, severity: critical}
            exp_annotations:
              summary: The alert silent may be out of date; `cougar status` says why

  - name: one receiver is busy, and another is down
    interval: 1m
    input_series:
      - series: 'cougar_receiver_pending{job="cougar", instance="a", receiver="oncall"}'
        values: 3+0x15
      - series: 'cougar_receiver_delivered_total{job="cougar", instance="a", receiver="oncall"}'
        values: 7+0x15
      - series: 'cougar_receiver_pending{job="cougar", instance="a", receiver="busy"}'
        values: 3+0x15
      - series: 'cougar_receiver_delivered_total{job="cougar", instance="a", receiver="busy"}'
        values: 0+50x15
    alert_rule_test:
      - {alertname: CougarReceiverStuck, eval_time: 4m, exp_alerts: []}
      - alertname: CougarReceiverStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, receiver: oncall, severity: critical}
            exp_annotations:
              summary: The receiver oncall is taking no notices

  - name: old refusals pass, and new ones do not
    interval: 1m
    input_series:
      - series: 'cougar_receiver_dropped_total{job="cougar", instance="a", receiver="oncall"}'
        values: 2+0x4 3+0x4
      - series: 'cougar_webhook_dropped_total{job="cougar", instance="a", rule="fraud"}'
        values: 0+0x4 1+0x4
    alert_rule_test:
      - {alertname: CougarNoticesDropped, eval_time: 4m, exp_alerts: []}
      - alertname: CougarNoticesDropped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, receiver: oncall, severity: warning}
            exp_annotations:
              summary: Notices of oncall were given up; `cougar status` says why
          - exp_labels: {job: cougar, instance: a, rule: fraud, severity: warning}
            exp_annotations:
              summary: Notices of fraud were given up; `cougar status` says why

  - name: one topic's backlog clears, and another's grows
    interval: 1m
    input_series:
      - series: 'cougar_topic_lag_messages{job="cougar", instance="a", stream="old"}'
        values: 9000000-100000x20
      - series: 'cougar_topic_lag_messages{job="cougar", instance="a", stream="web"}'
        values: 2000000+100000x20
    alert_rule_test:
      - {alertname: CougarTopicBehind, eval_time: 10m, exp_alerts: []}
      - alertname: CougarTopicBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, stream: web, severity: warning}
            exp_annotations:
              summary: web is 4M messages behind its topic, and not gaining

  - name: a broker may restart, but a topic must not stay unread
    interval: 1m
    input_series:
      - series: 'cougar_topic_problem{job="cougar", instance="a", stream="web"}'
        values: 0 1 0 1+0x5
    alert_rule_test:
      - {alertname: CougarTopicTrouble, eval_time: 4m, exp_alerts: []}
      - alertname: CougarTopicTrouble
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, stream: web, severity: critical}
            exp_annotations:
              summary: web is missing messages of its topic; `cougar status` says why

  - name: partitions may be without an owner while they move
    interval: 1m
    input_series:
      - series: 'cougar_cluster_partitions{job="cougar", instance="a", state="serving"}'
        values: 12 8 12 8+0x5
      - series: 'cougar_cluster_partitions{job="cougar", instance="a", state="unowned"}'
        values: 0 4 0 4+0x5
    alert_rule_test:
      - {alertname: CougarPartitionsUnserved, eval_time: 4m, exp_alerts: []}
      - alertname: CougarPartitionsUnserved
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: critical}
            exp_annotations:
              summary: a can reach no owner for 4 partitions

  - name: ZooKeeper goes away
    interval: 1m
    input_series:
      - series: 'cougar_cluster_problems{job="cougar", instance="a"}'
        values: 0 1+0x5
    alert_rule_test:
      - {alertname: CougarClusterTrouble, eval_time: 2m, exp_alerts: []}
      - alertname: CougarClusterTrouble
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: cougar, instance: a, severity: warning}
            exp_annotations:
              summary: a has trouble with Kafka or ZooKeeper; /v1/cluster says which
