"""Leave-one-out without counting errors again.

Without row i, a hypothesis with k errors has k - 1 if it errs on that row, and k if it does not.
Write w(k) for the spectrum, e_i(k) for the prior probability that h errs on row i given k, and
f(k) and r(k) for the rule's weight and flip rate at k errors on m - 1 rows. The posterior without
row i puts these masses against and behind the row's label:

    wrong_i = sum over k of w(k) f(k - 1) e_i(k)
    right_i = sum over k of w(k) f(k) (1 - e_i(k))

The label y_i is then seen if a wrong hypothesis is flipped, or a right one is not:

    flipped_i = sum over k of w(k) f(k - 1) r(k - 1) e_i(k)
    kept_i    = sum over k of w(k) f(k) (1 - r(k)) (1 - e_i(k))

    p(y_i | other rows) = (flipped_i + kept_i) / (wrong_i + right_i)

Each of the four sums is a vote of the tally under some weighting of the counts. For full Bayes and
the profile, f and r are the same for every row, and one pass over the tally answers for all. The
other rules fit something to the spectrum, and are either fitted again on each row's own spectrum
or held fixed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import frozen, log, log_sum
from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Bools, Floats
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Tally
from bayesnoise._core.voting import batch_size, batched_mass, majority, wrong_and_right
from bayesnoise._rules.fit import Fit

# The four sums, as rows of an array.
_WRONG, _RIGHT, _FLIPPED, _KEPT = range(4)
# A tally takes plain numbers, so weights that span more nats than this go in separate bands.
_BAND = 300.0
# Weights this many nats below every row's total are left out, which loses no digit.
_NEGLIGIBLE = 40.0
# Where a row's total may be 0, no weight is negligible, and only this many bands are taken.
_MAX_SPARE_BANDS = 8
# A posterior usually needs at most this many weightings: two bands for each sum.
WEIGHTINGS_EACH = 8
# Refitting holds the masses of every count on every row, which is 1 GB at this many pairs.
_MAX_REFIT_CELLS = 2**26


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
        if not np.isfinite(self.elpd):
            return np.inf
        return float(np.sqrt(len(scores) * scores.var()))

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


class _Band(NamedTuple):
    """A weighting of the counts whose vote, times exp(log_scale), is part of one of the sums."""

    sum_index: int
    log_scale: float
    weights: Floats


def leave_one_out_each(
    solutions: Sequence[Fitted], nats: float = _NEGLIGIBLE
) -> Iterator[LeaveOneOut]:
    """Score several posteriors of one tally in few passes over it, without refitting.

    Weights more than `nats` below any row's total may be left out.
    """
    tally = solutions[0].tally
    step = max(1, batch_size(tally) // WEIGHTINGS_EACH)
    for start in range(0, len(solutions), step):
        group = solutions[start : start + step]
        plans = [_bands(solution, nats) for solution in group]
        weights = np.array([band.weights for plan in plans for band in plan])
        masses = iter(batched_mass(tally, tally.rows, weights) if len(weights) else ())
        for solution, plan in zip(group, plans, strict=True):
            yield _score_from_bands(solution, plan, masses)


def _score_from_bands(solution: Fitted, plan: list[_Band], masses: Iterator[Floats]) -> LeaveOneOut:
    """Add up the four sums, taking from `masses` the tally's answer to each band."""
    tally = solution.tally
    log_sums = np.full((4, tally.spectrum.m), -np.inf)
    for band in plan:
        wrong, right = wrong_and_right(next(masses), tally.labels.bits)
        mass = wrong if band.sum_index in (_WRONG, _FLIPPED) else right
        log_part = band.log_scale + log(mass)
        log_sums[band.sum_index] = np.logaddexp(log_sums[band.sum_index], log_part)

    log_total = np.logaddexp(log_sums[_WRONG], log_sums[_RIGHT])
    score = np.logaddexp(log_sums[_FLIPPED], log_sums[_KEPT]) - log_total
    wrong = np.exp(log_sums[_WRONG] - log_total)
    right = np.exp(log_sums[_RIGHT] - log_total)
    return scored(tally, wrong, right, score, held=not solution.fit.separable)


def _bands(solution: Fitted, nats: float) -> list[_Band]:
    """Cut the log weights of the four sums into bands that plain floats can hold."""
    log_weights, log_least_total = _log_weights(solution)
    floor = log_least_total - nats
    most_bands = log_weights.shape[1] if floor > -np.inf else _MAX_SPARE_BANDS
    bands = []
    for sum_index, remaining in enumerate(log_weights):
        for _ in range(most_bands):
            top = remaining.max()
            if top <= floor:
                break
            # A band that is taken anyway reaches a little below the floor.
            inside = remaining > max(top - _BAND, floor - nats / 2)
            bands.append(_Band(sum_index, top, np.exp(remaining - top) * inside))
            remaining[inside] = -np.inf
    return bands


