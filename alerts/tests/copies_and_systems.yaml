rule_files: [../rules.yaml]
tests:
  - name: two copies raise one alert, though the newer does not know the dead server's cluster
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", pod="a", nats_cluster="east", server_name="n1"}'
        values: 1x6
      - series: 'nats_balance_finding{job="nats-balance", instance="b", check="meta_peer_lost", severity="warning", pod="b", nats_cluster="east", server_name="n1"}'
        values: 1x6
      - series: 'nats_balance_finding{job="nats-balance", instance="c", check="meta_peer_lost", severity="warning", pod="c", server_name="n1"}'
        values: 1x6
    alert_rule_test:
      - alertname: NatsMetaPeerLost
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_peer_lost
              nats_cluster: east
              server_name: n1
              severity: warning
            exp_annotations:
              summary: "east: meta peer n1 is lost"
              description: "n1 is offline, silent or far behind. NATS does not replace it or its replicas."
              runbook_url: http://localhost:7778/runbooks/meta_peer_lost

  - name: a change of pod does not start the wait again
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", pod="a", nats_cluster="east", server_name="n1"}'
        values: 1x2 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="b", check="meta_peer_lost", severity="warning", pod="b", nats_cluster="east", server_name="n1"}'
        values: _x3 1x3
    alert_rule_test:
      - alertname: NatsMetaPeerLost
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_peer_lost
              nats_cluster: east
              server_name: n1
              severity: warning
            exp_annotations:
              summary: "east: meta peer n1 is lost"
              description: "n1 is offline, silent or far behind. NATS does not replace it or its replicas."
              runbook_url: http://localhost:7778/runbooks/meta_peer_lost

  - name: systems with the same names stay apart by any label
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", cluster="eu", nats_cluster="east", server_name="n1"}'
        values: 1x6
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", cluster="us", nats_cluster="east", server_name="n1"}'
        values: 1x6
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_peer_lost", severity="warning", cluster="us", env="test", nats_cluster="east", server_name="n1"}'
        values: 1x6
    alert_rule_test:
      - alertname: NatsMetaPeerLost
        eval_time: 6m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_peer_lost
              nats_cluster: east
              server_name: n1
              cluster: eu
              severity: warning
            exp_annotations:
              summary: "east: meta peer n1 is lost"
              description: "n1 is offline, silent or far behind. NATS does not replace it or its replicas."
              runbook_url: http://localhost:7778/runbooks/meta_peer_lost
          - exp_labels:
              job: nats-balance
              check: meta_peer_lost
              nats_cluster: east
              server_name: n1
              cluster: us
              severity: warning
            exp_annotations:
              summary: "east: meta peer n1 is lost"
              description: "n1 is offline, silent or far behind. NATS does not replace it or its replicas."
              runbook_url: http://localhost:7778/runbooks/meta_peer_lost
          - exp_labels:
              job: nats-balance
              check: meta_peer_lost
              nats_cluster: east
              server_name: n1
              cluster: us
              env: test
              severity: warning
            exp_annotations:
              summary: "east: meta peer n1 is lost"
              description: "n1 is offline, silent or far behind. NATS does not replace it or its replicas."
              runbook_url: http://localhost:7778/runbooks/meta_peer_lost
