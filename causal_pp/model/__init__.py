"""The completed model: exact queries, truncation, sampling, and its Pyro program."""
