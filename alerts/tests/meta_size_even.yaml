rule_files: [../rules.yaml]
tests:
  - name: NatsMetaSizeEven waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_size_even", severity="warning"}'
        values: 1x32 stale
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x38
    alert_rule_test:
      - {alertname: NatsMetaSizeEven, eval_time: 29m, exp_alerts: []}
      - alertname: NatsMetaSizeEven
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_size_even
              nats_cluster: east
              severity: warning
            exp_annotations:
              summary: "east: the meta group has an even number of members"
              description: "It survives no more losses than it would with one server fewer."
              runbook_url: http://localhost:7778/runbooks/meta_size_even
      - {alertname: NatsMetaSizeEven, eval_time: 37m, exp_alerts: []}
