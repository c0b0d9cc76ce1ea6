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
              summary: "east: n1 does not answer the exporter"
              description: >-
                The status page says whether the other servers miss it too, which means that it is down.
                Balance cannot be judged meanwhile.
              runbook_url: http://localhost:7778/runbooks/server_unreachable
      - {alertname: NatsServerUnreachable, eval_time: 12m, exp_alerts: []}
