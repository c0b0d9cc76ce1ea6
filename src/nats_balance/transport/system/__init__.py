"""The system account."""
