rule_files: [../rules.yaml]
tests:
  - name: NatsMetaLeaderDisagreement waits 1m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_leader_disagreement", severity="critical"}'
        values: 1x3 stale
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x7
    alert_rule_test:
      - {alertname: NatsMetaLeaderDisagreement, eval_time: 0m, exp_alerts: []}
      - alertname: NatsMetaLeaderDisagreement
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_leader_disagreement
              nats_cluster: east
              severity: critical
            exp_annotations:
              summary: "east: more than one server claims to lead the meta group"
              description: >-
                A leader that is cut off gives up within 20 seconds, and this has lasted longer. Look
                for a partition.
              runbook_url: http://localhost:7778/runbooks/meta_leader_disagreement
      - {alertname: NatsMetaLeaderDisagreement, eval_time: 6m, exp_alerts: []}
