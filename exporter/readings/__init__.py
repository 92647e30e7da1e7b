"""What sources hand to analysis: frozen values, with no I/O behind them.

Two rules hold for every reading. Counts are cumulative, so seeing a reading twice or missing one
changes nothing. Times named `at` or `*_at` are seconds on the node's monotonic clock, which
Triton's own timestamps share; wall-clock times say `timestamp`, and are for display alone.
"""
