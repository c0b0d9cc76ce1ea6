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
                No server that holds it answers. Bring the server back with its disk; peer-remove
                destroys an R1 stream.
              runbook_url: http://localhost:7778/runbooks/stream_unavailable
      - {alertname: NatsStreamUnavailable, eval_time: 10m, exp_alerts: []}
