"""The `causal-pp` command."""
