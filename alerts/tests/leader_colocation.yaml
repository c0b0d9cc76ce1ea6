rule_files: [../rules.yaml]
tests:
  - name: NatsLeaderColocation waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="leader_colocation", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsLeaderColocation, eval_time: 29m, exp_alerts: []}
      - alertname: NatsLeaderColocation
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: leader_colocation
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              severity: warning
            exp_annotations:
              summary: "east: the leader of stream SHOP/ORDERS also leads most of its consumers"
              description: "`nats-balance plan` lists the step-downs that spread them."
              runbook_url: http://localhost:7778/runbooks/leader_colocation
      - {alertname: NatsLeaderColocation, eval_time: 49m, exp_alerts: []}

  - name: a stream with few consumers raises nothing
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="leader_colocation", severity="info", nats_cluster="east", account="SHOP", stream="ORDERS"}'
        values: 1x35
    alert_rule_test:
      - {alertname: NatsLeaderColocation, eval_time: 35m, exp_alerts: []}
