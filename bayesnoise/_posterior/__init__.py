"""What follows from a tally and a rule together."""
