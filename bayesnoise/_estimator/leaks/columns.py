"""Finding a column that gives the label away.

Such a column is the label in another coding, a consequence of it, or a counter in a file that is
sorted by label. It is reported if it passes three tests.

1. It separates a class. Sort the rows by the column, and count the places where a run of that class
   starts or ends. For a class with n_k of n rows, a random order gives about 2 n_k (1 - n_k / n),
   and the column must give almost none. Equal categories and gaps sort next to each other, so this
   serves every kind of column.
2. The other columns cannot do as well. If they can, the labels are simply clean.
3. It is not a measurement that the label cuts in two, as "obese" cuts the body mass index. There
   the classes meet without a gap, and the column is the rule itself.
"""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from bayesnoise._base.checks import some
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks.evidence import (
    ALMOST_PERFECT,
    Leak,
    clearly_more,
    follows_row_order,
    with_columns,
)
from bayesnoise._inputs.table import Table

# The first test runs on a sample of this many rows, shared equally among the classes.
_SCREEN_ROWS = 400
# The columns that pass it are tested again on this many, and a forest is fitted to the first part.
_SAMPLE_ROWS = 5_000
_FOREST_ROWS = 1_500
# With this many trees, every row is left out of some tree's sample.
_FOREST_TREES = 50
# A class is judged on its own if a random order would give it more ends of runs than this.
_FEWEST_ENDS = 10
# Even a perfectly separated class has one run, with a start and an end.
_ENDS_OF_ONE_RUN = 2
# At a cut, the space between the two sides is under this share of that between their medians.
_WIDEST_GAP = 1 / 3
# A column with at most this many values may be a list of codes, in which classes take turns.
_FEW_VALUES = 20


def find_revealing_columns(table: Table, codes: Ints, rng: np.random.Generator) -> Leak | None:
    """Return a leak that names the columns which pass the three tests, if there are any."""
    candidates = np.flatnonzero(_screen(table, codes, rng))
    rows = rng.permutation(len(table))[:_SAMPLE_ROWS]
    codes = codes[rows]

    # For each column that separates classes: which ones, and the share of rows that it gets wrong.
    suspects = {}
    for column in candidates:
        cells = table.columns[column]
        ends = _ends_of_runs(cells[rows], codes)
        separated = _separated_classes(ends, codes)
        if not separated.any():
            continue
        is_number = table.schema.fields[column].kind == "number"
        is_measurement = is_number and not _is_counter(cells)
        if is_measurement and _is_cut(cells[rows], codes, np.flatnonzero(separated)):
            continue
        # A stray row starts a run and ends it.
        strays = np.maximum(ends - _ENDS_OF_ONE_RUN, 0) / 2
        suspects[column] = separated, strays[separated].sum() / len(rows)
    if not suspects:
        return None

    is_suspect = np.isin(np.arange(len(table.columns)), list(suspects))
    others = with_columns(table, ~is_suspect).take(rows[:_FOREST_ROWS])
    errors_without = _forest_errors(others, codes)
    keys = [
        table.schema.fields[column].key
        for column, (separated, error_rate) in suspects.items()
        if clearly_more(errors_without[separated].sum(), error_rate * len(others))
    ]
    if not keys:
        return None
    return Leak(
        f"The labels can be read almost perfectly from a single column: {some(keys)}. If that is "
        "the label, a consequence of it, or a counter or time stamp in a file sorted by label, it "
        "hides the flips, and no result holds for new rows. Drop it from X. If it identifies "
        "subjects, pass it to fit as groups instead.",
        voids_certificate=False,
    )


