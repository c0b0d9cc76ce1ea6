# An alert resolves only on evidence that its fault has ended.
rule_files: [../rules.yaml]
tests:
  - name: a lost stream stays lost through a restart of the exporter, until its server is back
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x9 stale _x3 1x50
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="A", server_name="n2"}'
        values: 1x9 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east"}'
        values: 1x9 stale _x3 0x25 1x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="NatsStreamUnavailable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="NatsStreamUnavailable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 43m
        exp_samples: []
  - name: it still pages if the exporter restarts before the wait is over
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="A", server_name="n2"}'
        values: 1x2 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east"}'
        values: 1x2 0x50
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="NatsStreamUnavailable"}', value: 1}
  - name: it ends when its own server is back, although another is still missing
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="A", server_name="n2"}'
        values: 1x9 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east"}'
        values: 1x9 0x50
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east", server_name="n2"}'
        values: _x20 1x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="NatsStreamUnavailable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 23m
        exp_samples: []
  - name: it ends when its owner no longer lists it
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="A", server_name="n2"}'
        values: 1x9 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east"}'
        values: 1x9 0x50
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east", account="SHOP"}'
        values: _x20 1x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="NatsStreamUnavailable"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 23m
        exp_samples: []
  - name: it keeps its server when a new exporter finds it again without one
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="A", server_name="n2"}'
        values: 1x9 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="A"}'
        values: _x10 1x40
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east"}'
        values: 1x60
    promql_expr_test:
      - expr: count by (alertname, server_name) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="NatsStreamUnavailable", server_name="n2"}', value: 1}
  - name: a lost peer keeps its cluster when a new exporter does not know it
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", server_name="n2", nats_cluster="east"}'
        values: 1x9 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", server_name="n2"}'
        values: _x10 1x20 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="meta_peer_lost"}'
        values: 1x60
    promql_expr_test:
      - expr: count by (alertname, nats_cluster) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="NatsMetaPeerLost", nats_cluster="east"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 36m
        exp_samples: []
  - name: a finding about the whole domain is carried under the name of its only cluster
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_no_leader", severity="critical"}'
        values: 1x9 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="meta_no_leader"}'
        values: 1x9 0x20 1x20
    promql_expr_test:
      - expr: count by (alertname, nats_cluster) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="NatsMetaNoLeader", nats_cluster="east"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 37m
        exp_samples: []
  - name: a moment's finding does not become a page because the exporter goes away
    interval: 15s
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x4 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_leaderless", severity="critical", nats_cluster="east", account="SHOP", stream="A", kind="stream"}'
        values: _x4 1 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="group_leaderless", nats_cluster="east"}'
        values: 1x4 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 10m
        exp_samples: []
  - name: a check that is switched off ends its alerts
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="group_leaderless", severity="critical", nats_cluster="east", account="SHOP", stream="A", kind="stream"}'
        values: 1x9 stale
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="group_leaderless", nats_cluster="east"}'
        values: 1x9 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="NatsGroupLeaderless"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 13m
        exp_samples: []
  - name: a stream that gives up its place to another account stays, until all of its account are listed
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="A", server_name="n2"}'
        values: 1x9 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="stream_unavailable", severity="critical", nats_cluster="east", account="SHOP", stream="B", server_name="n2"}'
        values: 1x50
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east"}'
        values: 1x60
      - series: 'nats_balance_account_findings{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east", severity="critical", account="SHOP"}'
        values: 2x20 1x30
    promql_expr_test:
      - expr: count by (stream) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 19m
        exp_samples:
          - {labels: '{stream="A"}', value: 1}
          - {labels: '{stream="B"}', value: 1}
      - expr: count by (stream) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 25m
        exp_samples:
          - {labels: '{stream="B"}', value: 1}
  - name: an account with no listed finding still gets an alert
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x60
      - series: 'nats_balance_check_conclusive{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east"}'
        values: 1x60
      - series: 'nats_balance_account_findings{job="nats-balance", instance="a", check="stream_unavailable", nats_cluster="east", severity="critical", account="BANK"}'
        values: 3x20 stale
    promql_expr_test:
      - expr: count by (alertname, account) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="NatsStreamUnavailable", account="BANK"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 24m
        exp_samples: []
  - name: a system that is unreachable keeps its alert and its name through a restart of the exporter
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x2 0x7 stale _x15 1x20
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown"}'
        values: 0x2 1x7 stale _x5 1x9 0x20
      - series: 'nats_balance_build_info{job="nats-balance", instance="a"}'
        values: 1x10 stale _x5 1x40
    promql_expr_test:
      - expr: count by (alertname, nats_cluster) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="NatsSystemUnreachable", nats_cluster="east"}', value: 1}
      - expr: count by (alertname, nats_cluster) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="NatsSystemUnreachable", nats_cluster="east"}', value: 1}
      - expr: count by (alertname, nats_cluster) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="NatsSystemUnreachable", nats_cluster="east"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 34m
        exp_samples: []
  - name: a fall in size that only Prometheus saw stays while the exporter is away
    interval: 1m
    input_series:
      - series: 'nats_balance_meta_peers{job="nats-balance", instance="a"}'
        values: 5x2 4x12 stale
      - series: 'nats_balance_meta_has_leader{job="nats-balance", instance="a"}'
        values: 1x15 stale
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_size_decreased", status="ok"}'
        values: 1x15 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing", alertname!~"NatsBalance.*"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="NatsMetaSizeDecreasedUnseen"}', value: 1}
