apiVersion: 1
providers:
  - name: nats-balance
    type: file
    options:
      path: /etc/dashboards
