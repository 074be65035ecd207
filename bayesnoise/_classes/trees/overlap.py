"""Noticing that the reference rows are among the rows to be tallied.

A certificate needs a prior that was fixed before the training rows were seen, so the cuts must come
from other rows. Equal rows alone prove nothing, since coarse columns repeat by chance. But if two
tables are independent samples, a pair of rows is as likely to be equal across the tables as within
one. So the equal pairs across them are compared with the number that the pairs within predict.
"""

import numpy as np

from bayesnoise._base.types import Ints
from bayesnoise._inputs.table import Table, row_kinds

# An overlap is declared only past all of these: a multiple of the expected number of equal pairs,
# so many standard deviations above it, and a few pairs more.
_TIMES_CHANCE = 2
_DEVIATIONS = 4
_SPARE_PAIRS = 8


def share_rows(one: Table, other: Table) -> bool:
    """Return whether two tables hold the same rows, or far more equal rows than chance explains."""
    if one is other:
        return True
    # Equal rows are of one kind. These are the numbers of each kind in each table.
    kinds = row_kinds(one, other)
    n_kinds = kinds.max() + 1
    in_one = np.bincount(kinds[: len(one)], minlength=n_kinds)
    in_other = np.bincount(kinds[len(one) :], minlength=n_kinds)
    if np.array_equal(in_one, in_other):
        return True
    if _too_many_pairs(in_one, in_other, len(one), len(other)):
        return True
    # Large clusters would hide an overlap among the other rows, so those are also judged alone.
    rare = in_one + in_other <= 2
    return _too_many_pairs(in_one[rare], in_other[rare], len(one), len(other))


def _too_many_pairs(in_one: Ints, in_other: Ints, m: int, n: int) -> bool:
    """Judge these kinds of rows, from tables of `m` and `n` rows."""
    equal_within = in_one @ (in_one - 1) + in_other @ (in_other - 1)
    pairs_within = m * (m - 1) + n * (n - 1)
    expected = equal_within / max(pairs_within, 1) * m * n
    # Of a cluster of s equal rows, a random split gives one table a number with variance
    # s p (1 - p), and each of those rows makes up to s pairs.
    p = m / (m + n)
    sizes = (in_one + in_other).astype(float)
    clusters = sizes[sizes > 2]
    deviation = np.sqrt(np.sum(clusters**3) * p * (1 - p))
    limit = max(_TIMES_CHANCE * expected, expected + _DEVIATIONS * deviation) + _SPARE_PAIRS
    return bool(in_one @ in_other > limit)
