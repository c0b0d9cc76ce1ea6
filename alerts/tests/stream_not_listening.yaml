rule_files: [../rules.yaml]
tests:
  - name: NatsStreamNotListening waits 2m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{instance="a", job="nats-balance", check="stream_not_listening", nats_cluster="east", server_name="nats-1", account="SHOP", stream="ORDERS", kind="stream", severity="critical"}'
        values: 1x4 stale
    alert_rule_test:
      - {alertname: NatsStreamNotListening, eval_time: 90s, exp_alerts: []}
      - alertname: NatsStreamNotListening
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: stream_not_listening
              nats_cluster: east
              server_name: nats-1
              account: SHOP
              stream: ORDERS
              kind: stream
              severity: critical
            exp_annotations:
              summary: "east: stream SHOP/ORDERS accepts no messages"
              description: >-
                Its leader, nats-1, does not listen on its subjects, so publishers get "no responders". Step
                that leader down.
              runbook_url: http://localhost:7778/runbooks/stream_not_listening
      - {alertname: NatsStreamNotListening, eval_time: 7m, exp_alerts: []}
