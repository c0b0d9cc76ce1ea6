rule_files: [../rules.yaml]
tests:
  - name: never found
    interval: 1m
    input_series:
      - series: 'up{job="node", instance="a"}'
        values: 1x15
    alert_rule_test:
      - {alertname: NatsBalanceExporterAbsent, eval_time: 9m, exp_alerts: []}
      - alertname: NatsBalanceExporterAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              severity: critical
            exp_annotations:
              summary: "nats-balance: Prometheus has no exporter to scrape"
              description: "The target has gone or was never found, so no JetStream alert can fire."
              runbook_url: http://localhost:7778/runbooks/exporter_absent

  - name: the only system goes
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x2 stale
    alert_rule_test:
      - {alertname: NatsBalanceExporterAbsent, eval_time: 12m, exp_alerts: []}
      - alertname: NatsBalanceExporterAbsent
        eval_time: 13m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: critical
            exp_annotations:
              summary: "nats-balance: Prometheus has no exporter to scrape"
              description: "The target has gone or was never found, so no JetStream alert can fire."
              runbook_url: http://localhost:7778/runbooks/exporter_absent

  - name: one of two systems goes
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a", cluster="eu"}'
        values: 1x2 stale
      - series: 'up{job="nats-balance", instance="a", cluster="us"}'
        values: 1x15
    alert_rule_test:
      - alertname: NatsBalanceExporterAbsent
        eval_time: 13m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              cluster: eu
              severity: critical
            exp_annotations:
              summary: "nats-balance: Prometheus has no exporter to scrape"
              description: "The target has gone or was never found, so no JetStream alert can fire."
              runbook_url: http://localhost:7778/runbooks/exporter_absent

  - name: a new pod with new labels takes over
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a", helm_sh_chart="one"}'
        values: 1x2 stale
      - series: 'up{job="nats-balance", instance="b", helm_sh_chart="two"}'
        values: _x4 1x15
    alert_rule_test:
      - {alertname: NatsBalanceExporterAbsent, eval_time: 18m, exp_alerts: []}
