"""Carries out a plan's leader step-downs. The only code that writes to a cluster."""
