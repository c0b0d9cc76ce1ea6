"""Balance and Raft health of a NATS JetStream system."""

__version__ = "0.1.0"
