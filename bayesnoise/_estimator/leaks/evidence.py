"""What the searches for leaks share: their result, and their standard of evidence."""

from dataclasses import dataclass, replace

import numpy as np

from bayesnoise._base.types import Bools, Floats
from bayesnoise._inputs.table import Table

# Labels are predicted almost perfectly at this share of the errors that guessing would make.
ALMOST_PERFECT = 0.1
# In a smaller table, chance alone can predict the labels almost perfectly.
FEWEST_ROWS = 20
# A difference is clear at this many standard errors, which chance reaches once in 700 tries.
_CLEAR = 3.0


@dataclass(frozen=True)
class Leak:
    """A message that names a cause and its remedy, and what that cause spoils."""

    message: str
    hides_flips: bool = True
    voids_certificate: bool = True


def clearly_more(count: float | np.number, other: float | np.number) -> bool:
    """Return whether one count of rare events exceeds another by more than chance explains."""
    standard_error = np.sqrt(count + other)
    return bool(count - other > _CLEAR * standard_error)


def follows_row_order(cells: Floats) -> bool:
    """Return whether a column almost only rises, or only falls, as a counter or a clock does."""
    falls = np.count_nonzero(cells[1:] < cells[:-1])
    rises = np.count_nonzero(cells[1:] > cells[:-1])
    return bool(min(falls, rises) < ALMOST_PERFECT * max(falls, rises))


def with_columns(table: Table, kept: Bools) -> Table:
    """Return the table with only the columns that `kept` marks."""
    positions = np.flatnonzero(kept)
    fields = tuple(table.schema.fields[j] for j in positions)
    columns = tuple(table.columns[j] for j in positions)
    return replace(table, schema=replace(table.schema, fields=fields), columns=columns)
