rule_files: [../rules.yaml]
tests:
  - name: NatsRouteMissing waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="route_missing", nats_cluster="east", server_name="n2", severity="warning"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsRouteMissing, eval_time: 270s, exp_alerts: []}
      - alertname: NatsRouteMissing
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: route_missing
              nats_cluster: east
              server_name: n2
              severity: warning
            exp_annotations:
              summary: "east: n2 cannot reach another server"
              description: >-
                Both sides are up. Restart no server meanwhile, because a third one may be all that connects
                them.
              runbook_url: http://localhost:7778/runbooks/route_missing
      - {alertname: NatsRouteMissing, eval_time: 12m, exp_alerts: []}
