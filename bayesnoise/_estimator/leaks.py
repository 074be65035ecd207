"""Finding the ways in which a label can reach its own score.

Flips are found by scoring each row without its label. If the label gets through anyway, the score
agrees with it whether it flipped or not, and noisy data looks clean. It can get through in

- a column: the label itself, a consequence of it, or a counter in a file sorted by label;
- another row: a copy, or a second measurement of the same subject;
- a model that was fitted to the rows beforehand, which `prefitted` looks for.

The checks measure these effects, and never read a column's name. Labels are class codes 0, 1, ...
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NearestNeighbors

from bayesnoise._base.checks import some
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.groups import Groups
from bayesnoise._inputs.table import Table

# Labels are predicted almost perfectly at this share of the errors that guessing would make.
ALMOST_PERFECT = 0.1
# A difference is clear at this many standard errors.
_CLEAR = 3.0
_FEWEST_ROWS, _SAMPLE_ROWS, _FOREST_ROWS = 10, 5_000, 1_500

# Rows are twins if the next neighbour is this many times as far away.
_JUMP = 1.7
# Twins matter when they hide this share of the disagreement between neighbours' labels. Sound
# tables have more near twins than exact ones.
_HIDDEN_BY_EXACT, _HIDDEN_BY_NEAR = 0.2, 0.45
# The share of rows with twins must pass that of chance by this much.
_BEYOND_CHANCE = 0.1
# Distances below this are rounding error.
_ZERO = 1e-4
_QUERIES, _MOST_TWINS, _DIMENSIONS, _BLOCK_CELLS = 800, 50, 40, 2**22


@dataclass(frozen=True)
class Leak:
    """A message that names a cause and its remedy, and what that cause spoils."""

    message: str
    hides_flips: bool = True
    voids_certificate: bool = True


def find_leaks(table: Table, codes: Ints, groups: Groups) -> list[Leak]:
    """Check the columns and the rows. Rows of one group may be alike, so one stands for each."""
    if groups.count < 2 * _FEWEST_ROWS or not table.columns:
        return []
    # A fixed seed, so that whether a table is sound does not depend on random_state.
    rng = np.random.default_rng(0)
    if not groups.are_single_rows:
        rows = groups.sample(rng)
        table, codes = table.take(rows), codes[rows]
    found = _revealing_columns(table, codes, rng), _copied_rows(table, codes, rng)
    return [leak for leak in found if leak]


def _revealing_columns(table: Table, codes: Ints, rng: np.random.Generator) -> Leak | None:
    """Find columns that alone separate a class from the rest, as the other columns cannot."""
    rows = rng.permutation(len(table))[:_SAMPLE_ROWS]
    sample, codes = table.take(rows), codes[rows]
    sizes = np.bincount(codes)
    by_chance = 2 * sizes * (1 - sizes / len(codes))
    changes = np.array([_label_changes(column, codes) for column in sample.columns])
    separates = (changes <= ALMOST_PERFECT * by_chance) & (by_chance > _FEWEST_ROWS)
    suspects = separates.any(axis=1)
    if not suspects.any():
        return None

    probabilities = _out_of_bag(_with_columns(sample, ~suspects), codes)
    scored, found = codes[: len(probabilities)], set()
    for column, label in np.argwhere(separates):
        members = scored == label
        others_errors = np.count_nonzero((probabilities[:, label] > 0.5) != members)
        own_errors = changes[column, label] / 2 * len(scored) / len(codes)
        if others_errors - own_errors <= _CLEAR * np.sqrt(others_errors + own_errors):
            continue  # The labels look as clean without the column, so it hides nothing.
        field, cells = table.schema.fields[column], sample.columns[column]
        is_the_rule = (
            field.kind == "number"
            and not _correlated(probabilities[:, label], members)
            and _cuts_a_measurement(cells, codes == label)
            and not _counts_rows(table.columns[column])
        )
        if not is_the_rule:
            found.add(column)
    if not found:
        return None
    keys = some(table.schema.fields[column].key for column in sorted(found))
    return Leak(
        f"The labels can be read almost perfectly from a single column: {keys}. If that is the "
        "label, a consequence of it, or a counter or time stamp in a file sorted by label, it "
        "hides the flips, and no result holds for new rows. Drop it from X. If it identifies "
        "subjects, pass it to fit as groups instead.",
        voids_certificate=False,
    )


def _label_changes(cells: Floats, codes: Ints) -> Ints:
    """Sort shuffled rows by a column, and count how often a run of each class starts or ends.

    Equal categories and missing values end up side by side, so this serves every kind of column.
    """
    ordered = codes[np.argsort(cells, kind="stable")]
    before = np.flatnonzero(ordered[1:] != ordered[:-1])
    return np.bincount(np.append(ordered[before], ordered[before + 1]), minlength=codes.max() + 1)


def _with_columns(table: Table, kept: Bools) -> Table:
    positions = np.flatnonzero(kept)
    schema = replace(table.schema, fields=tuple(table.schema.fields[j] for j in positions))
    return replace(table, schema=schema, columns=tuple(table.columns[j] for j in positions))


def _out_of_bag(table: Table, codes: Ints) -> Floats:
    """Return a small forest's out-of-sample class probabilities for the first rows."""
    rows = table.take(slice(_FOREST_ROWS))
    probabilities = np.zeros((len(rows), codes.max() + 1))
    matrix = Encoding.of(rows).matrix(rows)
    if matrix.size:
        forest = RandomForestClassifier(50, oob_score=True, random_state=0)
        forest.fit(matrix, codes[: len(rows)])
        probabilities[:, forest.classes_] = forest.oob_decision_function_
    return probabilities


