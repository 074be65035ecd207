"""Leave-one-out without counting errors again.

Without row i, a hypothesis with k errors has k - 1 if it errs on that row, and k if it does not.
So the posterior without the row is the tally's two label masses on it, weighted by what the rule
gives to k - 1 and to k on m - 1 rows. For full Bayes and the profile those weights are the same
for every row, and one pass over the tally answers for all. The other rules fit something to the
spectrum, and are either fitted again on each row's own spectrum or held fixed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import frozen, log, log_sum
from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Tally
from bayesnoise._core.voting import batch_size, batched_mass, majority, wrong_and_right
from bayesnoise._rules.fit import Fit

# A tally takes plain numbers, so weights that span more nats than this go in separate bands.
_BAND = 300.0
_MAX_SPARE_BANDS = 8


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Summarised):
    """How well each training label is predicted from the other rows, under the same prior.

    Attributes
    ----------
    pointwise_elpd : ndarray
        log p(y_i | other rows) in nats.
    pointwise_error : ndarray of bool
        Whether the majority vote without row i gets y_i wrong.
    pointwise_vote : ndarray
        Q(h(x_i) = second label), without row i.
    exact : bool
        False if something fitted to all rows was held fixed, or the spectrum is an estimate.
    note : str
        What was approximated, if anything.

    Examples
    --------
    The sixth label goes against its neighbours, and is the hardest to predict.

    >>> import bayesnoise as bn
    >>> X, y = [[x] for x in range(8)], [0, 0, 0, 1, 1, 0, 1, 1]
    >>> loo = bn.full_bayes(bn.Stumps().tally(X, y)).loo()
    >>> int(loo.pointwise_elpd.argmin()), loo.exact
    (5, True)
    """

    pointwise_elpd: Floats
    pointwise_error: Bools
    pointwise_vote: Floats
    exact: bool
    note: str

    @property
    def elpd(self) -> float:
        """The sum of the log scores, in nats. Higher is better."""
        return float(self.pointwise_elpd.sum())

    @property
    def se(self) -> float:
        """The standard error of `elpd`."""
        scores = self.pointwise_elpd
        return float(np.sqrt(len(scores) * scores.var())) if np.isfinite(self.elpd) else np.inf

    @property
    def error(self) -> float:
        """The share of rows that the vote gets wrong."""
        return float(self.pointwise_error.mean())

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        facts: list[tuple[str, Any]] = [("elpd", self.elpd), ("se", self.se), ("error", self.error)]
        if self.exact:
            return "Exact leave-one-out", facts
        return "Approximate leave-one-out", [*facts, ("note", self.note)]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A rule fitted to all rows of a tally, with the value of the user's lambda at m - 1 rows."""

    tally: Tally
    fit: Fit
    lam_without_row: float


