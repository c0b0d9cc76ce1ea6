rule_files: [../rules.yaml]
tests:
  - name: NatsLoadImbalance waits 30m, fires and resolves, and a forced finding raises nothing
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="load_imbalance", nats_cluster="east", server_name="n1", severity="warning"}'
        values: 1x32 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="load_imbalance", nats_cluster="east", server_name="n2", severity="info", forced="true"}'
        values: 1x60
    alert_rule_test:
      - {alertname: NatsLoadImbalance, eval_time: 29m, exp_alerts: []}
      - alertname: NatsLoadImbalance
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: load_imbalance
              nats_cluster: east
              server_name: n1
              severity: warning
            exp_annotations:
              summary: "east: n1 leads far more than the mean rate of messages"
              description: "`nats-balance plan --by load` shows the step-downs that spread them."
              runbook_url: http://localhost:7778/runbooks/load_imbalance
      - {alertname: NatsLoadImbalance, eval_time: 50m, exp_alerts: []}
