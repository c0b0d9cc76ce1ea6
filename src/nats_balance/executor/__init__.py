"""Carries out a plan's step-downs and stream moves. The only code that writes to a cluster."""