def _screen(table: Table, codes: Ints, rng: np.random.Generator) -> Bools:
    """Mark the columns that halve some class's runs in a few rows, which spares sorting many."""
    rows_per_class = max(_FEWEST_ENDS, _SCREEN_ROWS // (codes.max() + 1))
    # Shuffled, so that rows with equal cells are in no particular order.
    rows = rng.permutation(Groups(codes).sample(rng, rows_per_class))
    ends = np.array([_ends_of_runs(cells[rows], codes[rows]) for cells in table.columns])
    return (ends < _ends_by_chance(codes[rows]) / 2).any(axis=1)


def _ends_of_runs(cells: Floats, codes: Ints) -> Ints:
    """Sort the rows by `cells`, and count how often a run of each class starts or ends."""
    ordered = codes[np.argsort(cells, kind="stable")]
    changes = np.flatnonzero(ordered[1:] != ordered[:-1])
    either_side = np.append(ordered[changes], ordered[changes + 1])
    return np.bincount(either_side, minlength=codes.max() + 1)


def _ends_by_chance(codes: Ints) -> Floats:
    """Return what `_ends_of_runs` is expected to give for rows in a random order."""
    sizes = np.bincount(codes)
    return 2 * sizes * (1 - sizes / len(codes))


def _separated_classes(ends: Ints, codes: Ints) -> Bools:
    """Mark the classes that have almost no runs but one."""
    by_chance = _ends_by_chance(codes)
    # Classes that are too small to judge alone can still be judged together.
    excess = np.maximum(ends - _ENDS_OF_ONE_RUN, 0).sum()
    excess_by_chance = np.sum(by_chance - _ENDS_OF_ONE_RUN)
    if excess + 1 < ALMOST_PERFECT * excess_by_chance:
        return np.ones(len(ends), dtype=bool)
    return (ends <= ALMOST_PERFECT * by_chance) & (by_chance > _FEWEST_ENDS)


def _is_counter(cells: Floats) -> bool:
    """Return whether a column follows the rows' order, or numbers them in some other order."""
    return follows_row_order(cells) or bool(np.all(np.diff(np.sort(cells)) == 1))


def _is_cut(cells: Floats, codes: Ints, classes: Ints) -> bool:
    """Return whether each of `classes` and the rest vary and meet, among the measured cells."""
    is_measured = ~np.isnan(cells)
    for code in classes:
        is_member = codes == code
        if np.count_nonzero(is_member) < 2:  # One row cannot vary, whatever the column.
            continue
        inside = cells[is_measured & is_member]
        outside = cells[is_measured & ~is_member]
        if not (len(inside) and len(outside) and _meet(inside, outside)):
            return False
    return True


def _meet(first: Floats, second: Floats) -> bool:
    """Return whether two sets of values each vary, and have no gap between their middle 80%."""
    lower, upper = sorted([first, second], key=np.median)
    lower_start, lower_median, lower_end = np.quantile(lower, [0.1, 0.5, 0.9])
    upper_start, upper_median, upper_end = np.quantile(upper, [0.1, 0.5, 0.9])
    both_vary = lower_start < lower_end and upper_start < upper_end
    gap = upper_start - lower_end
    # The sides of a measurement overlap if one class is a band, with the rest above and below it.
    may_overlap = len(np.union1d(lower, upper)) > _FEW_VALUES
    is_close = gap < _WIDEST_GAP * (upper_median - lower_median)
    return bool(both_vary and is_close and (gap >= 0 or may_overlap))


def _forest_errors(table: Table, codes: Ints) -> Ints:
    """Count a forest's out-of-bag errors in telling each class from the rest.

    `codes` starts with the labels of `table`, and may go on, so that it has every class.
    """
    labels = codes[: len(table)]
    probabilities = np.zeros((len(table), codes.max() + 1))
    matrix = Encoding.of(table).matrix(table)
    if matrix.size:
        forest = RandomForestClassifier(_FOREST_TREES, oob_score=True, random_state=0)
        forest.fit(matrix, labels)
        probabilities[:, forest.classes_] = forest.oob_decision_function_
    is_member = labels[:, None] == np.arange(probabilities.shape[1])
    return np.count_nonzero((probabilities > 0.5) != is_member, axis=0)
