"""The rules with a flip rate for each group of rows. Each weighs the hypotheses of a list."""
