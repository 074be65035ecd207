"""Reading labels, tables, prediction matrices and priors as users bring them."""
