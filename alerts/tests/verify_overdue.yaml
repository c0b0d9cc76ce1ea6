rule_files: [../rules.yaml]
tests:
  - name: NatsVerifyOverdue waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="verify_overdue", account="SHOP", stream="ORDERS", kind="stream", severity="warning"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsVerifyOverdue, eval_time: 29m, exp_alerts: []}
      - alertname: NatsVerifyOverdue
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: verify_overdue
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "nats-balance: the verification of stream SHOP/ORDERS is overdue"
              description: >-
                Damage that changes no message count would go unnoticed. The status page says what is in the
                way.
              runbook_url: http://localhost:7778/runbooks/verify_overdue
      - {alertname: NatsVerifyOverdue, eval_time: 37m, exp_alerts: []}
