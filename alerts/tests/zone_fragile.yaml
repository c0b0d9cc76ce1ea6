rule_files: [../rules.yaml]
tests:
  - name: NatsZoneFragile waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="zone_fragile", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsZoneFragile, eval_time: 29m, exp_alerts: []}
      - alertname: NatsZoneFragile
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: zone_fragile
              nats_cluster: east
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: warning
            exp_annotations:
              summary: "east: losing one zone would cost stream SHOP/ORDERS its quorum"
              description: >-
                The status page names the zone. `nats-balance what-if --lose-zone ZONE` lists everything that
                would stop.
              runbook_url: http://localhost:7778/runbooks/zone_fragile
      - {alertname: NatsZoneFragile, eval_time: 36m, exp_alerts: []}
