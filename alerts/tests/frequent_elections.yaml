rule_files: [../rules.yaml]
tests:
  - name: NatsFrequentElections waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="frequent_elections", severity="warning", kind="meta"}'
        values: 1x32 stale
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x38
    alert_rule_test:
      - {alertname: NatsFrequentElections, eval_time: 29m, exp_alerts: []}
      - alertname: NatsFrequentElections
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: frequent_elections
              nats_cluster: east
              kind: meta
              severity: warning
            exp_annotations:
              summary: "east: meta leaders keep changing"
              description: >-
                No orderly restart or rebalancing explains them. The status page names the server behind them,
                if there is one.
              runbook_url: http://localhost:7778/runbooks/frequent_elections
      - {alertname: NatsFrequentElections, eval_time: 37m, exp_alerts: []}
