"""Answers: their shape, their intervals, and how well the data support them."""
