rule_files: [../rules.yaml]
tests:
  - name: one of two copies has a damaged file, which is then deleted
    interval: 1m
    input_series:
      - series: 'nats_balance_state_damaged_files{job="nats-balance", instance="a"}'
        values: 1x11 0x2
      - series: 'nats_balance_state_damaged_files{job="nats-balance", instance="b"}'
        values: 0x14
    alert_rule_test:
      - {alertname: NatsBalanceStateDamaged, eval_time: 9m, exp_alerts: []}
      - alertname: NatsBalanceStateDamaged
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: warning
            exp_annotations:
              summary: "nats-balance: nats-balance found its state file damaged"
              description: >-
                It has set that file aside and begun a new one, so it may not know what came before. Delete the
                damaged file to end this alert.
              runbook_url: http://localhost:7778/runbooks/state_damaged
      - {alertname: NatsBalanceStateDamaged, eval_time: 12m, exp_alerts: []}
