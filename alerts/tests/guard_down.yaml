rule_files: [../rules.yaml]
tests:
  - name: one copy fails, then both, and then one is back
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance-guard", instance="a"}'
        values: 1x4 0x35
      - series: 'up{job="nats-balance-guard", instance="b"}'
        values: 1x14 0x14 1x10
    alert_rule_test:
      - {alertname: NatsBalanceGuardDown, eval_time: 19m, exp_alerts: []}
      - alertname: NatsBalanceGuardDown
        eval_time: 21m
        exp_alerts: &down
          - exp_labels:
              job: nats-balance-guard
              severity: warning
            exp_annotations:
              summary: "nats-balance-guard: the guard is down"
              description: >-
                Drains and rollouts stop NATS pods without asking. With failurePolicy Fail, they cannot stop any.
              runbook_url: http://localhost:7778/runbooks/guard_down
      - {alertname: NatsBalanceExporterDown, eval_time: 29m, exp_alerts: []}
      - {alertname: NatsBalanceExporterStale, eval_time: 14m, exp_alerts: []}
      - {alertname: NatsBalanceGuardDown, eval_time: 33m, exp_alerts: []}

  - name: its last pod has gone
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance-guard", instance="a"}'
        values: 1x4 stale
    alert_rule_test:
      - {alertname: NatsBalanceGuardDown, eval_time: 11m, exp_alerts: *down}

  - name: there has never been a guard
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x20
      - series: 'up{job="other-guard", instance="a"}'
        values: 0x20
    alert_rule_test:
      - {alertname: NatsBalanceGuardDown, eval_time: 20m, exp_alerts: []}
