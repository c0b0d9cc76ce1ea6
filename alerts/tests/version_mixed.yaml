rule_files: [../rules.yaml]
tests:
  - name: NatsServerTooOld waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="version_mixed", nats_cluster="east", server_name="n2", severity="warning"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsServerTooOld, eval_time: 1770s, exp_alerts: []}
      - alertname: NatsServerTooOld
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: version_mixed
              nats_cluster: east
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: n2 is too old for a stream that it holds"
              description: "It does not know that stream's features, and must not lead it. Upgrade it."
              runbook_url: http://localhost:7778/runbooks/version_mixed
      - {alertname: NatsServerTooOld, eval_time: 49m, exp_alerts: []}
  - name: NatsVersionMixed waits 6h, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="version_mixed", nats_cluster="east", severity="info"}'
        values: 1x362 stale
    alert_rule_test:
      - {alertname: NatsVersionMixed, eval_time: 21570s, exp_alerts: []}
      - alertname: NatsVersionMixed
        eval_time: 360m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: version_mixed
              nats_cluster: east
              severity: info
            exp_annotations:
              summary: "east: the servers run different versions"
              description: "An upgrade may have stopped halfway."
              runbook_url: http://localhost:7778/runbooks/version_mixed
      - {alertname: NatsVersionMixed, eval_time: 379m, exp_alerts: []}
