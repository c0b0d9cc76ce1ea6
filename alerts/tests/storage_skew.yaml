rule_files: [../rules.yaml]
tests:
  - name: NatsStorageSkew waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_skew", severity="warning", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsStorageSkew, eval_time: 29m, exp_alerts: []}
      - alertname: NatsStorageSkew
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: storage_skew
              nats_cluster: east
              server_name: n1
              storage: file
              severity: warning
            exp_annotations:
              summary: "east: n1 uses far more than the mean of file storage"
              description: >-
                It is likely to fill first. `nats-balance plan --move-streams` shows which streams to move.
              runbook_url: http://localhost:7778/runbooks/storage_skew
      - {alertname: NatsStorageSkew, eval_time: 49m, exp_alerts: []}

  - name: NatsStorageSkewMild waits 30m, fires and resolves
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_skew", severity="info", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1x32 stale
    alert_rule_test:
      - {alertname: NatsStorageSkewMild, eval_time: 29m, exp_alerts: []}
      - alertname: NatsStorageSkewMild
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              check: storage_skew
              nats_cluster: east
              server_name: n1
              storage: file
              severity: info
            exp_annotations:
              summary: "east: n1 uses more than the mean of file storage"
              description: "`nats-balance plan --move-streams` shows which streams to move."
              runbook_url: http://localhost:7778/runbooks/storage_skew
      - {alertname: NatsStorageSkewMild, eval_time: 49m, exp_alerts: []}

  - name: skew that placement forces raises nothing
    interval: 1m
    input_series:
      - series: 'nats_balance_finding{job="nats-balance", instance="a", check="storage_skew", severity="info", nats_cluster="east", server_name="n1", storage="file", forced="true"}'
        values: 1x35
    alert_rule_test:
      - {alertname: NatsStorageSkewMild, eval_time: 35m, exp_alerts: []}
      - {alertname: NatsStorageSkew, eval_time: 35m, exp_alerts: []}
