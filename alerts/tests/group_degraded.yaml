rule_files: [../rules.yaml]
tests:
  - name: NatsGroupDegraded waits 15m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_degraded", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS", kind="consumer"}'
        values: 1x17 stale
    alert_rule_test:
      - {alertname: NatsGroupDegraded, eval_time: 14m, exp_alerts: []}
      - alertname: NatsGroupDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: group_degraded
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: consumer
              severity: warning
            exp_annotations:
              summary: "east: a consumer of stream SHOP/ORDERS is short of healthy replicas"
              description: "It survives fewer failures than it was set up for."
              runbook_url: http://localhost:7778/runbooks/group_degraded
      - {alertname: NatsGroupDegraded, eval_time: 21m, exp_alerts: []}

  - name: a server that keeps restarting does not hold it back
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_degraded", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: 1x25
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n1"}'
        values: 10 70 130 10 70 130 10 70 130 10 70 130 10 70 130 10 70 130 10 70 130 10 70 130 10 70 130
    alert_rule_test:
      - alertname: NatsGroupDegraded
        eval_time: 25m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: group_degraded
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: stream SHOP/ORDERS is short of healthy replicas"
              description: "It survives fewer failures than it was set up for."
              runbook_url: http://localhost:7778/runbooks/group_degraded

  - name: another server's restart does not resolve it
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_degraded", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: 1x25
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n1"}'
        values: 9000+60x17 10+60x6
    alert_rule_test:
      - alertname: NatsGroupDegraded
        eval_time: 19m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: group_degraded
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: stream SHOP/ORDERS is short of healthy replicas"
              description: "It survives fewer failures than it was set up for."
              runbook_url: http://localhost:7778/runbooks/group_degraded
      - alertname: NatsGroupDegraded
        eval_time: 21m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: group_degraded
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: stream SHOP/ORDERS is short of healthy replicas"
              description: "It survives fewer failures than it was set up for."
              runbook_url: http://localhost:7778/runbooks/group_degraded
