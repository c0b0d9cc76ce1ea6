rule_files: [../rules.yaml]
tests:
  - name: NatsReplicaDiverged waits 10m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="replica_diverged", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream", server_name="n2", severity="warning"}'
        values: 1x12 stale
    alert_rule_test:
      - {alertname: NatsReplicaDiverged, eval_time: 570s, exp_alerts: []}
      - alertname: NatsReplicaDiverged
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: replica_diverged
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: the copy on n2 of stream SHOP/ORDERS differs from the others"
              description: >-
                It will not catch up by itself. The status page says how it differs, and whether messages are
                at risk. Ask can-restart before you restart any server.
              runbook_url: http://localhost:7778/runbooks/replica_diverged
      - {alertname: NatsReplicaDiverged, eval_time: 16m, exp_alerts: []}

  - name: acknowledged messages that pile up during an upgrade raise no alert
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="replica_diverged", nats_cluster="east", account="SHOP", stream="JOBS", kind="stream", server_name="n2", severity="info"}'
        values: 1x30
    alert_rule_test:
      - {alertname: NatsReplicaDiverged, eval_time: 30m, exp_alerts: []}
