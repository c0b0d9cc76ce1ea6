rule_files: [../rules.yaml]
tests:
  - name: NatsServerNameConflict waits 1m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="server_name_conflict", nats_cluster="east", server_name="n2", severity="critical"}'
        values: 1x3 stale
    alert_rule_test:
      - {alertname: NatsServerNameConflict, eval_time: 30s, exp_alerts: []}
      - alertname: NatsServerNameConflict
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: server_name_conflict
              nats_cluster: east
              server_name: n2
              severity: critical
            exp_annotations:
              summary: "east: more than one server is named n2"
              description: "Raft takes them for one member, which can lose acknowledged messages. Stop the newer one."
              runbook_url: http://localhost:7778/runbooks/server_name_conflict
      - {alertname: NatsServerNameConflict, eval_time: 8m, exp_alerts: []}
