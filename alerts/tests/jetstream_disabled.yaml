rule_files: [../rules.yaml]
tests:
  - name: NatsJetStreamDisabled waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="jetstream_disabled", severity="critical", nats_cluster="east", server_name="n1"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsJetStreamDisabled, eval_time: 4m, exp_alerts: []}
      - alertname: NatsJetStreamDisabled
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: jetstream_disabled
              nats_cluster: east
              server_name: n1
              severity: critical
            exp_annotations:
              summary: "east: n1 runs with JetStream off"
              description: "None of the replicas on n1 work. A full disk is a likely cause; read its log."
              runbook_url: http://localhost:7778/runbooks/jetstream_disabled
      - {alertname: NatsJetStreamDisabled, eval_time: 12m, exp_alerts: []}
