rule_files: [../rules.yaml]
tests:
  - name: one of two copies has a full disk, which is then cleared
    interval: 1m
    input_series:
      - series: 'nats_balance_state_writable{job="nats-balance", instance="a"}'
        values: 0x11 1x2
      - series: 'nats_balance_state_writable{job="nats-balance", instance="b"}'
        values: 1x14
    alert_rule_test:
      - {alertname: NatsBalanceStateUnwritable, eval_time: 9m, exp_alerts: []}
      - alertname: NatsBalanceStateUnwritable
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: warning
            exp_annotations:
              summary: "nats-balance: nats-balance cannot save its state"
              description: >-
                The monitoring goes on, but a restart would forget what happens meanwhile. Its status page
                gives the cause.
              runbook_url: http://localhost:7778/runbooks/state_unwritable
      - {alertname: NatsBalanceStateUnwritable, eval_time: 12m, exp_alerts: []}
