"""The pointwise log-likelihood that makes ArviZ's leave-one-out right.

The obvious one, log P(y_i | h, eta), fails: importance sampling never visits the hypotheses that
would win without row i. So h is summed out. With e = P(h errs on row i | eta, S),

    log P(y_i | other rows, eta) = -log(e / eta + (1 - e) / (1 - eta))

which leaves only eta to be reweighted. That holds for full Bayes at lambda = 1. Under the other
rules eta is fixed or is a temperature, and reweighting it does not take a row out. For them every
draw holds log P(y_i | other rows) itself, from the posterior's own leave-one-out.
"""

import numpy as np
from scipy.special import log_expit, log_softmax

from bayesnoise._base.types import Floats
from bayesnoise._core.tally import Tally
from bayesnoise._core.voting import batch_size, batched_mass, wrong_and_right

_TIE_BREAK = 1e-10
_NEGLIGIBLE, _HUGE = -30.0, 600.0


def given_theta(tally: Tally, theta: Floats) -> Floats:
    """Return log P(y_i | other rows, theta), with shape (len(theta), m)."""
    spectrum = tally.spectrum
    log_weight = log_softmax(spectrum.log_masses + np.outer(theta, spectrum.counts), axis=1)
    log_flipped, log_kept = log_expit(theta)[:, None], log_expit(-theta)[:, None]
    # A count that is light given all rows gains a factor of up to 1/eta without one of them.
    slots = np.flatnonzero((log_weight - np.minimum(log_flipped, log_kept)).max(0) > _NEGLIGIBLE)
    inverse, step = np.zeros((len(theta), spectrum.m)), batch_size(tally) // 4 + 1
    for start in range(0, len(slots), step):
        part = slots[start : start + step]
        single = (part[:, None] == np.arange(len(spectrum.counts))).astype(float)
        shares = wrong_and_right(batched_mass(tally, tally.rows, single), tally.labels.bits)
        for log_chance, share in zip((log_flipped, log_kept), shares, strict=True):
            inverse += np.exp(np.minimum(log_weight[:, part] - log_chance, _HUGE)) @ share
    return -np.log(np.maximum(inverse, 1))


def fit_for_arviz(values: Floats) -> Floats:
    """Mend, in place, the two things on which ArviZ's Pareto fit raises.

    A probability of 0 becomes the least float. And a row of the data whose value is the same in
    every draw, as under a fixed eta, has it spread evenly over 1e-10 of its size. Such constant
    importance weights are the ideal case. The spread is below any digit reported, and gives a
    Pareto k under 0, which rightly says that the estimate is reliable.
    """
    values[np.isneginf(values)] = np.log(np.finfo(float).tiny)
    least = values.min(0)
    scale = _TIE_BREAK * np.maximum(-least, 1)
    tied = np.count_nonzero(values <= least + scale / 100, axis=0) >= len(values) / 5
    values[:, tied] -= np.outer(np.linspace(0, 1, len(values)), scale[tied])
    return values
