"""Small helpers that know nothing of NATS."""
