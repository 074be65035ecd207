"""The pointwise log-likelihood that makes ArviZ's leave-one-out right.

The obvious one, log P(y_i | h, eta), fails: importance sampling never visits the hypotheses that
would win without row i. So h is summed out. With e = P(h errs on row i | eta, S),

    log P(y_i | other rows, eta) = -log(e / eta + (1 - e) / (1 - eta))

which leaves only eta to be reweighted. With theta = logit(eta), the posterior of the error count k
given eta is proportional to w(k) exp(k theta), and e is the mean of the tally's votes under it.

That holds for full Bayes at lambda = 1. Under the other rules eta is fixed or is a temperature, and
reweighting it does not take a row out. For them every draw holds log P(y_i | other rows) itself,
from the posterior's own leave-one-out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.special import log_expit, log_softmax

from bayesnoise._base.numerics import LN2
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._base.warnings import warn
from bayesnoise._core.noise.prior import effective_lambda
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Tally
from bayesnoise._core.voting import batch_size, batched_mass, wrong_and_right
from bayesnoise._rules.fit import Fit
from bayesnoise._rules.full_bayes import FullBayes

# A term below exp(-20) = 2e-9 is left out, which sets the accuracy of the scores.
_LOG_TOLERANCE = -20.0
# Logs are capped here before exp, which leaves room below the largest float, exp(709), for sums.
_LOG_CAP = 600.0
# Arrays of draws by error counts are made this many cells at a time, which is 32 MB.
_BATCH_CELLS = 2**22
# The scores are computed at this many values of theta, and interpolated between them.
_NODES = 64
# A series is trusted only if its last quarter of terms is negligible.
_MOST_TERMS = 3 * _NODES // 4
# Constant values are spread over this share of their size, which is below any digit reported.
_TIE_BREAK = 1e-10
# ArviZ fits its Pareto tail to at most this share of the draws, so that many ties can fill it.
_TAIL_SHARE = 1 / 5
# A check of the draws looks at no more than this many of them.
_CHECKED_DRAWS = 400
# Optimism is material once it is more than this share of the rows, and more than this many rows.
_MATERIAL_SHARE = 0.05
_MATERIAL_ROWS = 3


def samples_eta(fit: Fit) -> bool:
    """Return whether eta has a density, and sigmoid(lambda theta) is the flip rate of a draw."""
    unknown = isinstance(fit, FullBayes) and fit.prior.known is None
    return unknown and 0 < effective_lambda(fit.lam) < np.inf


def reweights_eta(fit: Fit) -> bool:
    """Return whether reweighting the draws of eta takes a row out of the posterior."""
    return samples_eta(fit) and fit.lam == 1


def counts_given_theta(spectrum: Spectrum, theta: Floats) -> Iterator[Floats]:
    """Yield log P(k | theta, S), with a row for each theta, a few million numbers at a time."""
    step = _BATCH_CELLS // len(spectrum.counts) + 1
    for start in range(0, len(theta), step):
        tilt = np.outer(theta[start : start + step], spectrum.counts)
        yield log_softmax(spectrum.log_masses + tilt, axis=1)


def given_theta(tally: Tally, theta: Floats) -> Floats:
    """Return log P(y_i | other rows, theta), with shape (len(theta), m), to about 1e-9.

    Each row's score is smooth in theta, so a short Chebyshev series usually gives it at every draw.
    Between separated modes it is not smooth enough, and each draw is scored by itself.
    """
    radius = np.ptp(theta) / 2
    too_few_to_gain = len(theta) <= 4 * _NODES
    if too_few_to_gain or radius == 0:
        return _scores(tally, theta)

    middle = (theta.max() + theta.min()) / 2
    nodes = chebpts1(_NODES)
    at_nodes = _scores(tally, middle + radius * nodes)
    # The polynomials are orthogonal on these nodes, so the coefficients are inner products.
    series = chebvander(nodes, _NODES - 1).T @ at_nodes
    series[0] /= 2
    series /= _NODES / 2

    largest_term = np.abs(series).max(axis=1)
    error_if_cut_here = largest_term[::-1].cumsum()[::-1]
    terms = max(int(np.sum(error_if_cut_here > np.exp(_LOG_TOLERANCE))), 1)
    if terms >= _MOST_TERMS:
        return _scores(tally, theta)
    position = (theta - middle) / radius
    return chebvander(position, terms - 1) @ series[:terms]


def _scores(tally: Tally, theta: Floats) -> Floats:
    """Return log P(y_i | other rows, theta) from the vote of each error count that matters."""
    spectrum = tally.spectrum
    log_flipped = log_expit(theta)[:, None]
    log_kept = log_expit(-theta)[:, None]
    # A count that is light given all rows gains a factor of up to 1/eta without one of them.
    log_gain = -np.minimum(log_flipped, log_kept)

    slots = _possible_slots(spectrum, theta, _LOG_TOLERANCE - log_gain.max())
    tilt = np.outer(theta, spectrum.counts[slots])
    log_weight = log_softmax(spectrum.log_masses[slots] + tilt, axis=1)
    matters = (log_weight + log_gain).max(axis=0) > _LOG_TOLERANCE
    slots = slots[matters]
    log_weight = log_weight[:, matters]

    def inverse_over(part: slice) -> Floats:
        """Return these counts' share of e / eta + (1 - e) / (1 - eta)."""
        one_count_each = slots[part, None] == np.arange(len(spectrum.counts))
        mass = batched_mass(tally, tally.rows, one_count_each.astype(float))
        wrong, right = wrong_and_right(mass, tally.labels.bits)
        log_if_wrong = log_weight[:, part] - log_flipped
        log_if_right = log_weight[:, part] - log_kept
        log_factors = np.minimum(np.hstack([log_if_wrong, log_if_right]), _LOG_CAP)
        return np.exp(log_factors) @ np.vstack([wrong, right])

    # A quarter of a batch, since the masses are copied as they are split and stacked.
    step = batch_size(tally) // 4 + 1
    inverse = inverse_over(slice(step))
    for start in range(step, len(slots), step):
        inverse += inverse_over(slice(start, start + step))
    # In place, since this can be the largest array of an export.
    np.log(inverse, out=inverse)
    return np.negative(inverse, out=inverse)


