rule_files: [../rules.yaml]
tests:
  - name: NatsAccountAlmostFull waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="account_pressure", nats_cluster="east", account="SHOP", storage="file", severity="critical"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsAccountAlmostFull, eval_time: 270s, exp_alerts: []}
      - alertname: NatsAccountAlmostFull
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: account_pressure
              nats_cluster: east
              account: SHOP
              storage: file
              severity: critical
            exp_annotations:
              summary: "east: account SHOP has used almost all of its file storage"
              description: "At the limit, every publish to its streams fails."
              runbook_url: http://localhost:7778/runbooks/account_pressure
      - {alertname: NatsAccountAlmostFull, eval_time: 10m, exp_alerts: []}

  - name: NatsAccountPressure waits 15m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="account_pressure", nats_cluster="east", account="SHOP", storage="file", severity="warning"}'
        values: 1x17 stale
    alert_rule_test:
      - {alertname: NatsAccountPressure, eval_time: 870s, exp_alerts: []}
      - alertname: NatsAccountPressure
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: account_pressure
              nats_cluster: east
              account: SHOP
              storage: file
              severity: warning
            exp_annotations:
              summary: "east: account SHOP is near its limit of file storage"
              description: "Raise the limit, or tighten the retention of its largest streams."
              runbook_url: http://localhost:7778/runbooks/account_pressure
      - {alertname: NatsAccountPressure, eval_time: 20m, exp_alerts: []}
