"""Applying a rule to a tally at the user's lambda, which may be left to leave-one-out."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.checks import check_lambda
from bayesnoise._base.numerics import log
from bayesnoise._base.types import Lambda
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Tally, check_tally
from bayesnoise._posterior.point_mass import PointMass
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.fit import Fit
from bayesnoise._rules.mdl import MDL

Rule = Callable[[Spectrum, float], Fit]

# Mean losses, in nats a row, that are closer than this differ only by rounding.
_TIE = 1e-12


def default_lambdas(m: int) -> list[float]:
    """Return the powers of sqrt(2) from 1/2 up to 4 sqrt(m)."""
    last = 4 + int(np.log2(m))  # sqrt(2)^4 is 4, and sqrt(2)^log2(m) is sqrt(m).
    powers = np.arange(-2, last + 1)
    return (2 ** (powers / 2)).tolist()


def solve(tally: Tally, rule: Rule, lam: Lambda) -> Solution:
    """Apply a rule, and raise at once if it has no answer."""
    spectrum = check_tally(tally).spectrum
    if isinstance(lam, str) and lam == "auto":
        return _best_by_leave_one_out(tally, rule)
    fit = rule(spectrum, check_lambda(lam, spectrum.m))
    _ = fit.log_density  # A fit is lazy, and this is where it would refuse.
    try:
        lam_without_row = check_lambda(lam, max(spectrum.m - 1, 1))
    except (ValueError, ArithmeticError, LookupError):  # A schedule need not extend below m.
        lam_without_row = fit.lam
    if isinstance(fit, MDL):
        return PointMass(tally, fit, lam_without_row)
    return Solution(tally, fit, lam_without_row)


def _best_by_leave_one_out(tally: Tally, rule: Rule) -> Solution:
    reason = solve(tally, rule, 1.0).loo_refusal
    if reason:
        raise ValueError(f"lam='auto' is chosen by leave-one-out. {reason}")
    m = tally.spectrum.m
    lams = default_lambdas(m)
    solutions = [solve(tally, rule, lam) for lam in lams]
    scores = solutions[0].leave_one_out_each(solutions)
    losses = [-score.elpd / m for score in scores]
    return solutions[least_loss(lams, losses)]


def least_loss(lams: ArrayLike, losses: ArrayLike) -> int:
    """Return the place of the least loss. Where only rounding differs, stay nearest lambda = 1."""
    values = np.asarray(losses)
    tied = np.flatnonzero(values <= values.min() + _TIE)
    distance_from_one = np.abs(log(np.asarray(lams)))
    return int(tied[np.argmin(distance_from_one[tied])])
