"""Injects seeded faults into real clusters, asks nats-balance, and tests each answer by its consequence."""