def _correlated(scores: Floats, members: Bools) -> bool:
    covariance = np.mean((scores - scores.mean()) * members)
    return bool(covariance * np.sqrt(len(scores)) > _CLEAR * scores.std() * members.std())


def _cuts_a_measurement(cells: Floats, members: Bools) -> bool:
    """Return whether both sides vary and meet without a gap, as when a cut defines a class."""
    sides = [np.quantile(cells[side], [0.1, 0.5, 0.9]) for side in (members, ~members)]
    low, high = sorted(sides, key=lambda quantiles: quantiles[1])
    return bool(low[0] < low[2] and high[0] < high[2] and high[0] - low[2] < (high[1] - low[1]) / 3)


def _counts_rows(cells: Floats) -> bool:
    """Return whether a column follows the order of the rows, or numbers them."""
    steps = np.diff(cells)
    in_order = min(np.mean(steps < 0), np.mean(steps > 0)) < ALMOST_PERFECT
    return bool(in_order or ((cells % 1 == 0).all() and len(np.unique(cells)) == len(cells)))


def _copied_rows(table: Table, codes: Ints, rng: np.random.Generator) -> Leak | None:
    """Find rows with a twin whose label agrees far more often than the next neighbour's does.

    A twin that is separate evidence has its own flip, and so disagrees as other neighbours do.
    """
    rows = rng.permutation(len(table))
    table, codes = table.take(rows), codes[rows]
    twins = _Twins.find(table, rng)
    own = codes[: len(twins.nearest)]
    twin_differs, other_differs = codes[twins.nearest] != own, codes[twins.nearest_other] != own

    def hide(rows: Bools, share: float) -> bool:
        hidden = np.count_nonzero(rows & other_differs & ~twin_differs)
        added = np.count_nonzero(rows & twin_differs & ~other_differs)
        return bool(
            hidden - added > max(_CLEAR * np.sqrt(hidden + added), share * other_differs.sum())
        )

    if not (hide(twins.exact, _HIDDEN_BY_EXACT) or hide(twins.near, _HIDDEN_BY_NEAR)):
        return None
    # Few or coarse columns give twins by chance, and do so too when each is shuffled on its own.
    shuffled = replace(table, columns=tuple(rng.permutation(column) for column in table.columns))
    if twins.near.mean() < _Twins.find(shuffled, rng).near.mean() + _BEYOND_CHANCE:
        return None
    return Leak(
        f"About {twins.near.mean():.0%} of the rows repeat another row exactly or nearly, and tend "
        "to share its label. Such copies vouch for each other, which hides flips. Drop the copies, "
        "or call fit(X, y, groups=...) with one value for all the rows of a subject."
    )


@dataclass(frozen=True)
class _Twins:
    """Whether each of the first rows has twins, its nearest row, and its nearest non-twin."""

    exact: Bools
    near: Bools
    nearest: Ints
    nearest_other: Ints

    @classmethod
    def find(cls, table: Table, rng: np.random.Generator) -> Self:
        """Take as a row's twins its neighbours before the largest jump in distance."""
        points = _coordinates(table, rng)
        queries = np.arange(min(len(points), _QUERIES))
        count = int(np.clip(len(points) // 20, 2, _MOST_TWINS)) + 1
        search = NearestNeighbors(n_neighbors=count + 1, algorithm="brute").fit(points)
        distances, neighbours = search.kneighbors(points[queries])
        # A row is not always first among its exact copies, so it is sorted to the end and dropped.
        others = np.argsort(neighbours == queries[:, None], axis=1, kind="stable")[:, :count]
        neighbours = np.take_along_axis(neighbours, others, axis=1)
        distances = np.maximum(np.take_along_axis(distances, others, axis=1), _ZERO)

        jumps = distances[:, 1:] / distances[:, :-1]
        near = jumps.max(axis=1) > _JUMP
        first_other = np.where(near, jumps.argmax(axis=1) + 1, 0)
        exact = near & (distances[:, 0] == _ZERO)
        return cls(exact, near, neighbours[:, 0], neighbours[queries, first_other])


def _coordinates(table: Table, rng: np.random.Generator) -> Floats:
    """Standardise the rows. Wide ones are projected at random, which roughly keeps distances."""
    encoding = Encoding.of(table)
    width = len(encoding.terms)
    if width <= _DIMENSIONS:
        return encoding.matrix(table) if width else np.zeros((len(table), 1))
    projection, step = rng.normal(size=(width, _DIMENSIONS)), max(1, _BLOCK_CELLS // width)
    blocks = (table.take(slice(start, start + step)) for start in range(0, len(table), step))
    return np.vstack([encoding.matrix(block) @ projection for block in blocks])
