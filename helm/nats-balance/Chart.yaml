apiVersion: v2
name: nats-balance
description: Prometheus exporter, alerts and dashboards for the balance and Raft health of NATS JetStream
type: application
# `make generate` copies both from src/nats_balance/__init__.py.
version: "0.1.0"
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
keywords: [nats, jetstream, prometheus, exporter]
