"""Models and judges, scored against the true labels: `evaluate` and `pass_rates`."""
