rule_files: [../rules.yaml]
tests:
  - name: polls stop
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x20
      - series: 'nats_balance_last_poll_timestamp_seconds{job="nats-balance", instance="a"}'
        values: 0+60x5 300x14
    alert_rule_test:
      - {alertname: NatsBalanceExporterStale, eval_time: 13m, exp_alerts: []}
      - alertname: NatsBalanceExporterStale
        eval_time: 16m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: critical
            exp_annotations:
              summary: "nats-balance: nats-balance has stopped polling"
              description: "It answers scrapes, but no instance has finished a poll for 10 minutes."
              runbook_url: http://localhost:7778/runbooks/exporter_stale

  - name: the first poll never ends
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x20
    alert_rule_test:
      - alertname: NatsBalanceExporterStale
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: critical
            exp_annotations:
              summary: "nats-balance: nats-balance has stopped polling"
              description: "It answers scrapes, but no instance has finished a poll for 10 minutes."
              runbook_url: http://localhost:7778/runbooks/exporter_stale

  - name: another copy still polls, though its clock is wrong
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x20
      - series: 'nats_balance_last_poll_timestamp_seconds{job="nats-balance", instance="a"}'
        values: 0x20
      - series: 'up{job="nats-balance", instance="b"}'
        values: 1x20
      - series: 'nats_balance_last_poll_timestamp_seconds{job="nats-balance", instance="b"}'
        values: -9000+60x20
    alert_rule_test:
      - {alertname: NatsBalanceExporterStale, eval_time: 20m, exp_alerts: []}
