"""Joint draws of the true labels, a block of rows at a time.

Given the calibration's coefficients, rows are independent. So one draw of the coefficients, and
then of each row's class, is one draw from the posterior of all the true labels. Rows with equal
features share their probabilities, and only the number of them in each class is drawn.

The draws are never held whole, which would take memory for draws times rows. A caller sums each
block into what it reports, such as a confusion matrix or a model's score.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.calibration import Design

PROB = 0.95
TAILS = ((1 - PROB) / 2, (1 + PROB) / 2)
# Rows times classes times draws in one block: 4 MB in single precision.
_BLOCK_SIZE = 2**20


@dataclass(frozen=True, eq=False)
class Block:
    """The draws for some sets of equal rows.

    Attributes
    ----------
    rows : ndarray of shape (sets,)
        One row of each set.
    proba : ndarray of shape (sets, classes)
        The posterior probability of each class, for any row of the set.
    counts : ndarray of shape (sets, classes, draws)
        How many of the set's rows are truly of each class.
    """

    rows: Ints
    proba: Floats
    counts: Floats


def equal_rows(pattern: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return one row for each distinct `pattern` among `rows`, and how many share it."""
    _, first, sizes = np.unique(pattern[rows], return_index=True, return_counts=True)
    return rows[first], sizes


def in_blocks(sets: int, classes: int, draws: int) -> Iterator[slice]:
    """Cut so many sets of rows into blocks of a bounded size."""
    step = max(1, _BLOCK_SIZE // (classes * draws))
    return (slice(start, start + step) for start in range(0, sets, step))


def draw_true_labels(
    design_of: Callable[[Ints], Design],
    rows: Ints,
    sizes: Ints,
    classes: int,
    coefficients: Floats,
    rng: np.random.Generator,
) -> Iterator[Block]:
    """Yield the draws for sets of `sizes` rows, of which `rows` names one each, in any order.

    `design_of` gives the design of some rows, and `coefficients` are features by draws.
    """
    # Single rows are drawn ten times faster than counts, so they get blocks of their own.
    for part in (np.flatnonzero(sizes == 1), np.flatnonzero(sizes > 1)):
        for block in in_blocks(len(part), classes, coefficients.shape[1]):
            chosen = part[block]
            chances = design_of(rows[chosen]).probabilities(coefficients)
            proba = chances.mean(axis=2).astype(float)
            proba /= proba.sum(axis=1, keepdims=True)
            yield Block(rows[chosen], proba, _counts(chances, sizes[chosen], rng))


def _counts(chances: Floats, sizes: Ints, rng: np.random.Generator) -> Floats:
    """Draw how each set's rows fall into the classes. This overwrites `chances`."""
    sets, classes, draws = chances.shape
    if sizes.max() > 1 and classes == 2:  # Twice as fast as the general case below.
        chances[:, 1] = rng.binomial(sizes[:, None], chances[:, 1].clip(0, 1))
        chances[:, 0] = sizes[:, None] - chances[:, 1]
        return chances
    if sizes.max() > 1:
        shares = chances.transpose(0, 2, 1).astype(float)
        shares /= shares.sum(axis=2, keepdims=True)
        chances[:] = rng.multinomial(sizes[:, None], shares).transpose(0, 2, 1)
        return chances

    # A row's class is the first at which its cumulative chance passes a uniform draw.
    remainder = rng.random((sets, draws), np.float32)
    was_open = np.ones((sets, draws), bool)
    for k in range(classes - 1):
        remainder -= chances[:, k]
        is_open = remainder >= 0
        chances[:, k] = was_open & ~is_open
        was_open = is_open
    chances[:, -1] = was_open
    return chances


def summarise(draws: Floats, names: pd.Index) -> pd.DataFrame:
    """Return the ``mean`` and the central credible interval of each column of `draws`."""
    lower, upper = np.quantile(draws, TAILS, axis=0)
    # Rounding must not move the mean of equal draws off their value.
    mean = np.clip(draws.mean(axis=0), draws.min(axis=0), draws.max(axis=0))
    return pd.DataFrame({"mean": mean, "lower": lower, "upper": upper}, names)


def row_shares(counts: Floats) -> Floats:
    """Turn counts, true by given, into shares of each true class. An empty one has no errors."""
    totals = counts.sum(axis=-1, keepdims=True)
    is_empty = totals == 0
    return (counts + is_empty * np.eye(counts.shape[-1])) / (totals + is_empty)
