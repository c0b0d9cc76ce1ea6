rule_files: [../rules.yaml]
tests:
  - name: NatsMetaSizeDecreased waits 2m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_size_decreased", severity="critical"}'
        values: 1x4 stale
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x8
    alert_rule_test:
      - {alertname: NatsMetaSizeDecreased, eval_time: 1m, exp_alerts: []}
      - alertname: NatsMetaSizeDecreased
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_size_decreased
              nats_cluster: east
              severity: critical
            exp_annotations:
              summary: "east: the meta group has too few members"
              description: >-
                A server was removed from the meta group, which a crash does not do. If that was meant, set
                checks.meta_size_decreased.expected_peers to the new size.
              runbook_url: http://localhost:7778/runbooks/meta_size_decreased
      - {alertname: NatsMetaSizeDecreased, eval_time: 7m, exp_alerts: []}
