"""Predicts what other queue delays would do, by replaying a model's traffic.

workload  what arrived, and what it measured (from the tap, or assumed to be Poisson)
costs     what an execution takes, by size and by overlap with other instances
batcher   Triton's dynamic batcher and payload queue, rule for rule
replay    runs a workload through the batcher and the instances
advice    compares delays, and recommends one
"""
