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
from pandas import unique
from pandas.util import hash_array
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
_FEWEST_ROWS, _SCREEN_ROWS, _SAMPLE_ROWS, _FOREST_ROWS = 10, 400, 5_000, 1_500

# Rows are twins if the next neighbour is this many times as far away.
_JUMP = 1.7
# Twins matter when they hide this share of the disagreement between neighbours' labels. Sound
# tables have more near twins than exact ones, and more clusters still.
_HIDDEN_BY_EXACT, _HIDDEN_BY_NEAR, _HIDDEN_BY_CLUSTERS = 0.2, 0.45, 0.8
# The share of rows with twins must pass that of chance by this much.
_BEYOND_CHANCE = 0.1
# A column marks copies if, without it, under this share of the distinct rows remain, and
# those are the second share of the distinct pairs of row and label.
_MERGED, _ONE_LABEL = 0.75, 0.87
# Distances below the first are rounding error. The second keeps an outlier's from overflowing.
_ZERO, _FARTHEST = 1e-4, 1e3
_QUERIES, _MOST_TWINS, _DIMENSIONS, _SCALING_ROWS, _BLOCK_CELLS = 800, 40, 40, 1_500, 2**21


@dataclass(frozen=True)
class Leak:
    """A message that names a cause and its remedy, and what that cause spoils."""

    message: str
    hides_flips: bool = True
    voids_certificate: bool = True


def find_leaks(table: Table, codes: Ints, groups: Groups) -> list[Leak]:
    """Check the columns and the rows. A group gives fewer rows the more its labels agree."""
    # A fixed seed, so that whether a table is sound does not depend on random_state.
    rng = np.random.default_rng(0)
    if not groups.are_single_rows:
        rows = groups.effective_rows(codes == np.bincount(codes).argmax(), rng)
        table, codes, groups = table.take(rows), codes[rows], groups.take(rows)
    if len(table) < 2 * _FEWEST_ROWS or not table.columns:
        return []
    found = _revealing_columns(table, codes, rng), _copied_rows(table, codes, groups.codes, rng)
    return [leak for leak in found if leak]


