rule_files: [../rules.yaml]
tests:
  - name: NatsMoveStuck waits 1m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="move_stuck", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream", severity="warning"}'
        values: 1x3 stale
    alert_rule_test:
      - {alertname: NatsMoveStuck, eval_time: 30s, exp_alerts: []}
      - alertname: NatsMoveStuck
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: move_stuck
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: the move of stream SHOP/ORDERS has made no progress"
              description: "It may be a replica short until the move ends. Read the runbook before you cancel it."
              runbook_url: http://localhost:7778/runbooks/move_stuck
      - {alertname: NatsMoveStuck, eval_time: 6m, exp_alerts: []}
