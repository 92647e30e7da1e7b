"""A simulated fleet with injected faults, judged by the production scorer."""
