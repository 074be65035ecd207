"""Readable summaries of a posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._base.numerics import LN2
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.tally import Hypothesis, ListedTally
from bayesnoise._posterior.solution import Solution

if TYPE_CHECKING:
    import pandas as pd


def top(solution: Solution, n: int) -> pd.DataFrame:
    """Tabulate the most probable hypotheses."""
    import pandas as pd

    tally, index = solution.tally, None
    if isinstance(tally, ListedTally):
        index = _largest(solution.log_probabilities, n)
        hypotheses, errors = tally.hypotheses(index), tally.errors[index]
        probabilities = np.exp(solution.log_probabilities[index])
    else:
        hypotheses, probabilities, errors = _best_of_each_count(solution, n)
    column = np.fromiter(hypotheses, dtype=object, count=len(hypotheses))
    columns = {"hypothesis": column, "probability": probabilities, "errors": errors}
    return pd.DataFrame(columns, index=index)


def leader(solution: Solution) -> tuple[Hypothesis, float]:
    """Return the most probable hypothesis and its probability, or a typical one and NaN."""
    hypotheses, probabilities, _ = _best_of_each_count(solution, 1)
    return hypotheses[0], float(probabilities[0])


def effective_hypotheses(solution: Solution) -> float:
    """Return exp(entropy of Q), the size of a uniform distribution as concentrated; or NaN."""
    if solution.chosen is not None:
        return 1.0
    if not isinstance(solution.tally, ListedTally):
        return np.nan
    held = solution.log_probabilities[solution.log_probabilities > -np.inf]
    return float(np.exp(-np.exp(held) @ held))


def total_variation(one: Solution, other: Solution) -> float:
    """Return the total variation over hypotheses between two posteriors of one tally."""
    if one.chosen is None and other.chosen is None:
        return float(np.abs(one.fit.q - other.fit.q).sum() / 2)
    point, rest = (other, one) if one.chosen is None else (one, other)
    assert rest.log_largest is not None
    return abs(float(np.expm1(rest.log_largest[np.argmax(point.fit.q)])))


def feature_probabilities(solution: Solution) -> pd.Series:
    """Return the probability that each column is used."""
    mass = solution.tally.feature_mass(solution.q)
    return _series(mass, solution, "features", "feature")


def class_probabilities(solution: Solution) -> pd.Series:
    """Return the probability of each class of a mixture."""
    return _series(solution.tally.class_mass(solution.q), solution, "component", "class")


def spread(solution: Solution) -> dict[str, float]:
    """Apply the rule to each replicate, and return the standard deviations."""
    fit, names = solution.fit, ("train_error", "kl_bits", "log_evidence")
    fits = [fit.refit(replicate, fit.lam) for replicate in fit.spectrum.replicates]
    if len(fits) < 2:
        return dict.fromkeys(names, 0.0 if fit.spectrum.exact else np.nan)
    values = [(each.train_error, each.kl / LN2, each.log_evidence) for each in fits]
    with np.errstate(invalid="ignore"):
        return dict(zip(names, np.std(values, axis=0, ddof=1).tolist(), strict=True))


def _best_of_each_count(solution: Solution, n: int) -> tuple[list[Hypothesis], Floats, Ints]:
    tally, largest = solution.tally, solution.log_largest
    slots = _largest(solution.fit.log_q if largest is None else largest, n)
    counts = tally.spectrum.counts[slots]
    if largest is None:
        return tally.sample(counts, np.random.default_rng(0)), np.full(len(slots), np.nan), counts
    return [tally.best(k) for k in counts.tolist()], np.exp(largest[slots]), counts


def _largest(log_values: Floats, n: int) -> Ints:
    """Return the places of the `n` largest finite values, with ties in input order."""
    cut = max(len(log_values) - n, 0)
    places = np.flatnonzero(
        (log_values >= np.partition(log_values, cut)[cut]) & (log_values > -np.inf)
    )
    return places[np.argsort(-log_values[places], kind="stable")[:n]]


def _series(mass: dict[Any, float], solution: Solution, attribute: str, name: str) -> pd.Series:
    import pandas as pd

    if solution.chosen is not None:
        held = getattr(solution.chosen, attribute)
        mass = {key: float(key in ((held,) if isinstance(held, str) else held)) for key in mass}
    index = pd.Index(list(mass), name=name, tupleize_cols=False)
    return pd.Series(list(mass.values()), index=index, name="probability").clip(0, 1)
