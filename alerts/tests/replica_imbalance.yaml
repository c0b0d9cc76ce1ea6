rule_files: [../rules.yaml]
tests:
  - name: NatsReplicaImbalance waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="replica_imbalance", severity="warning", nats_cluster="east", server_name="n1", kind="stream"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsReplicaImbalance, eval_time: 29m, exp_alerts: []}
      - alertname: NatsReplicaImbalance
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: replica_imbalance
              nats_cluster: east
              server_name: n1
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: n1 holds far more or far fewer than the mean number of stream replicas"
              description: "`nats-balance plan --move-streams` shows which streams to move."
              runbook_url: http://localhost:7778/runbooks/replica_imbalance
      - {alertname: NatsReplicaImbalance, eval_time: 49m, exp_alerts: []}

  - name: skew that placement forces raises nothing
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="replica_imbalance", severity="info", nats_cluster="east", server_name="n1", kind="stream", forced="true"}'
        values: 1x35
    alert_rule_test:
      - {alertname: NatsReplicaImbalance, eval_time: 35m, exp_alerts: []}
