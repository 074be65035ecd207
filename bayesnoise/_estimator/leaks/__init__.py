"""Finding the ways in which a label can reach its own score.

Flips are found by scoring each row without its label. If the label gets through anyway, the score
agrees with it whether it flipped or not, and wrong labels no longer rank first. It can get through

- a column, such as a consequence of the label (`columns`);
- another row, such as a second measurement of the same subject (`copies`);
- a model that was fitted to these rows beforehand (`prefitted`).

Each search measures that effect, and never reads a column's name or a model's code. None is
complete, and none needs to be: a missed leak lowers the estimate of random flips, which is only
ever used as the least share of wrong labels. Labels are class codes 0, 1, ... throughout.
"""

import numpy as np

from bayesnoise._base.types import Ints
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks.columns import find_revealing_columns
from bayesnoise._estimator.leaks.copies import find_copies
from bayesnoise._estimator.leaks.evidence import FEWEST_ROWS, Leak
from bayesnoise._inputs.table import Table

__all__ = ["Leak", "find_leaks"]


def find_leaks(table: Table, codes: Ints, groups: Groups) -> list[Leak]:
    """Search the columns and the rows of a table whose labels are `codes`."""
    # A fixed seed, so that whether a table is sound does not depend on random_state.
    rng = np.random.default_rng(0)
    if not groups.are_single_rows:
        # The more a group's labels agree, the fewer of its rows count as evidence.
        has_commonest_label = codes == np.bincount(codes).argmax()
        rows = groups.effective_rows(has_commonest_label, rng)
        table = table.take(rows)
        codes = codes[rows]
        groups = groups.take(rows)
    if len(table) < FEWEST_ROWS or not table.columns:
        return []
    found = [
        find_revealing_columns(table, codes, rng),
        find_copies(table, codes, groups.codes, rng),
    ]
    return [leak for leak in found if leak is not None]
