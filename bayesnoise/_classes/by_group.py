"""Counting the errors of every hypothesis of a list in each group of rows.

The counts take one small integer for each group and hypothesis. No class holds its predictions on
all rows for this: stumps use running sums along their sorted columns, and a matrix its own product.
"""

from functools import singledispatch

import numpy as np

from bayesnoise._base.types import Ints
from bayesnoise._classes.matrix.tally import MatrixTally
from bayesnoise._classes.mixture.tally import ListedMixtureTally
from bayesnoise._classes.stumps.tally import StumpTally
from bayesnoise._core.tally import ListedTally, need_list

# At one to four bytes each, this many counts fit in the memory of a laptop.
MAX_COUNTS = 5 * 10**8
# The most cells, groups by rows or groups by hypotheses, in one product with a matrix.
_BATCH_CELLS = 2**23


def errors_by_group(tally: ListedTally, group: Ints) -> Ints:
    """Return error counts, groups by hypotheses. `group` numbers each row's group, without gaps."""
    sizes = np.bincount(group)
    shape = (len(sizes), len(tally.errors))
    if shape[0] * shape[1] > MAX_COUNTS:
        raise ValueError(
            f"{shape[0]:,} groups and {shape[1]:,} hypotheses pass the limit of {MAX_COUNTS:,} "
            "error counts. Merge groups, or round the features so that there are fewer stumps."
        )
    counts = np.empty(shape, np.min_scalar_type(sizes.max()))
    _count(tally, group, counts)
    return counts


@singledispatch
def _count(tally: ListedTally, group: Ints, out: Ints) -> None:
    """Run each hypothesis in turn, which is all that a user's own list offers."""
    for index in range(len(tally.errors)):
        predicted = tally.labels.encode(tally.hypothesis(index)(tally.rows))
        wrong = predicted != tally.labels.bits
        out[:, index] = np.bincount(group[wrong], minlength=len(out))


_count.register(StumpTally, StumpTally.count_errors_by_group)


@_count.register
def _count_matrix(tally: MatrixTally, group: Ints, out: Ints) -> None:
    bits = tally.labels.bits
    # Giving every row the first label errs on the others. Each second label mends or adds an error.
    all_first = np.bincount(group[bits], minlength=len(out))
    change = np.where(bits, -1.0, 1.0)
    step = max(1, _BATCH_CELLS // max(len(bits), len(tally.errors)))
    for start in range(0, len(out), step):
        batch = np.arange(start, min(start + step, len(out)))
        changes = (group == batch[:, None]) * change
        out[batch] = all_first[batch, None] + tally.rows.scores(changes)


@_count.register
def _count_mixture(tally: ListedMixtureTally, group: Ints, out: Ints) -> None:
    start = 0
    for name, part in tally.parts.items():
        listed = need_list(part, name)
        stop = start + len(listed.errors)
        _count(listed, group, out[:, start:stop])
        start = stop
