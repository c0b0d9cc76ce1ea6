rule_files: [../rules.yaml]
tests:
  - name: the size falls between two pods
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x70
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="a"}'
        values: 5x2 stale
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="a"}'
        values: 1x2 stale
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="b"}'
        values: _x5 4x65
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="b"}'
        values: _x5 1x65
      - series: 'nats_balance_check_status{job="nats-balance", instance="b", check="meta_size_decreased", status="ok"}'
        values: _x5 1x65
    alert_rule_test:
      - {alertname: NatsMetaSizeDecreasedUnseen, eval_time: 9m, exp_alerts: []}
      - alertname: NatsMetaSizeDecreasedUnseen
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              nats_cluster: east
              severity: critical
            exp_annotations:
              summary: "east: the meta group has shrunk to 4 members"
              description: >-
                Prometheus saw more members in the last hour, and the exporter has restarted since. If the
                removal was meant, set checks.meta_size_decreased.expected_peers to the new size.
              runbook_url: http://localhost:7778/runbooks/meta_size_decreased_unseen
      - {alertname: NatsMetaSizeDecreasedUnseen, eval_time: 66m, exp_alerts: []}

  - name: the operator has set the new size
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x70
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="a"}'
        values: 5x2 stale
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="a"}'
        values: 1x2 stale
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="b"}'
        values: _x5 4x65
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="b"}'
        values: _x5 1x65
      - series: 'nats_balance_check_status{job="nats-balance", instance="b", check="meta_size_decreased", status="ok"}'
        values: _x5 1x65
      - series: 'nats_balance_meta_peers_expected{job="nats-balance", instance="b"}'
        values: _x5 4x65
    alert_rule_test:
      - {alertname: NatsMetaSizeDecreasedUnseen, eval_time: 15m, exp_alerts: []}

  - name: the exporter reports the fall itself
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x70
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="a"}'
        values: 5x2 stale
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="a"}'
        values: 1x2 stale
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="b"}'
        values: _x5 4x65
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="b"}'
        values: _x5 1x65
      - series: 'nats_balance_check_status{job="nats-balance", instance="b", check="meta_size_decreased", status="ok"}'
        values: _x5 0x65
    alert_rule_test:
      - {alertname: NatsMetaSizeDecreasedUnseen, eval_time: 15m, exp_alerts: []}

  - name: the larger size was a guess without a leader
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x70
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="a"}'
        values: 5x2 stale
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="a"}'
        values: 0x2 stale
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="b"}'
        values: _x5 4x65
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="b"}'
        values: _x5 1x65
      - series: 'nats_balance_check_status{job="nats-balance", instance="b", check="meta_size_decreased", status="ok"}'
        values: _x5 1x65
    alert_rule_test:
      - {alertname: NatsMetaSizeDecreasedUnseen, eval_time: 15m, exp_alerts: []}
