"""The compiled loops of the tally's recursion. Importing any of them loads Numba.

| Module     | Job                                                                    |
|------------|------------------------------------------------------------------------|
| `layout`   | the arrays that hold rows, counts and spectra; read this one first     |
| `bands`    | the correlation of two arrays over error counts                        |
| `squares`  | the four nodes of height 1 that two questions make, and their spectra  |
| `spectra`  | the recursion upwards, from those to a node of height 3                |
| `votes`    | the recursion back down, to the posterior mass of every stump          |
| `blocks`   | the arrays that hold the rows to vote on                               |
| `row_sums` | from the stumps' masses to each row's vote                             |
| `choices`  | one step of drawing a tree                                             |
"""
