"""When the estimator's answers should not be trusted.

The posterior's own checks read every error as a flip, which overlap would fool. Here they rest on
the floor and on the out-of-sample scores.
"""

import numpy as np

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats
from bayesnoise._estimator.floor import Floor, laplace
from bayesnoise._inputs.labels import Labels
from bayesnoise._posterior.diagnostics import constant_winner

# Pairs of flip rates that are far enough apart to matter.
_UNEQUAL_RATES = [
    (low, high)
    for low in (0.005, 0.05, 0.15)
    for high in (0.17, 0.24, 0.32, 0.42)
    if high > 2 * low
]
# The log evidence by which such a pair must beat one rate: odds of 150 to 1.
_CLEAR_GAIN = 5.0
# The prior's own 95% interval has a width of 0.475.
_WIDEST_INTERVAL, _PURE_NOISE = 0.4, 0.48
_FEWEST_ROWS = 30


def caution(floor: Floor, scores: Floats, labels: Labels) -> str | None:
    """Return the most important warning about a floor that was fitted to `scores`, or None."""
    if len(scores) < _FEWEST_ROWS:
        return None
    return _constant(floor, scores, labels) or _one_sided(floor, scores, labels) or _vague(floor)


def _constant(floor: Floor, scores: Floats, labels: Labels) -> str | None:
    if 0.4 < labels.bits.mean() < 0.6:  # Neither label is rare, so the cause lies elsewhere.
        return None
    second = floor.clean_probability(scores) > 0.5
    return constant_winner(np.column_stack([~second, second]).astype(float), labels)


def _one_sided(floor: Floor, scores: Floats, labels: Labels) -> str | None:
    mode = floor.log_density.argmax()
    pairs = [(floor.rates[mode],) * 2, *_UNEQUAL_RATES, *(pair[::-1] for pair in _UNEQUAL_RATES)]
    evidence = [laplace(scores, labels.bits, pair, floor.parameters[mode])[0] for pair in pairs]
    if max(evidence) - evidence[0] < _CLEAR_GAIN:
        return None
    rarely, often = labels.classes[np.argsort(pairs[np.argmax(evidence)])]
    return (
        f"The noise is not symmetric: true {some([often])} rows look flipped far more often than "
        f"true {some([rarely])} rows. One rate describes neither, so the noise rate and the "
        "probabilities mislead. See class_conditional."
    )


def _vague(floor: Floor) -> str | None:
    lower, upper = floor.interval(0.95)
    if upper - lower < _WIDEST_INTERVAL and upper < _PURE_NOISE:
        return None
    return (
        "The features say too little about the labels to tell flips from overlap: the noise rate "
        f"may be anywhere from {lower:.2f} to {upper:.2f}. Do not rely on the suspects. More rows, "
        "better features or your own models may help."
    )
