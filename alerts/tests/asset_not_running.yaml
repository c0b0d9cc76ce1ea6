rule_files: [../rules.yaml]
tests:
  - name: NatsStreamNotRunning waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="asset_not_running", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream", severity="critical"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsStreamNotRunning, eval_time: 270s, exp_alerts: []}
      - alertname: NatsStreamNotRunning
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: asset_not_running
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: critical
            exp_annotations:
              summary: "east: stream SHOP/ORDERS runs nowhere"
              description: >-
                Its servers are up and have not loaded it. Their logs say why. Do not delete the stream.
              runbook_url: http://localhost:7778/runbooks/asset_not_running
      - {alertname: NatsStreamNotRunning, eval_time: 11m, exp_alerts: []}
  - name: NatsAssetNotRunning waits 10m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="asset_not_running", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream", server_name="n2", severity="warning"}'
        values: 1x12 stale
    alert_rule_test:
      - {alertname: NatsAssetNotRunning, eval_time: 570s, exp_alerts: []}
      - alertname: NatsAssetNotRunning
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: asset_not_running
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: n2 does not run stream SHOP/ORDERS"
              description: "n2 is up and has not loaded it. Its log says why."
              runbook_url: http://localhost:7778/runbooks/asset_not_running
      - {alertname: NatsAssetNotRunning, eval_time: 16m, exp_alerts: []}
