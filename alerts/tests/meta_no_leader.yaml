rule_files: [../rules.yaml]
tests:
  - name: NatsMetaNoLeader waits 1m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_no_leader", severity="critical"}'
        values: 1x3 stale
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", nats_cluster="east", server_name="n0"}'
        values: 1x10
    alert_rule_test:
      - {alertname: NatsMetaNoLeader, eval_time: 0m, exp_alerts: []}
      - alertname: NatsMetaNoLeader
        eval_time: 1m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_no_leader
              nats_cluster: east
              severity: critical
            exp_annotations:
              summary: "east: the meta group has no leader"
              description: >-
                No stream or consumer can be created, changed or deleted. Bring back a majority of the servers,
                with their disks.
              runbook_url: http://localhost:7778/runbooks/meta_no_leader
      - {alertname: NatsMetaNoLeader, eval_time: 9m, exp_alerts: []}

  - name: in a supercluster it names the domain
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="meta_no_leader", severity="critical", domain="hub"}'
        values: 1x2
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", domain="hub", nats_cluster="east", server_name="n0"}'
        values: 1x2
      - series: 'nats_balance_server_up{job="nats-balance", instance="a", domain="hub", nats_cluster="west", server_name="w0"}'
        values: 1x2
    alert_rule_test:
      - alertname: NatsMetaNoLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: meta_no_leader
              domain: hub
              severity: critical
            exp_annotations:
              summary: "hub: the meta group has no leader"
              description: >-
                No stream or consumer can be created, changed or deleted. Bring back a majority of the servers,
                with their disks.
              runbook_url: http://localhost:7778/runbooks/meta_no_leader
