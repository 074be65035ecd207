"""The compiled loops of the tree recursion. Importing any of them loads Numba.

`lanes` has the pointers and vectors, and `layout` the arrays. `spectra` runs the recursion from the
leaves up, `votes` runs it back down, and `choices` draws.
"""
