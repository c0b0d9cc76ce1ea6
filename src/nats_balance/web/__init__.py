"""The exporter's own port. It serves the last poll, and never waits for NATS."""
