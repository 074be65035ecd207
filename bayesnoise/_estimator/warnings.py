"""When the estimator's answers should not be trusted.

The posterior's own checks read every error as a flip, which overlap would fool. Here they rest on
the flip model and on the out-of-sample scores.
"""

import numpy as np

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats
from bayesnoise._estimator.ensemble import Ensemble
from bayesnoise._estimator.validation import Targets
from bayesnoise._posterior.diagnostics import constant_winner
from bayesnoise._real_labels.flip_model import FlipRateModel

# As shares of the highest possible rate. The prior's own 95% interval has a width of 0.95.
_WIDEST_INTERVAL, _PURE_NOISE = 0.8, 0.96
_FEWEST_ROWS = 30


def caution(ensemble: Ensemble, targets: Targets) -> str | None:
    """Return the most important warning about an ensemble that was fitted to `targets`, or None."""
    flips, scores = ensemble.flips, ensemble.held_out[:, ensemble.counted]
    targets = targets.take(ensemble.counted)
    if len(targets.codes) < _FEWEST_ROWS:
        return None
    if len(targets.classes) == 2:
        return _constant(flips, scores, targets) or _vague(flips)
    return _vague(flips) or _unseen_classes(flips, scores, targets)


def _constant(flips: FlipRateModel, scores: Floats, targets: Targets) -> str | None:
    if 0.4 < targets.codes.mean() < 0.6:  # Neither label is rare, so the cause lies elsewhere.
        return None
    return constant_winner(np.eye(2)[flips.clean_proba(scores).argmax(axis=1)], targets.binary)


def _unseen_classes(flips: FlipRateModel, scores: Floats, targets: Targets) -> str | None:
    likeliest = flips.clean_proba(scores, targets.codes).argmax(axis=1)
    sizes = np.bincount(targets.codes, minlength=len(targets.classes))
    kept = np.bincount(targets.codes, likeliest == targets.codes, len(targets.classes))
    lost = (sizes >= _FEWEST_ROWS) & (kept < 0.1 * sizes)
    if not lost.any():
        return None
    return (
        f"Almost all the rows labelled {some(targets.classes[lost])} look flipped. The features "
        "may simply not show those classes, so check a few of their rows before you relabel any."
    )


def _vague(flips: FlipRateModel) -> str | None:
    lower, upper = flips.posterior_interval(0.95)
    if upper - lower < _WIDEST_INTERVAL * flips.highest and upper < _PURE_NOISE * flips.highest:
        return None
    lower, upper = flips.interval(0.95)
    return (
        "The features say too little about the labels to tell flips from overlap: the noise rate "
        f"may be anywhere from {lower:.2f} to {upper:.2f}. Do not rely on the suspects. More rows, "
        "better features or your own models may help."
    )
