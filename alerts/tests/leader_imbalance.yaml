rule_files: [../rules.yaml]
tests:
  - name: NatsLeaderImbalance waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="leader_imbalance", severity="warning", nats_cluster="east", server_name="n1", kind="stream"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsLeaderImbalance, eval_time: 29m, exp_alerts: []}
      - alertname: NatsLeaderImbalance
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: leader_imbalance
              nats_cluster: east
              server_name: n1
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: n1 is far from its fair share of stream leaders"
              description: "`nats-balance plan` lists the fewest step-downs that even this out."
              runbook_url: http://localhost:7778/runbooks/leader_imbalance
      - {alertname: NatsLeaderImbalance, eval_time: 49m, exp_alerts: []}

  - name: a restart does not resolve it
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="leader_imbalance", severity="warning", nats_cluster="east", server_name="n1", kind="stream"}'
        values: 1x31 stale _x4 1x5
    alert_rule_test:
      - alertname: NatsLeaderImbalance
        eval_time: 36m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: leader_imbalance
              nats_cluster: east
              server_name: n1
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: n1 is far from its fair share of stream leaders"
              description: "`nats-balance plan` lists the fewest step-downs that even this out."
              runbook_url: http://localhost:7778/runbooks/leader_imbalance
