rule_files: [../rules.yaml]
tests:
  - name: two exporters with different targets
    interval: 1m
    input_series:
      - series: 'nats_balance_build_info{job="nats-balance", instance="a", version="1.0.0", python_version="3.11.7"}'
        values: 1x30
      - series: 'nats_balance_target_up{job="nats-balance", instance="a", target="eu:8222"}'
        values: 1x30
      - series: 'nats_balance_build_info{job="nats-balance", instance="b", version="1.0.0", python_version="3.11.7"}'
        values: 1x30
      - series: 'nats_balance_target_up{job="nats-balance", instance="b", target="us:8222"}'
        values: 1x30
    alert_rule_test:
      - {alertname: NatsBalanceSystemsMixed, eval_time: 29m, exp_alerts: []}
      - alertname: NatsBalanceSystemsMixed
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: warning
            exp_annotations:
              summary: "nats-balance: exporters with different targets have the same labels"
              description: >-
                The rules take them for instances of one exporter, so one system can hide another's outage.
                Give each system its own job or nats_system label.
              runbook_url: http://localhost:7778/runbooks/systems_mixed

  - name: two copies
    interval: 1m
    input_series:
      - series: 'nats_balance_build_info{job="nats-balance", instance="a", version="1.0.0", python_version="3.11.7"}'
        values: 1x30
      - series: 'nats_balance_target_up{job="nats-balance", instance="a", target="eu:8222"}'
        values: 1x30
      - series: 'nats_balance_build_info{job="nats-balance", instance="b", version="1.0.0", python_version="3.11.7"}'
        values: 1x30
      - series: 'nats_balance_target_up{job="nats-balance", instance="b", target="eu:8222"}'
        values: 1x30
    alert_rule_test:
      - {alertname: NatsBalanceSystemsMixed, eval_time: 30m, exp_alerts: []}
