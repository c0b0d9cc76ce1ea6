rule_files: [../rules.yaml]
tests:
  - name: NatsPlacementHeadroom waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="placement_headroom", nats_cluster="east", server_name="n1", storage="file", severity="warning"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsPlacementHeadroom, eval_time: 1770s, exp_alerts: []}
      - alertname: NatsPlacementHeadroom
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: placement_headroom
              nats_cluster: east
              server_name: n1
              storage: file
              severity: warning
            exp_annotations:
              summary: "east: n1 has little room for new file streams"
              description: "At the limit, NATS places nothing more on n1, and cannot move a lost replica there."
              runbook_url: http://localhost:7778/runbooks/placement_headroom
      - {alertname: NatsPlacementHeadroom, eval_time: 35m, exp_alerts: []}
