rule_files: [../rules.yaml]
tests:
  - name: NatsStorageAlmostFull waits 5m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_pressure", severity="critical", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1x7 stale
    alert_rule_test:
      - {alertname: NatsStorageAlmostFull, eval_time: 4m, exp_alerts: []}
      - alertname: NatsStorageAlmostFull
        eval_time: 5m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: storage_pressure
              nats_cluster: east
              server_name: n1
              storage: file
              severity: critical
            exp_annotations:
              summary: "east: file storage on n1 is almost full"
              description: >-
                At the limit, the replicas on n1 stop storing messages, and a full disk turns JetStream off.
                Raise the limit, tighten retention or move streams away.
              runbook_url: http://localhost:7778/runbooks/storage_pressure
      - {alertname: NatsStorageAlmostFull, eval_time: 10m, exp_alerts: []}

  - name: NatsStoragePressure waits 15m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_pressure", severity="warning", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1x17 stale
    alert_rule_test:
      - {alertname: NatsStoragePressure, eval_time: 14m, exp_alerts: []}
      - alertname: NatsStoragePressure
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: storage_pressure
              nats_cluster: east
              server_name: n1
              storage: file
              severity: warning
            exp_annotations:
              summary: "east: file storage on n1 is near its limit"
              description: "Raise the limit, tighten retention or move streams away."
              runbook_url: http://localhost:7778/runbooks/storage_pressure
      - {alertname: NatsStoragePressure, eval_time: 20m, exp_alerts: []}

  - name: use that hovers at the critical line still raises the warning
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_pressure", severity="warning", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1x3 stale _x3 1x3 stale
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_pressure", severity="critical", nats_cluster="east", server_name="n1", storage="file"}'
        values: _x4 1x3 stale _x3 1x3
    alert_rule_test:
      - {alertname: NatsStorageAlmostFull, eval_time: 15m, exp_alerts: []}
      - alertname: NatsStoragePressure
        eval_time: 15m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: storage_pressure
              nats_cluster: east
              server_name: n1
              storage: file
              severity: warning
            exp_annotations:
              summary: "east: file storage on n1 is near its limit"
              description: "Raise the limit, tighten retention or move streams away."
              runbook_url: http://localhost:7778/runbooks/storage_pressure
