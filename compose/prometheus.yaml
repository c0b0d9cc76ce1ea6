global:
  scrape_interval: 15s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: nats-balance
    static_configs:
      - targets: ["nats-balance:7778"]
