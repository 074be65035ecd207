"""Applying a rule to a tally at the user's lambda, which may be left to leave-one-out."""

from collections.abc import Callable

import numpy as np

from bayesnoise._base.checks import check_lambda
from bayesnoise._base.types import Lambda
from bayesnoise._posterior.loo import leave_one_out_each, refusal
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.fit import Fit
from bayesnoise._rules.mdl import MDL
from bayesnoise._spectrum import Spectrum
from bayesnoise._tally import Tally, check_tally

Rule = Callable[[Spectrum, float], Fit]


def default_lambdas(m: int) -> list[float]:
    """Return the powers of sqrt(2) from 1/2 up to 4 sqrt(m)."""
    return (2 ** (np.arange(-2, 5 + int(np.log2(m))) / 2)).tolist()


def solve(tally: Tally, rule: Rule, lam: Lambda) -> Solution:
    """Apply a rule, and raise at once if it has no answer."""
    spectrum = check_tally(tally).spectrum
    if isinstance(lam, str) and lam == "auto":
        return _best_by_leave_one_out(tally, rule)
    fit = rule(spectrum, check_lambda(lam, spectrum.m))
    _ = fit.log_density
    return Solution(tally, fit, check_lambda(lam, max(spectrum.m - 1, 1)))


def _best_by_leave_one_out(tally: Tally, rule: Rule) -> Solution:
    if reason := refusal(tally, mdl=isinstance(rule(tally.spectrum, 1.0), MDL)):
        raise ValueError(f"lam='auto' is chosen by leave-one-out. {reason}")
    solutions = [solve(tally, rule, lam) for lam in default_lambdas(tally.spectrum.m)]
    scores = np.array([result.elpd for result in leave_one_out_each(solutions)])
    # Among scores that only rounding tells apart, stay nearest to plain Bayes.
    tied = [s for s, score in zip(solutions, scores, strict=True) if score >= scores.max() - 1e-9]
    return min(tied, key=lambda solution: abs(np.log(solution.fit.lam)))