def _possible_slots(spectrum: Spectrum, theta: Floats, least: float) -> Ints:
    """Return the places of all counts whose log P(k | theta, S) may exceed `least` at some theta.

    That is at most the log odds of k against any one count, which are linear in theta, and so are
    largest at an end of its range. The one count is the likeliest at the median theta.
    """
    ends_and_median = [theta.min(), theta.max(), np.median(theta)]
    log_weight = spectrum.log_masses + np.outer(ends_and_median, spectrum.counts)
    reference = log_weight[-1].argmax()
    log_odds = log_weight - log_weight[:, [reference]]
    return np.flatnonzero(log_odds.max(axis=0) > least)


def in_every_draw(scores: Floats, shape: tuple[int, ...]) -> Floats:
    """Repeat each row's exact leave-one-out score over draws of shape (chains, draws)."""
    # ArviZ raises on a probability of 0, so that becomes the least float.
    finite = np.where(np.isneginf(scores), np.log(np.finfo(float).tiny), scores)
    values = np.tile(finite, (int(np.prod(shape)), 1))
    return break_ties(values).reshape(*shape, -1)


def break_ties(values: Floats) -> Floats:
    """Spread the constant columns of draws by rows, in place: ArviZ's Pareto fit raises on them.

    A row of the data whose value is the same in every draw, as under a fixed eta, has it spread
    evenly over 1e-10 of its size. Such constant importance weights are the ideal case. The spread
    gives a Pareto k under 0, which rightly says that the estimate is reliable.
    """
    some_draws = _thinned(values)
    least = some_draws.min(axis=0)
    spread = _TIE_BREAK * np.maximum(-least, 1)
    at_the_least = some_draws <= least + spread / 100
    tied = at_the_least.mean(axis=0) >= _TAIL_SHARE
    ramp = np.linspace(0, 1, len(values))
    values[:, tied] -= np.outer(ramp, spread[tied])
    return values


def untied(values: Floats) -> Floats:
    """Return one value for each draw, spread as in `break_ties` if it is constant."""
    column = values.reshape(-1, 1).copy()
    return break_ties(column).reshape(values.shape)


def warn_if_optimistic(replicated: Ints, log_likelihood: Floats, labels: Bools) -> None:
    """Warn if ArviZ's leave-one-out predictions would be far more accurate than the true ones.

    ArviZ reweights the replicated labels by the log-likelihood. Each replicate comes from an h that
    saw the row, and weights with h summed out cannot undo that. Both arrays are (chain, draw, row).
    """
    m = len(labels)
    share_of_ones = _thinned(replicated.reshape(-1, m)).mean(axis=0)
    right_with_row = np.count_nonzero((share_of_ones > 0.5) == labels)
    score = _thinned(log_likelihood.reshape(-1, m)).mean(axis=0)
    right_without_row = np.count_nonzero(score > -LN2)
    if right_with_row - right_without_row > max(_MATERIAL_SHARE * m, _MATERIAL_ROWS):
        warn(
            "ArviZ's leave-one-out predictions from these draws, such as az.loo_metrics, would be "
            f"optimistic: an accuracy of about {right_with_row / m:.2f}, where leaving each row "
            f"out gives {right_without_row / m:.2f}. Use the posterior's own post.loo(). az.loo "
            "and az.compare are right, and posterior_predictive=False leaves out what misleads."
        )


def _thinned(draws: Any) -> Any:
    """Return a few hundred evenly spaced draws, which are enough for a check."""
    step = len(draws) // _CHECKED_DRAWS + 1
    return draws[::step]
