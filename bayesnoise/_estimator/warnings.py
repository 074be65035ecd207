"""When the estimator's answers should not be trusted.

The posterior's own checks read every error as a flip. The floor allows for overlap, so here a check
runs on the out-of-sample predictions, and an asymmetry must show in the floor as well.
"""

from itertools import product

import numpy as np

from bayesnoise._base.types import Bools
from bayesnoise._estimator.floor import laplace
from bayesnoise._estimator.panel import Panel
from bayesnoise._inputs.labels import Labels
from bayesnoise._posterior.diagnostics import asymmetric_flips, constant_winner

_RATES = (0.002, 0.03, 0.07, 0.12, 0.2, 0.3, 0.4, 0.49)
# The log evidence by which two floors must beat one.
_CLEAR_GAIN = 3.0
# The prior's own 95% interval has a width of 0.475.
_WIDEST_INTERVAL = 0.4
_PURE_NOISE = 0.48
_FEWEST_ROWS = 30


def caution(panel: Panel, labels: Labels) -> str | None:
    """Return the most important warning about a fit, or None."""
    second = panel.floor.clean_probability(panel.held_out) > 0.5
    mass = np.column_stack([~second, second]).astype(float)
    rarer = min(labels.bits.mean(), 1 - labels.bits.mean())
    if rarer <= 0.4 and (message := constant_winner(mass, labels)):
        return message
    if (message := asymmetric_flips(mass, labels)) and _two_floors_gain(
        panel, labels.bits
    ) > _CLEAR_GAIN:
        return message
    lower, upper = panel.floor.interval(0.95)
    if len(mass) >= _FEWEST_ROWS and (upper - lower > _WIDEST_INTERVAL or upper > _PURE_NOISE):
        return (
            "The features say too little about the labels to tell flips from overlap: the noise "
            f"rate may be anywhere from {lower:.2f} to {upper:.2f}. Do not rely on the suspects. "
            "More rows, better features or your own models may help."
        )
    return None


def _two_floors_gain(panel: Panel, bits: Bools) -> float:
    floor = panel.floor
    rate, start = max(floor.mean, _RATES[0]), floor.parameters[floor.log_density.argmax()]
    pairs = [(rate, rate), *product(_RATES, _RATES)]
    evidence = np.array([laplace(panel.held_out, bits, pair, start)[0] for pair in pairs])
    equal = np.array([first == second for first, second in pairs])
    return float(evidence[~equal].max() - evidence[equal].max())
