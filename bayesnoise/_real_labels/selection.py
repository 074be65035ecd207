"""Which rows to check, and whether the rows that were checked can speak for the others.

The count of wrong labels is estimated best if a row's chance of a check is proportional to
sqrt(p (1 - p)), where p is the probability that its label is wrong. This is Neyman's allocation.
Each class's ranking is cut into strata that get one check each, so that no part of it is left out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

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
# A report of a few errors and nothing else, or a long run of shorter ones, is doubted if it had
# less than this chance. Many errors are doubted in any case, if no row was ever reported right.
_FEW_ERRORS, _MANY_ERRORS, _LONG_RUN, _REPORT_CHANCE = 3, 8, 15, 0.05


def choose_rows(errors: ErrorModel, n: int, rng: np.random.Generator) -> Ints:
    """Return `n` unchecked rows, or all that are left, in a random order."""
    suspicion = errors.suspicion
    rows = np.flatnonzero(errors.checks.unchecked(len(suspicion.labels)))
    rows = rows[np.argsort((suspicion.knot + suspicion.fraction)[rows])]
    doubt = np.clip(errors.probability[rows], _LEAST_DOUBT, 1 - _LEAST_DOUBT)
    weights, n = np.sqrt(doubt * (1 - doubt)), min(n, len(rows))
    # Each stratum is shuffled. In a fixed order, the first row would decide all the others.
    strata = np.floor(n * weights.cumsum() / weights.sum())
    order = np.argsort(strata + rng.random(len(rows)))
    chosen = order[systematic_sample(weights[order], n, rng)]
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


@dataclass(frozen=True, eq=False)
class Reporting:
    """Which checks seem to come from a user who reported only the errors that they found.

    Those rows are wrong, but they would make the other rows look far worse than they are. Rows that
    are checked later are still a fair sample of the others, so they alone are learnt from.

    Attributes
    ----------
    doubted : ndarray
        The positions, among the checks, of the reports that held only errors.
    run, run_chance : int, float
        The number of checks in the latest unbroken series of such reports, and its chance.
    completed : bool
        Whether several rows without any error came next, as if to supply the missing ones.
    """

    doubted: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    run: int = 0
    run_chance: float = 1.0
    completed: bool = False

    def after(self, wrong: Bools, expected: Floats) -> Reporting:
        """Judge one more report, whose rows had the `expected` probabilities of an error.

        `wrong` covers all checks, and ends with these. A run of errors among rows that were likely
        to be wrong is no surprise, unless nothing else has ever been reported.
        """
        size, earlier = len(wrong), len(wrong) - len(expected)
        if not wrong[earlier:].all():
            # In a sample that comes row by row, the first few rows may well be right.
            since = wrong[self.doubted.max(initial=-1) + 1 :]
            enough = len(expected) >= _FEW_ERRORS or len(since) >= _LONG_RUN
            completes = len(self.doubted) > 0 and enough and not since.any()
            return Reporting(self.doubted, completed=self.completed or completes)
        run = self.run + len(expected)
        chance = self.run_chance * expected.prod()
        if (
            (len(expected) >= _FEW_ERRORS and expected.prod() < _REPORT_CHANCE)
            or chance < (_REPORT_CHANCE if run >= _LONG_RUN else _CHANCE)
            or run == size >= _MANY_ERRORS
        ):
            return Reporting(np.union1d(self.doubted, np.arange(size - run, size)), run, chance)
        return replace(self, run=run, run_chance=chance)

    def first(self, count: int) -> Reporting:
        """Return the same judgement of the first `count` checks."""
        return Reporting(self.doubted[self.doubted < count], completed=self.completed)

    def caution(self, checks: Checks) -> str | None:
        """Return a caution if the latest report is doubted."""
        if len(checks) - 1 not in self.doubted:
            return None
        return (
            "Every one of these checks found an error, so they cannot show how common errors are. "
            "If you checked other rows and found them right, verify those too, best in the same "
            "call. Otherwise, also verify the rows of to_check(50)."
        )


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
