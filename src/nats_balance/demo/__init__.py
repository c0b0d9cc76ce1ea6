"""Real nats-server processes on loopback, for the demo and the tests."""
