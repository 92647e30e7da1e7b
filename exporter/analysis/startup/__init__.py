"""Where the time went while Triton started, and in each instance's first executions.

`timeline` and `cold` serve both the daemon, through `tracker`, and `triton-exporter analyze`.
"""
