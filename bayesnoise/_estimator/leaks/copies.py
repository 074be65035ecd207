"""Finding rows that are copies of each other, label included.

A copy vouches for its original, so a flipped label that was copied looks right. To find copies,
sort each row's nearest neighbours by distance. If the distance jumps somewhere, the neighbours
before the jump are the row's *twins*, and the first one after it is its nearest *stranger*.

Twins alone prove nothing: a product that was labelled afresh thirty times has thirty twins, each
with a flip of its own. Twins are called copies only if all of these hold.

1. A set of twins seldom holds two labels, compared with how often strangers disagree.
2. That hides a good part of the table's disagreement: many rows disagree with their nearest
   stranger, and with none of their twins.
3. They are no accident of few or coarse columns. Such twins remain when each column is shuffled.

The tests are applied to exact twins alone, and then to all twins, of which sound tables have more.
Copies may differ in a row counter, or in one column such as the number of a visit. So the search
runs once more without those columns.

A set of twins that is larger than the search's reach shows no jump. So the search also runs on a
sample, where sets are smaller, and last with a reach of half the rows. A set that large could be a
natural cluster, so there only a far steeper jump counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from pandas import unique
from pandas.util import hash_array
from sklearn.neighbors import NearestNeighbors

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.leaks.evidence import (
    Leak,
    clearly_more,
    follows_row_order,
    with_columns,
)
from bayesnoise._inputs.table import Table

# A distance jumps if it is this many times the one before.
_JUMP = 1.7
# After a large set it must be this many times. Natural clusters are seldom so tight.
_STEEP_JUMP = 10
# Test 1: sets of twins disagree at most this share as often as strangers. It is not 0, because a
# table with copies may have a few true twins as well.
_MOST_DISAGREEMENT = 0.3
# Test 2: the share of all disagreement with strangers that exact twins, or all twins, must hide.
_HIDDEN_BY_EXACT = 0.2
_HIDDEN_BY_ALL = 0.45
# Test 3: the share of rows with twins must exceed that in the shuffled table by this much.
_BEYOND_CHANCE = 0.1

# Neighbours are found for this many random rows, which gives each share to within about 0.03.
_QUERIES = 800
# A row has at most this many twins, and at most one for every `_ROWS_PER_TWIN` rows of the table.
_MOST_TWINS = 40
_ROWS_PER_TWIN = 20
# Larger sets are sought among this many rows, of which each such set holds 20 or more.
_ROWS_FOR_LARGE_SETS = 400
# Wider rows are projected on this many random directions, which roughly keeps their distances.
_DIMENSIONS = 40
# Among more columns than this, a single one hardly moves a copy from its original.
_MANY_COLUMNS = 80
# A column could tell copies apart if, without it, under this share of the distinct rows remain.
_MERGED = 0.9
# Columns are standardised by the means and deviations of this many rows.
_SCALING_ROWS = 1_500
# In those units, a smaller distance is rounding error, and a larger coordinate could overflow.
_ZERO = 1e-4
_FARTHEST = 1e3
# Rows are encoded in blocks of this many cells, to bound the memory.
_BLOCK_CELLS = 2**21


def find_copies(table: Table, codes: Ints, groups: Ints, rng: np.random.Generator) -> Leak | None:
    """Return a leak if many rows have copies outside their own group."""
    for view in _views(table):
        if share := _share_of_copies(view, codes, groups, rng):
            return Leak(
                f"About {share:.0%} of the rows repeat another row exactly or nearly, and share "
                "its label. Such copies vouch for each other, which hides flips. Drop the copies, "
                "or call fit(X, y, groups=...) with one value for all the rows of a subject."
            )
    return None


def _views(table: Table) -> Iterator[Table]:
    """Yield the table, and then the table without the columns that could tell copies apart."""
    yield table
    if len(table.columns) > _MANY_COLUMNS:
        return
    kept = np.array([not follows_row_order(cells) for cells in table.columns])
    if kept.all():
        kept = ~_marker(table)
    if kept.any() and not kept.all():
        yield with_columns(table, kept)


def _marker(table: Table) -> Bools:
    """Mark the column without which the most rows would be equal, if many would."""
    # A row's hash is a weighted sum over its cells, so a column can be taken out by subtraction.
    hashes = [hash_array(cells) * np.uint64(2 * j + 1) for j, cells in enumerate(table.columns)]
    row_hashes = sum(hashes)
    distinct_without = np.array([len(unique(row_hashes - column)) for column in hashes])
    is_best = np.arange(len(hashes)) == distinct_without.argmin()
    return is_best & (distinct_without < _MERGED * len(unique(row_hashes)))


class _Search(NamedTuple):
    """Among which rows twins are sought, how many a row may have, and what counts as a jump."""

    rows: Ints
    most_twins: int
    least_jump: float


def _searches(order: Ints) -> Iterator[_Search]:
    """Yield searches for ever larger sets of twins, among rows that come in a random order."""
    most_twins = int(np.clip(len(order) // _ROWS_PER_TWIN, 2, _MOST_TWINS))
    yield _Search(order, most_twins, _JUMP)
    if len(order) > _QUERIES:
        yield _Search(order[:_QUERIES], most_twins, _JUMP)
    sample = order[:_ROWS_FOR_LARGE_SETS]
    yield _Search(sample, len(sample) // 2, _STEEP_JUMP)


def _share_of_copies(table: Table, codes: Ints, groups: Ints, rng: np.random.Generator) -> float:
    """Return the share of rows with twins if those pass the three tests, or else 0."""
    order = rng.permutation(len(table))
    points = _coordinates(table, rng)
    for search in _searches(order):
        twins = _Twins.find(points, codes, groups, search)
        exact_hide = twins.hide_disagreement(twins.is_equal, _HIDDEN_BY_EXACT)
        all_hide = twins.hide_disagreement(twins.count > 0, _HIDDEN_BY_ALL)
        if not (exact_hide or all_hide):
            continue
        columns = tuple(rng.permutation(cells) for cells in table.columns)
        shuffled = _coordinates(replace(table, columns=columns), rng)
        by_chance = _Twins.find(shuffled, codes, groups, search)
        if twins.share_repeated - by_chance.share_repeated >= _BEYOND_CHANCE:
            return float(np.mean(twins.count > 0))
    return 0.0


@dataclass(frozen=True, eq=False)
class _Twins:
    """What each of the first rows has around it.

    Attributes
    ----------
    count : ndarray of int
        The number of its twins, or 0 if the nearest is in its own group, and so held out with it.
    is_equal : ndarray of bool
        Whether its nearest neighbour equals it, and is in another group.
    twin_disagrees : ndarray of bool
        Whether the label of any of its twins differs from its own.
    stranger_disagrees : ndarray of bool
        Whether the label of its nearest stranger does.
    """

    count: Ints
    is_equal: Bools
    twin_disagrees: Bools
    stranger_disagrees: Bools

    @classmethod
    def find(cls, points: Floats, codes: Ints, groups: Ints, search: _Search) -> Self:
        """Take as a row's twins its neighbours before the largest jump in distance."""
        codes = codes[search.rows]
        groups = groups[search.rows]
        distances, neighbours = _nearest_neighbours(points[search.rows], search.most_twins)
        rows = np.arange(len(neighbours))
        jumps = distances[:, 1:] / distances[:, :-1]
        before_jump = jumps.argmax(axis=1) + 1

        is_equal = distances[:, 0] == _ZERO
        # A cluster with half the rows of a class is that class, well apart from the others.
        is_whole_class = 2 * (before_jump + 1) >= np.bincount(codes)[codes[rows]]
        has_twins = (jumps.max(axis=1) > search.least_jump) & (is_equal | ~is_whole_class)
        stranger = np.where(has_twins, before_jump, 0)

        is_in_other_group = groups[neighbours[:, 0]] != groups[rows]
        count = stranger * is_in_other_group
        is_twin = np.arange(neighbours.shape[1]) < count[:, None]
        disagrees = codes[neighbours] != codes[rows, None]
        return cls(
            count=count,
            is_equal=is_equal & is_in_other_group,
            twin_disagrees=(is_twin & disagrees).any(axis=1),
            stranger_disagrees=disagrees[rows, stranger],
        )

    @property
    def share_repeated(self) -> float:
        """The share of rows with twins, or with so many equals that no stranger was reached."""
        return float(np.mean((self.count > 0) | self.is_equal))

    def hide_disagreement(self, rows: Bools, least_share: float) -> bool:
        """Apply tests 1 and 2 to the twins of the rows that `rows` marks."""
        rows = rows & (self.count > 0)
        # The rows of a set of twins share one vote, so that a few large sets do not decide.
        votes = rows / (self.count + 1)
        with_twins = votes @ self.twin_disagrees
        with_strangers = votes @ self.stranger_disagrees
        if with_twins >= _MOST_DISAGREEMENT * with_strangers:
            return False
        hidden = np.count_nonzero(rows & self.stranger_disagrees & ~self.twin_disagrees)
        is_large = hidden > least_share * np.count_nonzero(self.stranger_disagrees)
        return bool(is_large and clearly_more(hidden, 0))


