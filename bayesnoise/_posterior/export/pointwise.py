"""The pointwise log-likelihood that makes ArviZ's leave-one-out right.

The obvious one, log P(y_i | h, eta), fails: importance sampling never visits the hypotheses that
would win without row i. So h is summed out. With e = P(h errs on row i | eta, S),

    log P(y_i | other rows, eta) = -log(e / eta + (1 - e) / (1 - eta))

which leaves only eta to be reweighted. That holds for full Bayes at lambda = 1. Under the other
rules eta is fixed or is a temperature, and reweighting it does not take a row out. For them every
draw holds log P(y_i | other rows) itself, from the posterior's own leave-one-out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.special import log_expit, log_softmax

from bayesnoise._base.numerics import LN2
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._base.warnings import warn
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Tally
from bayesnoise._core.voting import batch_size, batched_mass, wrong_and_right

_TIE_BREAK, _NODES = 1e-10, 64
_NEGLIGIBLE, _HUGE = -20.0, 600.0
# Optimism is material once it is more than this share of the rows, and more than this many rows.
_MATERIAL_SHARE, _MATERIAL_ROWS = 0.05, 3


def counts_given_theta(spectrum: Spectrum, theta: Floats) -> Iterator[Floats]:
    """Yield log P(k | theta, S), with a row for each theta, a few million numbers at a time."""
    step = 2**22 // len(spectrum.counts) + 1
    for start in range(0, len(theta), step):
        tilt = np.outer(theta[start : start + step], spectrum.counts)
        yield log_softmax(spectrum.log_masses + tilt, axis=1)


def given_theta(tally: Tally, theta: Floats) -> Floats:
    """Return log P(y_i | other rows, theta), with shape (len(theta), m), to about 1e-9.

    Each row's score is smooth in theta, so a short Chebyshev series usually gives it at every draw.
    Between separated modes it is not smooth enough, and each draw is scored by itself.
    """
    middle, radius = (theta.max() + theta.min()) / 2, np.ptp(theta) / 2
    if len(theta) > 4 * _NODES and radius > 0:
        nodes = chebpts1(_NODES)
        series = chebvander(nodes, _NODES - 1).T @ _scores(tally, middle + radius * nodes)
        series[0] /= 2
        series /= _NODES / 2
        tails = np.abs(series).max(axis=1)[::-1].cumsum()[::-1]
        needed = max(int(np.sum(tails > np.exp(_NEGLIGIBLE))), 1)
        if needed < 0.75 * _NODES:
            return chebvander((theta - middle) / radius, needed - 1) @ series[:needed]
    return _scores(tally, theta)


def _scores(tally: Tally, theta: Floats) -> Floats:
    """Return log P(y_i | other rows, theta) from the vote of each error count that matters."""
    spectrum = tally.spectrum
    log_chances = log_expit(theta)[:, None], log_expit(-theta)[:, None]
    # A count that is light given all rows gains a factor of up to 1/eta without one of them.
    log_gain = -np.minimum(*log_chances)
    slots = _possible_slots(spectrum, theta, _NEGLIGIBLE - log_gain.max())
    tilt = np.outer(theta, spectrum.counts[slots])
    log_weight = log_softmax(spectrum.log_masses[slots] + tilt, axis=1)
    matters = (log_weight + log_gain).max(axis=0) > _NEGLIGIBLE
    slots, log_weight = slots[matters], log_weight[:, matters]

    def inverse_over(part: slice) -> Floats:
        """Return these counts' share of e / eta + (1 - e) / (1 - eta)."""
        single = (slots[part, None] == np.arange(len(spectrum.counts))).astype(float)
        shares = wrong_and_right(batched_mass(tally, tally.rows, single), tally.labels.bits)
        log_factors = np.hstack([log_weight[:, part] - log_chance for log_chance in log_chances])
        return np.exp(np.minimum(log_factors, _HUGE)) @ np.vstack(shares)

    step = batch_size(tally) // 4 + 1
    inverse = inverse_over(slice(step))
    for start in range(step, len(slots), step):
        inverse += inverse_over(slice(start, start + step))
    # In place, since this can be the largest array of an export.
    return np.negative(np.log(inverse, out=inverse), out=inverse)


def _possible_slots(spectrum: Spectrum, theta: Floats, least: float) -> Ints:
    """Return the places of all counts whose log P(k | theta, S) may exceed `least` at some theta.

    That is at most the log odds of k against any one count, which are linear in theta.
    """
    ends_and_middle = [theta.min(), theta.max(), np.median(theta)]
    log_weight = spectrum.log_masses + np.outer(ends_and_middle, spectrum.counts)
    log_odds = log_weight - log_weight[:, [log_weight[-1].argmax()]]
    return np.flatnonzero(log_odds.max(axis=0) > least)


def break_ties(values: Floats) -> Floats:
    """Spread constant scores, in place, since ArviZ's Pareto fit raises on them.

    A row of the data whose value is the same in every draw, as under a fixed eta, has it spread
    evenly over 1e-10 of its size. Such constant importance weights are the ideal case. The spread
    is below any digit reported, and gives a Pareto k under 0, which rightly says that the estimate
    is reliable.
    """
    some_draws = _thinned(values)
    least = some_draws.min(axis=0)
    scale = _TIE_BREAK * np.maximum(-least, 1)
    tied = np.mean(some_draws <= least + scale / 100, axis=0) >= 1 / 5
    values[:, tied] -= np.outer(np.linspace(0, 1, len(values)), scale[tied])
    return values


def warn_if_optimistic(replicated: Ints, log_likelihood: Floats, labels: Bools) -> None:
    """Warn if ArviZ's leave-one-out predictions would be far more accurate than the true ones.

    ArviZ reweights the replicated labels by the log-likelihood. Each replicate comes from an h that
    saw the row, and weights with h summed out cannot undo that. Both arrays are (chain, draw, row).
    """
    m = len(labels)
    ones = _thinned(replicated.reshape(-1, m)).mean(axis=0)
    with_row = np.count_nonzero((ones > 0.5) == labels)
    without_row = np.count_nonzero(_thinned(log_likelihood.reshape(-1, m)).mean(axis=0) > -LN2)
    if with_row - without_row > max(_MATERIAL_SHARE * m, _MATERIAL_ROWS):
        warn(
            "ArviZ's leave-one-out predictions from these draws, such as az.loo_metrics, would be "
            f"optimistic: an accuracy of about {with_row / m:.2f}, where leaving each row out "
            f"gives {without_row / m:.2f}. Use the posterior's own post.loo(). az.loo and "
            "az.compare are right, and posterior_predictive=False leaves out what misleads."
        )


def _thinned(draws: Any) -> Any:
    """Return a few hundred evenly spaced draws, which are enough for a check."""
    return draws[:: len(draws) // 400 + 1]
