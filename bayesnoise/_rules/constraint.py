"""The paper's side condition L_S(Q) <= 1/2, of equations (3) and (13)."""

import numpy as np

from bayesnoise._base.numerics import log_normalise
from bayesnoise._base.types import Floats
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._rules.fit import tilt


def check_feasible(spectrum: Spectrum) -> None:
    """Refuse a spectrum on which no posterior meets the condition."""
    if 2 * spectrum.counts[0] > spectrum.m:
        raise ValueError(
            "constrained=True is infeasible: it asks for a training error of at most 1/2, but "
            f"every hypothesis errs on at least {spectrum.counts[0]} of {spectrum.m} rows."
        )


def least_tilt(spectrum: Spectrum, log_weight: Floats | float) -> float:
    """Return the theta <= 0 nearest to 0 for which exp(log_weight + k theta) meets the condition.

    Tilting so is the I-projection of the weighted prior onto the condition.
    """
    counts, start = spectrum.counts, log_normalise(spectrum.log_masses + log_weight)
    over_half = counts / spectrum.m - 0.5

    def excess(theta: float) -> float:
        return float(np.exp(log_normalise(start + tilt(counts, theta))) @ over_half)

    if excess(0.0) <= 1e-15:
        return 0.0
    if over_half[0] == 0:
        return -np.inf
    from scipy.optimize import brentq

    low = -1.0
    while excess(low) > 0:
        low *= 4
    return float(brentq(excess, low, 0.0, xtol=1e-300, rtol=1e-15, maxiter=2000))
