"""Real Triton servers, sidecars and traffic on loopback, for the demo, tests and benchmarks."""
