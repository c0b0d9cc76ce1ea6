rule_files: [../rules.yaml]
tests:
  - name: nine servers restart in turn, 4 minutes each with no pause between
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x60
      - series: 'nats_balance_last_poll_timestamp_seconds{job="nats-balance", instance="a"}'
        values: 0+60x60
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown"}'
        values: 0x60
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 9000+60x0 stale _x3 10+60x55
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n0"}'
        values: _x1 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n1"}'
        values: 9000+60x4 stale _x3 10+60x51
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n1"}'
        values: _x5 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n2"}'
        values: 9000+60x8 stale _x3 10+60x47
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n2"}'
        values: _x9 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n3"}'
        values: 9000+60x12 stale _x3 10+60x43
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n3"}'
        values: _x13 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n4"}'
        values: 9000+60x16 stale _x3 10+60x39
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n4"}'
        values: _x17 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n5"}'
        values: 9000+60x20 stale _x3 10+60x35
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n5"}'
        values: _x21 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n6"}'
        values: 9000+60x24 stale _x3 10+60x31
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n6"}'
        values: _x25 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n7"}'
        values: 9000+60x28 stale _x3 10+60x27
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n7"}'
        values: _x29 1x3 stale
      - series: 'nats_balance_server_uptime_seconds{job="nats-balance", instance="a", nats_cluster="east", server_name="n8"}'
        values: 9000+60x32 stale _x3 10+60x23
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", nats_cluster="east", server_name="n8"}'
        values: _x33 1x3 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_degraded", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: _ 1x35 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="replica_lag", severity="warning", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: _ 1x35 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="zone_fragile", severity="warning", nats_cluster="east", kind="meta"}'
        values: _ 1x35 stale
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="leader_imbalance", status="unknown", nats_cluster="east"}'
        values: 0 1x35 0x23
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_no_leader", severity="critical"}'
        values: _x5 1 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_leaderless", severity="critical", nats_cluster="east", account="SHOP", stream="ORDERS", kind="stream"}'
        values: _x9 1 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="ORDERS"}'
        values: _x5 1x3 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[60m])
        eval_time: 60m
        exp_samples: []

  - name: leaders are lopsided for 20 minutes, and 10 minutes of step-downs fix that
    interval: 1m
    input_series:
      - series: 'up{job="nats-balance", instance="a"}'
        values: 1x60
      - series: 'nats_balance_last_poll_timestamp_seconds{job="nats-balance", instance="a"}'
        values: 0+60x60
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown"}'
        values: 0x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="leader_imbalance", severity="warning", nats_cluster="east", server_name="n1", kind="stream"}'
        values: 1x27 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="frequent_elections", severity="warning", nats_cluster="east", kind="stream"}'
        values: _x20 1x24 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[60m])
        eval_time: 60m
        exp_samples: []
