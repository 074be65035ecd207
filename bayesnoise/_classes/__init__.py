"""Hypothesis classes: each turns rows into a tally, and knows nothing of the rules."""
