rule_files: [../rules.yaml]
tests:
  - name: held by one copy and then by the other, until it may go
    interval: 1m
    input_series:
      - series: 'nats_balance_guard_held_seconds{job="nats-balance-guard", instance="a", server_name="nats-1"}'
        values: 0+60x19 stale
      - series: 'nats_balance_guard_held_seconds{job="nats-balance-guard", instance="b", server_name="nats-1"}'
        values: _x19 0+60x15 stale
      - series: 'nats_balance_guard_held_seconds{job="nats-balance-guard", instance="a", server_name="nats-2"}'
        values: 0+60x5 stale
    alert_rule_test:
      - {alertname: NatsPodHeld, eval_time: 29m, exp_alerts: []}
      - alertname: NatsPodHeld
        eval_time: 31m
        exp_alerts:
          - exp_labels:
              job: nats-balance-guard
              server_name: nats-1
              severity: warning
            exp_annotations:
              summary: "nats-balance-guard: the pod of nats-1 has been held for 12m 0s"
              description: >-
                A drain or a rollout is waiting, because stopping that server is not safe. The guard's log has the
                reason.
              runbook_url: http://localhost:7778/runbooks/pod_held
      - {alertname: NatsPodHeld, eval_time: 39m, exp_alerts: []}
