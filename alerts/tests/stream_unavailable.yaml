rule_files: [../rules.yaml]
tests:
  - name: NatsStreamUnavailable waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="ORDERS"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsStreamUnavailable, eval_time: 4m, exp_alerts: []}
      - alertname: NatsStreamUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: stream_unavailable
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              severity: critical
            exp_annotations:
              summary: "east: stream SHOP/ORDERS is unavailable"
              description: >-
                No server that holds it answers. Bring those servers back with their disks. Do not peer-remove
                a server: that destroys its R1 streams.
              runbook_url: http://localhost:7778/runbooks/stream_unavailable
      - {alertname: NatsStreamUnavailable, eval_time: 10m, exp_alerts: []}

  - name: a durable consumer pages, and one that may be ephemeral does not
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="stream_unavailable", nats_cluster="east", server_name="nats-1", account="SHOP", stream="ORDERS", kind="consumer", severity="critical"}'
        values: 1x7
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="stream_unavailable", nats_cluster="east", server_name="nats-1", account="SHOP", stream="KV_state", kind="consumer", severity="warning"}'
        values: 1x7
    alert_rule_test:
      - alertname: NatsStreamUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: stream_unavailable
              nats_cluster: east
              server_name: nats-1
              account: SHOP
              stream: ORDERS
              kind: consumer
              severity: critical
            exp_annotations:
              summary: "east: a consumer of stream SHOP/ORDERS is unavailable"
              description: >-
                It is only on nats-1, which does not answer. Bring nats-1 back with its disk. Do not
                peer-remove a server: that destroys its R1 streams.
              runbook_url: http://localhost:7778/runbooks/stream_unavailable
