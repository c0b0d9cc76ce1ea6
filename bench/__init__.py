"""The benchmark, and the simulated fleet that it and the fast tests read."""
