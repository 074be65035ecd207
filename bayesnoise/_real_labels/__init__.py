"""Clean labels from probabilities, checked rows or several annotators."""
