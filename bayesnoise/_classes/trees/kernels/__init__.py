"""The compiled loops of the tree recursion. Importing any of them loads Numba."""
