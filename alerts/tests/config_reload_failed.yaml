rule_files: [../rules.yaml]
tests:
  - name: refused, then fixed
    interval: 1m
    input_series:
      - series: 'nats_balance_config_last_reload_successful{job="nats-balance", instance="a"}'
        values: 0x11 1x2
    alert_rule_test:
      - {alertname: NatsBalanceConfigReloadFailed, eval_time: 9m, exp_alerts: []}
      - alertname: NatsBalanceConfigReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: warning
            exp_annotations:
              summary: "nats-balance: nats-balance refused its new config"
              description: >-
                The old config still runs, but the exporter will not start again with the new one.
              runbook_url: http://localhost:7778/runbooks/config_reload_failed
      - {alertname: NatsBalanceConfigReloadFailed, eval_time: 12m, exp_alerts: []}
