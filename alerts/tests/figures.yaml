rule_files: [../rules.yaml]
tests:
  - name: an alert quotes its finding's figure, whichever instances give it
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_pressure", severity="critical", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1x6
      - series: 'nats_balance_finding_value{job="nats-balance", instance="a", check="storage_pressure", severity="critical", nats_cluster="east", server_name="n1", storage="file"}'
        values: 0.96x6
      - series: 'nats_balance_finding_value{job="nats-balance", instance="b", check="storage_pressure", severity="critical", nats_cluster="east", server_name="n1", storage="file"}'
        values: 0.97x6
    alert_rule_test:
      - alertname: NatsStorageAlmostFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: nats-balance, check: storage_pressure, severity: critical, nats_cluster: east, server_name: n1, storage: file}
            exp_annotations:
              summary: "east: file storage on n1 is 97% full"
              description: >-
                At the limit, the replicas on n1 stop storing messages, and a full disk turns JetStream off.
                Raise the limit, tighten retention or move streams away.
              runbook_url: http://localhost:7778/runbooks/storage_pressure

  - name: a figure of 0 is quoted, and one that comes and goes does not restart the wait
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="leader_imbalance", severity="warning", nats_cluster="east", server_name="n1", kind="stream"}'
        values: 1x31
      - series: 'nats_balance_finding_value{job="nats-balance", instance="a", check="leader_imbalance", severity="warning", nats_cluster="east", server_name="n1", kind="stream"}'
        values: 0.2x9 stale _x9 0x11
    alert_rule_test:
      - alertname: NatsLeaderImbalance
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: nats-balance, check: leader_imbalance, severity: warning, nats_cluster: east, server_name: n1, kind: stream}
            exp_annotations:
              summary: "east: n1 has 0.00x its fair share of stream leaders"
              description: "`nats-balance plan` lists the fewest step-downs that even this out."
              runbook_url: http://localhost:7778/runbooks/leader_imbalance

  - name: a meta group that has shrunk is given with both sizes, as configured or as seen before
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="told", instance="a", check="meta_size_decreased", severity="critical"}'
        values: 1x5
      - series: 'nats_balance_finding_value{job="told", instance="a", check="meta_size_decreased", severity="critical"}'
        values: 3x5
      - series: 'nats_balance_meta_peers_expected{job="told", instance="a"}'
        values: 7x5
      - series: 'nats_balance_server_up{job="told", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x5
      - series: 'nats_balance_finding{job="seen", instance="a", check="meta_size_decreased", severity="critical"}'
        values: _ 1x4
      - series: 'nats_balance_finding_value{job="seen", instance="a", check="meta_size_decreased", severity="critical"}'
        values: _ 4x4
      - series: 'nats_balance_meta_peers{job="seen", instance="a"}'
        values: 5 4x4
      - series: 'nats_balance_meta_has_leader{job="seen", instance="a"}'
        values: 1x5
    alert_rule_test:
      - alertname: NatsMetaSizeDecreased
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: told, check: meta_size_decreased, severity: critical, nats_cluster: east}
            exp_annotations:
              summary: "east: the meta group has 3 members, and should have 7"
              description: &removed >-
                A server was removed from the meta group, which a crash does not do. If that was meant, set
                checks.meta_size_decreased.expected_peers to the new size.
              runbook_url: http://localhost:7778/runbooks/meta_size_decreased
          - exp_labels: {job: seen, check: meta_size_decreased, severity: critical}
            exp_annotations:
              summary: "seen: the meta group has 4 members, and should have 5"
              description: *removed
              runbook_url: http://localhost:7778/runbooks/meta_size_decreased
