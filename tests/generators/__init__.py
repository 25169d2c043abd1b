"""The inputs that tests and benchmarks share. Their true answers come from `tests/oracle.py`.

The published benchmark figures depend on the order in which these functions draw random numbers.
"""
