rule_files: [../rules.yaml]
tests:
  - name: NatsRaftBacklog waits 10m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="raft_backlog", nats_cluster="east", server_name="n2", severity="warning"}'
        values: 1x12 stale
    alert_rule_test:
      - {alertname: NatsRaftBacklog, eval_time: 570s, exp_alerts: []}
      - alertname: NatsRaftBacklog
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: raft_backlog
              nats_cluster: east
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: n2 is behind with its Raft groups"
              description: "The backlog stays high or keeps growing. The status page names the group."
              runbook_url: http://localhost:7778/runbooks/raft_backlog
      - {alertname: NatsRaftBacklog, eval_time: 17m, exp_alerts: []}
