rule_files: [../rules.yaml]
tests:
  - name: down, then back
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x9 0x14 1x9
    alert_rule_test:
      - {alertname: NatsBalanceExporterDown, eval_time: 19m, exp_alerts: []}
      - alertname: NatsBalanceExporterDown
        eval_time: 21m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: critical
            exp_annotations:
              summary: "nats-balance: Prometheus cannot scrape nats-balance"
              description: >-
                Most scrapes of the last 10 minutes failed on every instance of the exporter, so JetStream
                alerts may fail to fire.
              runbook_url: http://localhost:7778/runbooks/exporter_down
      - {alertname: NatsBalanceExporterDown, eval_time: 28m, exp_alerts: []}

  - name: a crash loop
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 0 0 0 1 0 0 0 1 0 0 0 1 0 0 0 1
    alert_rule_test:
      - alertname: NatsBalanceExporterDown
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: critical
            exp_annotations:
              summary: "nats-balance: Prometheus cannot scrape nats-balance"
              description: >-
                Most scrapes of the last 10 minutes failed on every instance of the exporter, so JetStream
                alerts may fail to fire.
              runbook_url: http://localhost:7778/runbooks/exporter_down

  - name: a job of any name, once it has been seen
    interval: 1m
    input_series:
      - series: 'up{job="jetstream", instance="a"}'
        values: 1 0x20
      - series: 'nats_balance_build_info{job="jetstream", instance="a", version="1.0.0", python_version="3.11.7"}'
        values: 1 stale
      - series: 'up{job="node", instance="a"}'
        values: 0x20
    alert_rule_test:
      - alertname: NatsBalanceExporterDown
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: jetstream
              severity: critical
            exp_annotations:
              summary: "jetstream: Prometheus cannot scrape nats-balance"
              description: >-
                Most scrapes of the last 10 minutes failed on every instance of the exporter, so JetStream
                alerts may fail to fire.
              runbook_url: http://localhost:7778/runbooks/exporter_down

  - name: a move to another node that takes 6 minutes
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x9 0x5 1x20
    alert_rule_test:
      - {alertname: NatsBalanceExporterDown, eval_time: 15m, exp_alerts: []}
      - {alertname: NatsBalanceExporterDown, eval_time: 18m, exp_alerts: []}
      - {alertname: NatsBalanceExporterDown, eval_time: 20m, exp_alerts: []}
      - {alertname: NatsBalanceExporterDown, eval_time: 21m, exp_alerts: []}
      - {alertname: NatsBalanceExporterDown, eval_time: 22m, exp_alerts: []}

  - name: one of two copies
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 0x20
      - series: 'up{job="nats-balance", instance="b"}'
        values: 1x20
    alert_rule_test:
      - {alertname: NatsBalanceExporterDown, eval_time: 20m, exp_alerts: []}