def _log_weights(solution: Fitted) -> tuple[Floats, float]:
    """Return the log weight of each count in each sum, and a floor under log(flipped + kept)."""
    spectrum = solution.fit.spectrum
    # The errors that remain if the hypothesis is wrong on the row, and if it is right.
    remaining = np.array([spectrum.counts - 1, spectrum.counts])
    possible = (remaining >= 0) & (remaining < spectrum.m)
    counts, slots = np.unique(remaining[possible], return_inverse=True)
    log_f_at, rate_at = solution.fit.weights_without_row(counts, solution.lam_without_row)

    log_f = np.full(remaining.shape, -np.inf)
    log_f[possible] = log_f_at[slots]
    # These can reach 1e9, so they are shifted before they meet the prior's digits.
    log_f -= log_f.flat[np.argmax(log_f + spectrum.log_masses)]
    log_posterior = log_f + spectrum.log_masses

    rate = np.zeros(remaining.shape)
    rate[possible] = rate_at[slots]
    chance_of_label = np.where(possible, [rate[0], 1 - rate[1]], 1.0)
    log_joint = log_posterior + log(chance_of_label)

    # Whatever a row's e_i(k) is, each count adds at least the lesser of its two weights.
    log_least_total = log_sum(np.where(possible, log_joint, np.inf).min(axis=0))
    return np.vstack([log_posterior, log_joint]), log_least_total


def refitted(solution: Fitted) -> LeaveOneOut:
    """Fit the rule again to each row's own spectrum. Rows with the same spectrum share a fit."""
    tally = solution.tally
    m = tally.spectrum.m
    n_counts = len(tally.spectrum.counts)
    if n_counts * m > _MAX_REFIT_CELLS:
        raise ValueError(
            f"Refitting for each of {m:,} rows at {n_counts:,} error counts would take too much "
            "memory. Pass refit=False."
        )
    # A row's pattern is e_i(k) at every count, followed by 1 - e_i(k).
    masses = batched_mass(tally, tally.rows, np.eye(n_counts))
    by_row = np.vstack(wrong_and_right(masses, tally.labels.bits)).T
    patterns, which = np.unique(by_row, axis=0, return_inverse=True)
    answers = [
        _refit_without_row(solution, pattern)
        for pattern in with_progress(patterns, len(patterns), "Leaving out each row")
    ]
    wrong, right, score = np.array(answers)[which.ravel()].T
    return scored(tally, wrong, right, score, held=False)


def _refit_without_row(solution: Fitted, pattern: Floats) -> tuple[float, float, float]:
    """Return the mass against and behind one row's label, and its log score."""
    spectrum = solution.fit.spectrum
    log_masses = log(pattern.reshape(2, -1)) + spectrum.log_masses
    log_wrong, log_right = spectrum.spread_out(log_masses, -np.inf)
    # Index both by the errors on the other m - 1 rows.
    log_wrong = log_wrong[1:]
    log_right = log_right[:-1]
    smaller = Spectrum.from_log_mass(np.logaddexp(log_wrong, log_right))

    fit = solution.fit.refit(smaller, solution.lam_without_row)
    try:
        log_f = fit.log_density
        rate = fit.rate(smaller.counts)
    except ValueError as error:
        raise ValueError(f"With one row left out, the rule has no answer. {error}") from error
    log_against = log_wrong[smaller.counts] + log_f
    log_behind = log_right[smaller.counts] + log_f
    log_flipped = log_against + log(rate)
    log_kept = log_behind + log(1 - rate)
    score = log_sum(np.append(log_flipped, log_kept))
    return np.exp(log_sum(log_against)), np.exp(log_sum(log_behind)), score


def scored(tally: Tally, wrong: Floats, right: Floats, score: Floats, *, held: bool) -> LeaveOneOut:
    """Collect, for each left-out row, the mass against and for its label, and its log score."""
    bits = tally.labels.bits
    first = np.where(bits, wrong, right)
    second = np.where(bits, right, wrong)
    # A tie goes to the commoner label among the other rows.
    seconds_among_others = np.count_nonzero(bits) - bits
    second_is_commoner = 2 * seconds_among_others > len(bits) - 1
    predicted = majority(first, second, second_is_commoner)

    notes = []
    if held:
        notes.append("eta was held at its value on all rows.")
    if not tally.spectrum.exact:
        notes.append("The spectrum is an estimate.")
    return LeaveOneOut(
        pointwise_elpd=frozen(np.minimum(score, 0)),
        pointwise_error=frozen(predicted != bits),
        pointwise_vote=frozen(np.minimum(second, 1)),
        exact=not notes,
        note=" ".join(notes),
    )
