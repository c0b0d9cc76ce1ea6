rule_files: [../rules.yaml]
tests:
  - name: steady growth
    interval: 1m
    input_series:
      - series: 'nats_balance_server_storage_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 600+2x70
      - series: 'nats_balance_server_storage_limit_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1000x70
    alert_rule_test:
      - {alertname: NatsStorageFillingUp, eval_time: 30m, exp_alerts: []}
      - alertname: NatsStorageFillingUp
        eval_time: 50m
        exp_alerts:
          - exp_labels:
              job: nats-balance
              nats_cluster: east
              server_name: n1
              storage: file
              severity: warning
            exp_annotations:
              summary: "east: file storage on n1 will be full within 4 hours"
              description: "It is at 70% of its limit and still growing."
              runbook_url: http://localhost:7778/runbooks/storage_filling_up

  - name: growth that takes days
    interval: 1m
    input_series:
      - series: 'nats_balance_server_storage_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 600+0.1x70
      - series: 'nats_balance_server_storage_limit_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1000x70
    alert_rule_test:
      - {alertname: NatsStorageFillingUp, eval_time: 70m, exp_alerts: []}

  - name: a catch-up that ends
    interval: 1m
    input_series:
      - series: 'nats_balance_server_storage_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 0+80x10 800x59
      - series: 'nats_balance_server_storage_limit_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 1000x70
    alert_rule_test:
      - {alertname: NatsStorageFillingUp, eval_time: 30m, exp_alerts: []}
      - {alertname: NatsStorageFillingUp, eval_time: 40m, exp_alerts: []}
      - {alertname: NatsStorageFillingUp, eval_time: 50m, exp_alerts: []}
      - {alertname: NatsStorageFillingUp, eval_time: 70m, exp_alerts: []}

  - name: no limit
    interval: 1m
    input_series:
      - series: 'nats_balance_server_storage_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 600+2x70
      - series: 'nats_balance_server_storage_limit_bytes{job="nats-balance", instance="a", nats_cluster="east", server_name="n1", storage="file"}'
        values: 0x70
    alert_rule_test:
      - {alertname: NatsStorageFillingUp, eval_time: 70m, exp_alerts: []}
