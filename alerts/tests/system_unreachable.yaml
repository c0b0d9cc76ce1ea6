rule_files: [../rules.yaml]
tests:
  - name: every server stops answering, then returns
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n1"}'
        values: 1 0x4 1x9
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown"}'
        values: 0 1x4 0x9
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="storage_pressure", status="unknown", nats_cluster="east"}'
        values: 0 1x4 0x9
    alert_rule_test:
      - {alertname: NatsSystemUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: NatsSystemUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              nats_cluster: east
              severity: critical
            exp_annotations:
              summary: "east: the exporter reaches no working JetStream server"
              description: >-
                Either JetStream is down, or the exporter is cut off from it, or only the servers in its
                targets are down. The exporter's status page says why each target fails.
              runbook_url: http://localhost:7778/runbooks/system_unreachable
      - {alertname: NatsSystemUnreachable, eval_time: 12m, exp_alerts: []}

  - name: the exporter has never reached a server
    interval: 1m
    input_series:
      - series: 'nats_balance_build_info{job="nats-balance", instance="a", version="1.0.0", python_version="3.11.7"}'
        values: 1x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown"}'
        values: 1x5
    alert_rule_test:
      - {alertname: NatsSystemUnreachable, eval_time: 1m, exp_alerts: []}
      - alertname: NatsSystemUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: critical
            exp_annotations:
              summary: "nats-balance: the exporter reaches no working JetStream server"
              description: >-
                Either JetStream is down, or the exporter is cut off from it, or only the servers in its
                targets are down. The exporter's status page says why each target fails.
              runbook_url: http://localhost:7778/runbooks/system_unreachable

  - name: a standalone server stops answering
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", server_name="solo"}'
        values: 0x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="storage_pressure", status="unknown"}'
        values: 1x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="jetstream_disabled", status="unknown"}'
        values: 1x5
    alert_rule_test:
      - alertname: NatsSystemUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              severity: critical
            exp_annotations:
              summary: "nats-balance: the exporter reaches no working JetStream server"
              description: >-
                Either JetStream is down, or the exporter is cut off from it, or only the servers in its
                targets are down. The exporter's status page says why each target fails.
              runbook_url: http://localhost:7778/runbooks/system_unreachable

  - name: a leaf domain is down while the hub answers
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown"}'
        values: 0x5
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", domain="edge", server_name="e0"}'
        values: 0x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="server_unreachable", status="unknown", domain="edge"}'
        values: 0x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="storage_pressure", status="unknown", domain="edge"}'
        values: 1x5
    alert_rule_test:
      - alertname: NatsSystemUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              domain: edge
              severity: critical
            exp_annotations:
              summary: "edge: the exporter reaches no working JetStream server"
              description: >-
                Either JetStream is down, or the exporter is cut off from it, or only the servers in its
                targets are down. The exporter's status page says why each target fails.
              runbook_url: http://localhost:7778/runbooks/system_unreachable

  - name: one silent server is not enough
    interval: 1m
    input_series:
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown"}'
        values: 0x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="storage_pressure", status="unknown", nats_cluster="east"}'
        values: 1x5
    alert_rule_test:
      - {alertname: NatsSystemUnreachable, eval_time: 5m, exp_alerts: []}

  - name: one copy that has never reached a server is not enough
    interval: 1m
    input_series:
      - series: 'nats_balance_build_info{job="nats-balance", instance="a", version="1.0.0", python_version="3.11.7"}'
        values: 1x5
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", domain="hub", nats_cluster="east", server_name="n0"}'
        values: 1x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="a", check="meta_no_leader", status="unknown", domain="hub"}'
        values: 0x5
      - series: 'nats_balance_build_info{job="nats-balance", instance="b", version="1.0.0", python_version="3.11.7"}'
        values: 1x5
      - series: 'nats_balance_check_status{job="nats-balance", instance="b", check="meta_no_leader", status="unknown"}'
        values: 1x5
    alert_rule_test:
      - {alertname: NatsSystemUnreachable, eval_time: 5m, exp_alerts: []}
