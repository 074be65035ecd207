"""The pointwise log-likelihood that makes ArviZ's leave-one-out right.

The obvious one, log P(y_i | h, eta), fails: importance sampling never visits the hypotheses that
would win without row i. So h is summed out. With e = P(h errs on row i | eta, S),

    log P(y_i | other rows, eta) = -log(e / eta + (1 - e) / (1 - eta))

which leaves only eta to be reweighted. Away from lambda = 1, eta still weighs the hypotheses, but
the label is flipped at the matching rate sigmoid(lambda theta), as in `predict_proba`.
"""

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from bayesnoise._base.numerics import log
from bayesnoise._base.types import Floats
from bayesnoise._posterior.solution import batch_size, batched_mass, wrong_and_right
from bayesnoise._tally import Tally

_TIE_BREAK = 1e-10
_NEGLIGIBLE, _HUGE = -30.0, 600.0


def given_theta(tally: Tally, theta: Floats, lam: float) -> Floats:
    """Return log P(y_i | other rows, theta), with shape (len(theta), m)."""
    spectrum = tally.spectrum
    log_weight = log_softmax(spectrum.log_masses + np.outer(theta, spectrum.counts), axis=1)
    # Dividing by row i's own likelihood, eta or 1 - eta, takes that row out.
    if_wrong, if_right = -log_expit(theta)[:, None], -log_expit(-theta)[:, None]
    reach = (log_weight + np.maximum(if_wrong, if_right)).max(0)
    slots = np.flatnonzero(reach > _NEGLIGIBLE)
    wrong, right = np.zeros((2, len(theta), spectrum.m))
    for start in range(0, len(slots), step := batch_size(tally) // 4 + 1):
        part = slots[start : start + step]
        single = (part[:, None] == np.arange(len(spectrum.counts))).astype(float)
        against, behind = wrong_and_right(
            batched_mass(tally, tally.rows, single), tally.labels.bits
        )
        wrong += np.exp(np.minimum(log_weight[:, part] + if_wrong, _HUGE)) @ against
        right += np.exp(np.minimum(log_weight[:, part] + if_right, _HUGE)) @ behind
    rate, kept = expit(lam * theta[:, None]), expit(-lam * theta[:, None])
    return log((wrong * rate + right * kept) / (wrong + right))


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
