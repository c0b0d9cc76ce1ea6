# Three NATS servers, the exporter, Prometheus, Alertmanager and Grafana, for trying things out.
# Nothing asks for a password, so every port is published on loopback only.
name: nats-balance

x-nats: &nats
  image: nats:2.11
  volumes: [./nats.conf:/etc/nats/nats.conf:ro]
  command: [--config, /etc/nats/nats.conf]

services:
  nats-0:
    <<: *nats
    environment: {SERVER_NAME: nats-0}
    ports: ["127.0.0.1:4222:4222"]
  nats-1:
    <<: *nats
    environment: {SERVER_NAME: nats-1}
  nats-2:
    <<: *nats
    environment: {SERVER_NAME: nats-2}

  nats-balance:
    build: ..
    command: [serve, "nats-0:8222", "nats-1:8222", "nats-2:8222", --state-dir, /var/lib/nats-balance]
    volumes: [state:/var/lib/nats-balance]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:7778:7778"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../alerts/rules.yaml:/etc/prometheus/rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: [../alerts/alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.3.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/nats-balance-overview.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/nats-balance.yaml:ro
      - ../dashboards:/etc/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  state:
