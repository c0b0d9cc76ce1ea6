rule_files: [../rules.yaml]
tests:
  - name: silent for 15 minutes, then back
    interval: 1m
    input_series:
      - series: 'nats_balance_target_up{job="nats-balance", instance="a", target="http://n1:8222"}'
        values: 0x16 1x5
    alert_rule_test:
      - {alertname: NatsBalanceTargetDown, eval_time: 14m, exp_alerts: []}
      - alertname: NatsBalanceTargetDown
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              target: http://n1:8222
              severity: warning
            exp_annotations:
              summary: "nats-balance: nothing answers at http://n1:8222"
              description: "Bring the server back, or remove the target if it is gone for good."
              runbook_url: http://localhost:7778/runbooks/target_down
      - {alertname: NatsBalanceTargetDown, eval_time: 20m, exp_alerts: []}
