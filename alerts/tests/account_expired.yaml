rule_files: [../rules.yaml]
tests:
  - name: NatsAccountExpired waits 1m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="account_expired", nats_cluster="east", account="SHOP", severity="critical"}'
        values: 1x3 stale
    alert_rule_test:
      - {alertname: NatsAccountExpired, eval_time: 30s, exp_alerts: []}
      - alertname: NatsAccountExpired
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: account_expired
              nats_cluster: east
              account: SHOP
              severity: critical
            exp_annotations:
              summary: "east: account SHOP has expired"
              description: >-
                Its clients cannot connect. Renew its JWT, and restart no server before that: it would not load
                the account's streams.
              runbook_url: http://localhost:7778/runbooks/account_expired
      - {alertname: NatsAccountExpired, eval_time: 6m, exp_alerts: []}
