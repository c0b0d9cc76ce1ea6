rule_files: [../rules.yaml]
tests:
  - name: NatsGroupLeaderless waits 1m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_leaderless", severity="critical", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: 1x3 stale
    alert_rule_test:
      - {alertname: NatsGroupLeaderless, eval_time: 0m, exp_alerts: []}
      - alertname: NatsGroupLeaderless
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: group_leaderless
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: critical
            exp_annotations:
              summary: "east: stream SHOP/ORDERS has no leader"
              description: "It does no work until a majority of its servers can elect one."
              runbook_url: http://localhost:7778/runbooks/group_leaderless
      - {alertname: NatsGroupLeaderless, eval_time: 6m, exp_alerts: []}
