rule_files: [../rules.yaml]
tests:
  - name: NatsMirrorStalled waits 15m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="mirror_stalled", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream", severity="warning"}'
        values: 1x17 stale
    alert_rule_test:
      - {alertname: NatsMirrorStalled, eval_time: 870s, exp_alerts: []}
      - alertname: NatsMirrorStalled
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: mirror_stalled
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: stream SHOP/ORDERS has stopped following its origin"
              description: "It may still report no lag. The status page names the origin and the cause."
              runbook_url: http://localhost:7778/runbooks/mirror_stalled
      - {alertname: NatsMirrorStalled, eval_time: 21m, exp_alerts: []}
