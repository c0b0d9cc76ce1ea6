rule_files: [../rules.yaml]
tests:
  - name: NatsApiBacklog waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="api_backlog", nats_cluster="east", server_name="n2", severity="warning"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsApiBacklog, eval_time: 270s, exp_alerts: []}
      - alertname: NatsApiBacklog
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: api_backlog
              nats_cluster: east
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: n2 does not keep up with the JetStream API"
              description: "Creating streams and consumers, and asking about them, may time out."
              runbook_url: http://localhost:7778/runbooks/api_backlog
      - {alertname: NatsApiBacklog, eval_time: 12m, exp_alerts: []}
