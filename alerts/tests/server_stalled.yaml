rule_files: [../rules.yaml]
tests:
  - name: NatsServerStalled waits 2m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="server_stalled", nats_cluster="east", server_name="n2", severity="warning"}'
        values: 1x4 stale
    alert_rule_test:
      - {alertname: NatsServerStalled, eval_time: 90s, exp_alerts: []}
      - alertname: NatsServerStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: server_stalled
              nats_cluster: east
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: n2 keeps stalling"
              description: "It answers nobody for seconds at a time, and its groups elect other leaders. The exporter's timeline has each stall."
              runbook_url: http://localhost:7778/runbooks/server_stalled
      - {alertname: NatsServerStalled, eval_time: 9m, exp_alerts: []}