def _revealing_columns(table: Table, codes: Ints, rng: np.random.Generator) -> Leak | None:
    """Find columns that alone separate a class from the rest, as the other columns cannot."""
    # A few rows of each class rule out most columns, which spares sorting the whole sample.
    few = Groups(codes).sample(rng, max(_FEWEST_ROWS, _SCREEN_ROWS // (codes.max() + 1)))
    few = rng.permutation(few)
    changes, by_chance = _label_changes(table.take(few), codes[few])
    candidates = (changes < by_chance / 2).any(axis=1)
    if not candidates.any():
        return None

    rows = rng.permutation(len(table))[:_SAMPLE_ROWS]
    sample, codes = table.take(rows), codes[rows]
    changes, by_chance = _label_changes(_with_columns(sample, candidates), codes)
    separates = (changes <= ALMOST_PERFECT * by_chance) & (by_chance > _FEWEST_ROWS)
    # Classes too small to judge alone are judged together. Each needs one run, with two ends.
    excess = np.maximum(changes - 2, 0)
    separates[excess.sum(axis=1) < ALMOST_PERFECT * np.sum(by_chance - 2) - 1] = True
    suspects = candidates.copy()
    suspects[candidates] = separates.any(axis=1)
    if not suspects.any():
        return None

    probabilities = _out_of_bag(_with_columns(sample, ~suspects), codes)
    members = codes[: len(probabilities), None] == np.arange(probabilities.shape[1])
    errors_without = np.count_nonzero((probabilities > 0.5) != members, axis=0)
    errors_with = excess / 2 * len(members) / len(codes)
    found = []
    for column, labels, errors in zip(
        np.flatnonzero(candidates), separates, errors_with, strict=True
    ):
        others, own = errors_without[labels].sum(), errors[labels].sum()
        if others - own <= _CLEAR * np.sqrt(others + own):
            continue  # The labels look as clean without the column, so it hides nothing.
        is_the_rule = (
            table.schema.fields[column].kind == "number"
            and not _correlated(probabilities[:, labels], members[:, labels])
            and _cuts_a_measurement(sample.columns[column], codes, np.flatnonzero(labels))
            and not _counts_rows(table.columns[column], out_of_order=ALMOST_PERFECT)
        )
        if not is_the_rule:
            found.append(column)
    if not found:
        return None
    keys = some(table.schema.fields[column].key for column in found)
    return Leak(
        f"The labels can be read almost perfectly from a single column: {keys}. If that is the "
        "label, a consequence of it, or a counter or time stamp in a file sorted by label, it "
        "hides the flips, and no result holds for new rows. Drop it from X. If it identifies "
        "subjects, pass it to fit as groups instead.",
        voids_certificate=False,
    )


def _label_changes(table: Table, codes: Ints) -> tuple[Ints, Floats]:
    """Sort shuffled rows by each column, and count how often a run of each class starts or ends.

    Return the counts as columns by classes, and each class's count in a random order. Equal
    categories and missing values end up side by side, so this serves every kind of column.
    """
    sizes, changes = np.bincount(codes), []
    for cells in table.columns:
        ordered = codes[np.argsort(cells, kind="stable")]
        before = np.flatnonzero(ordered[1:] != ordered[:-1])
        ends = np.append(ordered[before], ordered[before + 1])
        changes.append(np.bincount(ends, minlength=len(sizes)))
    return np.array(changes), 2 * sizes * (1 - sizes / len(codes))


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
    """Return whether scores, as rows by classes, clearly rise with membership of the class."""
    products = np.sum((scores - scores.mean(axis=0)) * (members - members.mean(axis=0)), axis=1)
    return bool(products.sum() > _CLEAR * np.linalg.norm(products))


def _cuts_a_measurement(cells: Floats, codes: Ints, labels: Ints) -> bool:
    """Return whether each class and the rest vary and meet without a gap, as at a cut."""

    def meets(members: Bools) -> bool:
        sides = [np.quantile(cells[side], [0.1, 0.5, 0.9]) for side in (members, ~members)]
        low, high = sorted(sides, key=lambda quantiles: quantiles[1])
        vary = low[0] < low[2] and high[0] < high[2]
        return bool(vary and high[0] - low[2] < (high[1] - low[1]) / 3)

    return all(meets(codes == label) for label in labels if np.sum(codes == label) > 1)


def _counts_rows(cells: Floats, out_of_order: float = 0.0) -> bool:
    """Return whether a column numbers the rows, or follows their order but for a share of steps."""
    falls = np.count_nonzero(cells[1:] < cells[:-1])
    rises = np.count_nonzero(cells[1:] > cells[:-1])
    if falls + rises and min(falls, rises) <= out_of_order * len(cells):
        return True
    # The first rows settle it for nearly every column.
    return all(
        (part == part.round()).all() and len(np.unique(part)) == len(part)
        for part in (cells[:_SCREEN_ROWS], cells)
    )


def _copied_rows(table: Table, codes: Ints, group: Ints, rng: np.random.Generator) -> Leak | None:
    """Look for copies, and then for copies that differ in counters or in any one column."""
    table = _narrowed(table, rng)
    share = _share_of_copies(table, codes, group, rng)
    if not share:
        counters = np.array(
            [
                field.kind == "number" and _counts_rows(cells)
                for field, cells in zip(table.schema.fields, table.columns, strict=True)
            ]
        )
        if counters.any() and not counters.all():
            table = _with_columns(table, ~counters)
            share = _share_of_copies(table, codes, group, rng)
    if not share and (marker := _marks_copies(table, codes)).any():
        share = _share_of_copies(_with_columns(table, ~marker), codes, group, rng)
    if not share:
        return None
    return Leak(
        f"About {share:.0%} of the rows repeat another row exactly or nearly, and tend to share "
        "its label. Such copies vouch for each other, which hides flips. Drop the copies, or call "
        "fit(X, y, groups=...) with one value for all the rows of a subject."
    )


def _marks_copies(table: Table, codes: Ints) -> Bools:
    """Flag the one column, such as a visit's number, without which many rows would be copies."""
    hashes = [hash_array(cells) * np.uint64(2 * j + 1) for j, cells in enumerate(table.columns)]
    whole = sum(hashes)
    kinds = np.array([len(unique(whole - own)) for own in hashes])
    # Where several columns do that, the table is a grid of coarse values.
    merges = kinds < _MERGED * len(unique(whole))
    # Rows that share a shop's features but have labels of their own are no copies.
    labelled = len(unique(whole - hashes[kinds.argmin()] + codes.astype(np.uint64)))
    return merges & (merges.sum() == 1) & (kinds > max(2 * _FEWEST_ROWS, _ONE_LABEL * labelled))


def _narrowed(table: Table, rng: np.random.Generator) -> Table:
    """Keep a random few of many continuous columns, which tell rows apart as well as all do."""
    sample = table.take(rng.permutation(len(table))[: _SCREEN_ROWS // 4])
    continuous = np.flatnonzero([2 * len(np.unique(c)) > len(c) for c in sample.columns])
    if len(continuous) <= 2 * _DIMENSIONS:
        return table
    chosen = rng.choice(continuous, _DIMENSIONS, replace=False)
    return _with_columns(table, np.isin(np.arange(len(table.columns)), chosen))


def _share_of_copies(table: Table, codes: Ints, group: Ints, rng: np.random.Generator) -> float:
    """Return the share of rows with twins if those hide flips and are no accident, or else 0."""
    rows = rng.permutation(len(table))
    points, codes, group = _coordinates(table, rng)[rows], codes[rows], group[rows]
    twins = _Twins.find(points, codes, group)
    if not (twins.hide(twins.exact, _HIDDEN_BY_EXACT) or twins.hide(twins.near, _HIDDEN_BY_NEAR)):
        if len(codes) <= _QUERIES:
            return 0.0
        # A subject with more rows than the search returns has few enough in a sample.
        codes = codes[:_QUERIES]
        twins = _Twins.find(points[:_QUERIES], codes, group)
        if not twins.hide(twins.near, _HIDDEN_BY_CLUSTERS):
            return 0.0
    # Few or coarse columns give twins by chance, and do so too when each is shuffled on its own.
    shuffled = replace(table, columns=tuple(rng.permutation(column) for column in table.columns))
    by_chance = _Twins.find(_coordinates(shuffled, rng)[: len(codes)], codes, group)
    excess = np.mean(twins.near | twins.crowded) - np.mean(by_chance.near | by_chance.crowded)
    return float(twins.near.mean()) if excess >= _BEYOND_CHANCE else 0.0


@dataclass(frozen=True)
class _Twins:
    """Whether each of the first rows has twins, and which neighbours' labels differ from its own.

    Those neighbours are its nearest row, and its nearest that is no twin. A `crowded` row has more
    exact copies than the search returns.
    """

    exact: Bools
    near: Bools
    crowded: Bools
    twin_differs: Bools
    other_differs: Bools

    @classmethod
    def find(cls, points: Floats, codes: Ints, group: Ints) -> Self:
        """Take as a row's twins its neighbours before the largest jump in distance."""
        queries = np.arange(min(len(points), _QUERIES))
        count = int(np.clip(len(points) // 20, 2, _MOST_TWINS)) + 1
        search = NearestNeighbors(n_neighbors=count + 1, algorithm="brute").fit(points)
        distances, neighbours = search.kneighbors(points[queries])
        # A row is not always first among its exact copies, so it is sorted to the end and dropped.
        others = np.argsort(neighbours == queries[:, None], axis=1, kind="stable")[:, :count]
        neighbours = np.take_along_axis(neighbours, others, axis=1)
        distances = np.maximum(np.take_along_axis(distances, others, axis=1), _ZERO)

        jumps = distances[:, 1:] / distances[:, :-1]
        twins, own = jumps.argmax(axis=1) + 1, codes[queries]
        exact = (distances[:, 0] == _ZERO) & (jumps.max(axis=1) > _JUMP)
        # A cluster with half the rows of a class is that class, well apart from the others.
        near = exact | ((jumps.max(axis=1) > _JUMP) & (2 * (twins + 1) < np.bincount(codes)[own]))
        nearest_other = neighbours[queries, np.where(near, twins, 0)]
        # Twins in a row's own group are held out with it, and do no harm.
        apart = group[neighbours[:, 0]] != group[queries]
        differs = codes[neighbours[:, 0]] != own, codes[nearest_other] != own
        return cls(exact & apart, near & apart, (distances[:, -1] == _ZERO) & apart, *differs)

    def hide(self, rows: Bools, share: float) -> bool:
        """Return whether these rows' twins hide this share of the disagreement between neighbours.

        A twin that is separate evidence has its own flip, and so disagrees as other neighbours do.
        """
        hidden = np.count_nonzero(rows & self.other_differs & ~self.twin_differs)
        added = np.count_nonzero(rows & self.twin_differs & ~self.other_differs)
        least = max(_CLEAR * np.sqrt(hidden + added), share * self.other_differs.sum())
        return bool(hidden - added > least)


def _coordinates(table: Table, rng: np.random.Generator) -> Floats:
    """Standardise the rows. Wide ones are projected at random, which roughly keeps distances."""
    encoding = Encoding.of(table.take(np.sort(rng.permutation(len(table))[:_SCALING_ROWS])))
    width = len(encoding.terms)
    if not width:
        return np.zeros((len(table), 1))
    projection = np.eye(width) if width <= _DIMENSIONS else rng.normal(size=(width, _DIMENSIONS))
    step, points = max(1, _BLOCK_CELLS // width), []
    for start in range(0, len(table), step):
        with np.errstate(over="ignore"):
            block = encoding.matrix(table.take(slice(start, start + step)))
        points.append(np.clip(block, -_FARTHEST, _FARTHEST, out=block) @ projection)
    return np.vstack(points)
