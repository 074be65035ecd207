"""Readable summaries of a posterior: its leading hypotheses, and sets that hold most of it.

A list shows single hypotheses. A larger class is shown by error counts, each with its heaviest
hypothesis or, under a continuous prior, with one drawn as an example.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayesnoise._base.numerics import LN2
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.tally import Hypothesis
from bayesnoise._posterior.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

LEADER_PROBABILITY = "P(it is the true rule, if one is)"
# A sum of probabilities may fall short of its target by this share through rounding alone.
_ROUNDING = 1e-12
# Log densities that are closer than this are tied.
_TIE = 1e-9


class _Leaders(NamedTuple):
    """The most probable hypotheses, with their positions if the class is a list."""

    hypotheses: list[Hypothesis]
    probabilities: Floats
    errors: Ints
    positions: Ints | None


def top(solution: Solution, n: int) -> pd.DataFrame:
    """Tabulate the most probable hypotheses."""
    import pandas as pd

    leaders = _most_probable(solution, n)
    columns = {
        # An array of objects, so that pandas does not look inside a hypothesis.
        "hypothesis": np.fromiter(leaders.hypotheses, dtype=object),
        "probability": leaders.probabilities,
        "errors": leaders.errors,
    }
    return pd.DataFrame(columns, index=leaders.positions)


def credible_set(solution: Solution, prob: float) -> pd.DataFrame:
    """Tabulate the hypotheses, or the error counts, of highest posterior density."""
    import pandas as pd

    if solution.tally.as_list() is not None:
        log_q = solution.log_probabilities
        members = densest(log_q, np.exp(log_q), prob)
        return top(solution, len(members))
    if solution.is_point_mass:
        return top(solution, 1)
    fit = solution.fit
    slots = densest(fit.log_density, fit.q, prob)
    return pd.DataFrame({"probability": fit.q[slots], "errors": fit.spectrum.counts[slots]})


def densest(log_density: Floats, mass: Floats, prob: float) -> Ints:
    """Return the places of highest density that hold `prob` of the mass, ties included."""
    order = np.argsort(-log_density, kind="stable")
    needed = prob * mass.sum() * (1 - _ROUNDING)
    last = order[np.searchsorted(np.cumsum(mass[order]), needed)]
    return order[log_density[order] >= log_density[last] - _TIE]


def leader(solution: Solution) -> tuple[Hypothesis, float]:
    """Return the most probable hypothesis and its probability, or a typical one and NaN."""
    leaders = _most_probable(solution, 1)
    return leaders.hypotheses[0], float(leaders.probabilities[0])


def probabilities_by_name(mass: Mapping[Any, float], name: str) -> pd.Series:
    """Return the probabilities of columns or of classes as a series."""
    import pandas as pd

    index = pd.Index(list(mass), name=name, tupleize_cols=False)
    return pd.Series(list(mass.values()), index=index, name="probability").clip(0, 1)


def spread(solution: Solution) -> dict[str, float]:
    """Apply the rule to each replicate, and return the standard deviations."""
    fit = solution.fit
    names = ("train_error", "kl_bits", "log_evidence")
    fits = [fit.refit(replicate, fit.lam) for replicate in fit.spectrum.replicates]
    if len(fits) < 2:
        return dict.fromkeys(names, 0.0 if fit.spectrum.exact else np.nan)
    values = [(each.train_error, each.kl / LN2, each.log_evidence) for each in fits]
    with np.errstate(invalid="ignore"):  # An evidence of -inf has no spread.
        deviations = np.std(values, axis=0, ddof=1)
    return dict(zip(names, deviations.tolist(), strict=True))


def _most_probable(solution: Solution, n: int) -> _Leaders:
    tally = solution.tally
    listed = tally.as_list()
    if listed is not None:
        positions = largest(solution.log_probabilities, n)
        probabilities = np.exp(solution.log_probabilities[positions])
        hypotheses = listed.hypotheses(positions)
        return _Leaders(hypotheses, probabilities, listed.errors[positions], positions)

    if solution.log_largest is None:
        counts = tally.spectrum.counts[largest(solution.fit.log_q, n)]
        examples = tally.sample(counts, np.random.default_rng(0))
        return _Leaders(examples, np.full(len(counts), np.nan), counts, None)

    slots = largest(solution.log_largest, n)
    counts = tally.spectrum.counts[slots]
    heaviest = [tally.best(k) for k in counts.tolist()]
    return _Leaders(heaviest, np.exp(solution.log_largest[slots]), counts, None)


def largest(log_values: Floats, n: int) -> Ints:
    """Return the places of the `n` largest finite values, with ties in input order."""
    # A partition finds the nth largest without sorting a long list.
    cut = max(len(log_values) - n, 0)
    least = np.partition(log_values, cut)[cut]
    places = np.flatnonzero((log_values >= least) & (log_values > -np.inf))
    order = np.argsort(-log_values[places], kind="stable")
    return places[order[:n]]
