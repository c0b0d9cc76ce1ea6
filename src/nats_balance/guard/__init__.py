"""The Kubernetes admission webhook, which asks before a NATS pod is stopped."""
