apiVersion: v2
name: nats-balance
description: Prometheus exporter, alerts and dashboards for the balance and Raft health of NATS JetStream
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
keywords: [nats, jetstream, prometheus, exporter]
