"""Which rows to check, and whether the rows that were checked can speak for the others.

The count of wrong labels is estimated best if a row's chance of a check is proportional to
sqrt(p (1 - p)), where p is the probability that its label is wrong. This is Neyman's allocation.
The rows are sampled systematically along each class's ranking, so that no part of it is left out.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._real_labels.checking import ErrorModel, Suspicion
from bayesnoise._real_labels.inputs import Checks

# No row counts as surer than this, so that checks also reach where the model is confidently wrong.
_LEAST_DOUBT = 0.02
# So one row's chance of a check is at least this many times another's.
_LEAST_RATIO = 2 * np.sqrt(_LEAST_DOUBT * (1 - _LEAST_DOUBT))

# Checks look selected if a fair choice of rows gives their like with a smaller chance than this.
_CHANCE = 1e-4
# A group has enough checks if it has as many as a fair choice of this many rows would give it.
_ENOUGH_CHECKS = 15
_QUANTILES = (0.25, 0.5, 0.9, 0.99)
_MANY_ERRORS, _LIKELY_ERROR = 8, 0.75


def choose_rows(errors: ErrorModel, n: int, rng: np.random.Generator) -> Ints:
    """Return `n` unchecked rows, or all that are left, in a random order."""
    suspicion = errors.suspicion
    # Ties are shuffled, since a pattern in the table's order could keep step with the sample.
    rows = rng.permutation(np.flatnonzero(errors.checks.unchecked(len(suspicion.labels))))
    rows = rows[np.argsort((suspicion.knot + suspicion.fraction)[rows], kind="stable")]
    doubt = np.clip(errors.probability[rows], _LEAST_DOUBT, 1 - _LEAST_DOUBT)
    chosen = systematic_sample(np.sqrt(doubt * (1 - doubt)), min(n, len(rows)), rng)
    # A user who stops early has then still checked a fair sample.
    return rng.permutation(rows[chosen])


def systematic_sample(weights: Floats, n: int, rng: np.random.Generator) -> Bools:
    """Choose `n` positions, evenly spread, with chances proportional to the weights up to 1."""
    chosen = np.zeros(len(weights), dtype=bool)
    while left := n - np.count_nonzero(chosen):
        rest = np.flatnonzero(~chosen)
        chances = left * weights[rest] / weights[rest].sum()
        if chances.max() >= 1:
            chosen[rest[chances >= 1]] = True
        else:
            points = rng.random() + np.arange(left)
            chosen[rest[chances.cumsum()[:-1].searchsorted(points, "right")]] = True
    return chosen


def errors_only(wrong: Bools, expected: Floats) -> str | None:
    """Return a caution if the rows that were found right seem to have gone unreported.

    `wrong` covers all checks. `expected` holds the earlier probabilities of an error for the
    latest ones. A run of errors among rows that were likely to be wrong is no surprise.
    """
    latest = wrong[len(wrong) - len(expected) :]
    chance = np.minimum(expected / _LIKELY_ERROR, 1).prod()
    if (wrong.all() and len(wrong) >= _MANY_ERRORS) or (latest.all() and chance < 10 * _CHANCE):
        return (
            "Every one of these checks found an error. If you checked other rows and found them "
            "right, verify those too, or the rate will be far too high. If you checked only the "
            "top suspects, also verify the rows of to_check(50)."
        )
    return None


def neglected_rows(suspicion: Suspicion, checks: Checks) -> str | None:
    """Return a caution if a large group of rows has had too few checks for that to be chance."""
    for name, group in _groups(suspicion):
        share, count = group.mean(), np.count_nonzero(group[checks.rows])
        least_share = _LEAST_RATIO * share / (_LEAST_RATIO * share + 1 - share)
        few = count + 1 <= _ENOUGH_CHECKS * least_share and count < np.count_nonzero(group) / 2
        if few and bdtr(count, len(checks), least_share) < _CHANCE:
            return (
                f"The checked rows do not represent the others: {share:.0%} of the rows {name}, "
                f"and they had {count} of the {len(checks)} checks. Their share of the rate is a "
                "guess. Also verify the rows of to_check(50)."
            )
    return None


def _groups(suspicion: Suspicion) -> Iterator[tuple[str, Bools]]:
    for ranking in suspicion.rankings:
        for cut in np.quantile(ranking, _QUANTILES)[::-1]:
            yield "are less suspicious", ranking < cut
            yield "are more suspicious", ranking > cut
    for label in np.argsort(-np.bincount(suspicion.labels))[:5]:
        yield "share one label", suspicion.labels == label
