rule_files: [../rules.yaml]
tests:
  - name: several unknown checks make one alert
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x25
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="leader_imbalance", status="unknown", nats_cluster="east"}'
        values: 1x16 0x8
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="storage_skew", status="unknown", nats_cluster="east"}'
        values: 1x16 0x8
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="jetstream_disabled", status="unknown"}'
        values: 1x16 0x8
    alert_rule_test:
      - {alertname: NatsBalanceCannotJudge, eval_time: 14m, exp_alerts: []}
      - alertname: NatsBalanceCannotJudge
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              nats_cluster: east
              severity: warning
            exp_annotations:
              summary: "east: some checks cannot be judged"
              description: >-
                Checks that cannot be judged: 2. Their alerts cannot fire meanwhile. The status page gives the
                reason for each.
              runbook_url: http://localhost:7778/runbooks/cannot_judge
      - {alertname: NatsBalanceCannotJudge, eval_time: 22m, exp_alerts: []}

  - name: another copy can judge
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x20
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="storage_skew", status="unknown", nats_cluster="east"}'
        values: 1x20
      - series: 'nats_balance_server_up{job="nats-balance", instance="b", nats_cluster="east", server_name="n0"}'
        values: 1x20
      - series: 'nats_balance_check_status{job="nats-balance", instance="b", check="storage_skew", status="unknown", nats_cluster="east"}'
        values: 0x20
    alert_rule_test:
      - {alertname: NatsBalanceCannotJudge, eval_time: 20m, exp_alerts: []}
