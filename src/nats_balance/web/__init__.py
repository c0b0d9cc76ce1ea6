"""The exporter's own port. It serves prepared bytes and never waits for NATS."""
