rule_files: [../rules.yaml]
tests:
  - name: NatsMetaQuorumAtRisk waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="critical", nats_cluster="east", server_name="n1"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsMetaQuorumAtRisk, eval_time: 4m, exp_alerts: []}
      - alertname: NatsMetaQuorumAtRisk
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_peer_lost
              nats_cluster: east
              server_name: n1
              severity: critical
            exp_annotations:
              summary: "east: meta peer n1 is lost, and one more loss would end quorum"
              description: >-
                Bring n1 back under its own name, and restart no other server until it has caught up.
              runbook_url: http://localhost:7778/runbooks/meta_peer_lost
      - {alertname: NatsMetaQuorumAtRisk, eval_time: 12m, exp_alerts: []}

  - name: NatsMetaPeerLost waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n1"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsMetaPeerLost, eval_time: 4m, exp_alerts: []}
      - alertname: NatsMetaPeerLost
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_peer_lost
              nats_cluster: east
              server_name: n1
              severity: warning
            exp_annotations:
              summary: "east: meta peer n1 is lost"
              description: "n1 is offline, silent or far behind. NATS does not replace it or its replicas."
              runbook_url: http://localhost:7778/runbooks/meta_peer_lost
      - {alertname: NatsMetaPeerLost, eval_time: 12m, exp_alerts: []}

  - name: a loss that leaves a server to spare does not page
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n1"}'
        values: 1x10
    alert_rule_test:
      - {alertname: NatsMetaQuorumAtRisk, eval_time: 10m, exp_alerts: []}