def leave_one_out_each(solutions: Sequence[Fitted], nats: float = 40.0) -> Iterator[LeaveOneOut]:
    """Score several posteriors of one tally in few passes over it, without refitting.

    Weights more than `nats` below any row's total may be left out. The default loses no digit.
    """
    tally = solutions[0].tally
    step = max(1, batch_size(tally) // 8)
    for start in range(0, len(solutions), step):
        group = solutions[start : start + step]
        plans = [_bands(solution, nats) for solution in group]
        weights = [band for plan in plans for _, _, band in plan]
        masses = iter(batched_mass(tally, tally.rows, np.array(weights)) if weights else ())
        for solution, plan in zip(group, plans, strict=True):
            sums = np.full((4, tally.spectrum.m), -np.inf)
            for which, scale, _ in plan:
                mass = wrong_and_right(next(masses), tally.labels.bits)[which % 2]
                sums[which] = np.logaddexp(sums[which], scale + log(mass))
            total = np.logaddexp(sums[0], sums[1])
            score = np.logaddexp(sums[2], sums[3]) - total
            wrong, right = np.exp(sums[:2] - total)
            yield scored(tally, wrong, right, score, held=not solution.fit.separable)


def _bands(solution: Fitted, nats: float) -> list[tuple[int, float, Floats]]:
    """Return weightings for the wrong and the right mass, then for each times P(y_i | h, k)."""
    spectrum = solution.fit.spectrum
    shifted = np.array([spectrum.counts - 1, spectrum.counts])
    possible = (shifted >= 0) & (shifted < spectrum.m)
    counts, slots = np.unique(shifted[possible], return_inverse=True)
    log_weight, rate = solution.fit.weights_without_row(counts, solution.lam_without_row)
    weights, chances = np.full((2, *shifted.shape), -np.inf)
    weights[possible], chances[possible] = log_weight[slots], rate[slots]
    chances = log(np.where(possible, [chances[0], 1 - chances[1]], 1.0))
    weights -= weights.flat[np.argmax(weights + spectrum.log_masses)]
    weights += spectrum.log_masses
    # No row's sums can be smaller than this, so far lighter counts are left out.
    floor = log_sum(np.where(possible, weights + chances, np.inf).min(axis=0)) - nats
    bands = []
    for which, left in enumerate(np.vstack([weights, weights + chances])):
        for _ in range(len(left) if floor > -np.inf else _MAX_SPARE_BANDS):
            if (top := left.max()) <= floor:
                break
            inside = left > max(top - _BAND, floor - nats / 2)
            bands.append((which, top, np.exp(left - top) * inside))
            left[inside] = -np.inf
    return bands


def refitted(solution: Fitted) -> LeaveOneOut:
    """Fit the rule again to each row's own spectrum. Rows with the same spectrum share a fit."""
    tally, spectrum = solution.tally, solution.fit.spectrum
    m, counts = spectrum.m, spectrum.counts
    if len(counts) * m > 2**26:
        raise ValueError(
            f"Refitting for each of {m:,} rows at {len(counts):,} error counts would take too much "
            "memory. Pass refit=False."
        )
    masses = batched_mass(tally, tally.rows, np.eye(len(counts)))
    shares = np.vstack(wrong_and_right(masses, tally.labels.bits)).T
    patterns, which = np.unique(shares, axis=0, return_inverse=True)
    answers = []
    for pattern in with_progress(patterns, len(patterns), "Leaving out each row"):
        log_masses = log(pattern.reshape(2, -1)) + spectrum.log_masses
        wrong, right = spectrum.spread_out(log_masses, -np.inf)
        smaller = Spectrum.from_log_mass(np.logaddexp(wrong[1:], right[:-1]))
        fit = solution.fit.refit(smaller, solution.lam_without_row)
        try:
            _, rate = fit.log_density, fit.rate(smaller.counts)
        except ValueError as error:
            raise ValueError(f"With one row left out, the rule has no answer. {error}") from error
        against, behind = (part[smaller.counts] + fit.log_density for part in (wrong[1:], right))
        score = log_sum(np.append(against + log(rate), behind + log(1 - rate)))
        answers.append((np.exp(log_sum(against)), np.exp(log_sum(behind)), score))
    return scored(tally, *np.array(answers)[which.ravel()].T, held=False)


def scored(tally: Tally, wrong: Floats, right: Floats, score: Floats, *, held: bool) -> LeaveOneOut:
    """Collect, for each left-out row, the mass against and for its label, and its log score."""
    bits = tally.labels.bits
    first, second = np.where(bits, [wrong, right], [right, wrong])
    commoner = 2 * (np.count_nonzero(bits) - bits) > len(bits) - 1
    notes = []
    if held:
        notes.append("eta was held at its value on all rows.")
    if not tally.spectrum.exact:
        notes.append("The spectrum is an estimate.")
    return LeaveOneOut(
        frozen(np.minimum(score, 0)),
        frozen(majority(first, second, commoner) != bits),
        frozen(np.minimum(second, 1)),
        exact=not notes,
        note=" ".join(notes),
    )
