"""The problem: a diagram, its studies and the user's assumptions, read once for every estimator."""