def _nearest_neighbours(points: Floats, most_twins: int) -> tuple[Floats, Ints]:
    """Return the distances and positions of the first rows' neighbours, the nearest first."""
    rows = np.arange(min(len(points), _QUERIES))
    # Beside its twins, the search finds the row itself and one stranger.
    search = NearestNeighbors(n_neighbors=most_twins + 2, algorithm="brute").fit(points)
    distances, neighbours = search.kneighbors(points[rows])
    # A row is not always first among its exact copies, so it is sorted to the end and dropped.
    is_itself = neighbours == rows[:, None]
    others = np.argsort(is_itself, axis=1, kind="stable")[:, :-1]
    distances = np.take_along_axis(distances, others, axis=1)
    neighbours = np.take_along_axis(neighbours, others, axis=1)
    return np.maximum(distances, _ZERO), neighbours


def _coordinates(table: Table, rng: np.random.Generator) -> Floats:
    """Return the rows as standardised points in at most `_DIMENSIONS` dimensions."""
    sample = np.sort(rng.permutation(len(table))[:_SCALING_ROWS])
    encoding = Encoding.of(table.take(sample))
    width = len(encoding.terms)
    if width == 0:
        return np.zeros((len(table), 1))
    projection = np.eye(width) if width <= _DIMENSIONS else rng.normal(size=(width, _DIMENSIONS))
    block_rows = max(1, _BLOCK_CELLS // width)
    blocks = []
    for start in range(0, len(table), block_rows):
        block = encoding.matrix(table.take(slice(start, start + block_rows)))
        np.clip(block, -_FARTHEST, _FARTHEST, out=block)
        blocks.append(block @ projection)
    return np.vstack(blocks)
