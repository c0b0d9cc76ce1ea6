rule_files: [../rules.yaml]
tests:
  - name: NatsSequenceRegressed waits 2m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="sequence_regressed", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream", server_name="n2", severity="warning"}'
        values: 1x4 stale
    alert_rule_test:
      - {alertname: NatsSequenceRegressed, eval_time: 90s, exp_alerts: []}
      - alertname: NatsSequenceRegressed
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: sequence_regressed
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: stream SHOP/ORDERS has lost its newest messages on n2"
              description: "Their sequences will be used again, and its consumers may skip the new messages."
              runbook_url: http://localhost:7778/runbooks/sequence_regressed
      - {alertname: NatsSequenceRegressed, eval_time: 8m, exp_alerts: []}
  - name: an R1 memory stream that a restart has emptied raises nothing
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="sequence_regressed", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream", server_name="n2", severity="info"}'
        values: 1x30
    alert_rule_test:
      - {alertname: NatsSequenceRegressed, eval_time: 20m, exp_alerts: []}
