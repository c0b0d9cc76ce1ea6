rule_files: [../rules.yaml]
tests:
  - name: NatsServerUnreachable waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="server_unreachable", severity="warning", nats_cluster="east", server_name="n1"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsServerUnreachable, eval_time: 4m, exp_alerts: []}
      - alertname: NatsServerUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: server_unreachable
              nats_cluster: east
              server_name: n1
              severity: warning
            exp_annotations:
              summary: "east: the exporter cannot read n1"
              description: >-
                Balance cannot be judged meanwhile. The status page says whether the peers miss it too.
              runbook_url: http://localhost:7778/runbooks/server_unreachable
      - {alertname: NatsServerUnreachable, eval_time: 12m, exp_alerts: []}
