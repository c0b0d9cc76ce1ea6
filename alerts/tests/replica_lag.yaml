rule_files: [../rules.yaml]
tests:
  - name: NatsReplicaLag waits 15m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="replica_lag", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: 1x17 stale
    alert_rule_test:
      - {alertname: NatsReplicaLag, eval_time: 14m, exp_alerts: []}
      - alertname: NatsReplicaLag
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: replica_lag
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: stream SHOP/ORDERS has a replica that is far behind"
              description: "Check the free space, disk speed and network of that server."
              runbook_url: http://localhost:7778/runbooks/replica_lag
      - {alertname: NatsReplicaLag, eval_time: 21m, exp_alerts: []}
