"""The compiled loops of the tree recursion. Importing any of them loads Numba.

`lanes` has the vector loops and `layout` the arrays. `squares` counts rows, `spectra` convolves,
`votes` and `tables` run backwards, and `choices` draws.

Numba renews a cached kernel only when its own file changes. After editing a part that other files
use, delete this folder's ``__pycache__``.
"""
