"""Readable summaries of a posterior."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._base.numerics import LN2
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.tally import Hypothesis
from bayesnoise._posterior.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

LEADER_PROBABILITY = "P(it is the true rule, if one is)"


def top(solution: Solution, n: int) -> pd.DataFrame:
    """Tabulate the most probable hypotheses."""
    import pandas as pd

    hypotheses, probabilities, errors, index = _most_probable(solution, n)
    column = np.fromiter(hypotheses, dtype=object, count=len(hypotheses))
    columns = {"hypothesis": column, "probability": probabilities, "errors": errors}
    return pd.DataFrame(columns, index=index)


def credible_set(solution: Solution, prob: float) -> pd.DataFrame:
    """Tabulate the hypotheses, or the error counts, of highest posterior density."""
    import pandas as pd

    if solution.tally.as_list() is not None:
        log_q = solution.log_probabilities
        return top(solution, len(_densest(log_q, np.exp(log_q), prob)))
    if solution.is_point_mass:
        return top(solution, 1)
    fit = solution.fit
    slots = _densest(fit.log_density, fit.q, prob)
    return pd.DataFrame({"probability": fit.q[slots], "errors": fit.spectrum.counts[slots]})


def _densest(log_density: Floats, mass: Floats, prob: float) -> Ints:
    """Return the places of highest density that hold `prob` of the mass, ties included."""
    order = np.argsort(-log_density, kind="stable")
    last = np.searchsorted(np.cumsum(mass[order]), prob * mass.sum() * (1 - 1e-12))
    return order[log_density[order] >= log_density[order[last]] - 1e-9]


def leader(solution: Solution) -> tuple[Hypothesis, float]:
    """Return the most probable hypothesis and its probability, or a typical one and NaN."""
    hypotheses, probabilities, *_ = _most_probable(solution, 1)
    return hypotheses[0], float(probabilities[0])


def probabilities_by_name(mass: Mapping[Any, float], name: str) -> pd.Series:
    """Return the probabilities of columns or of classes as a series."""
    import pandas as pd

    index = pd.Index(list(mass), name=name, tupleize_cols=False)
    return pd.Series(list(mass.values()), index=index, name="probability").clip(0, 1)


def spread(solution: Solution) -> dict[str, float]:
    """Apply the rule to each replicate, and return the standard deviations."""
    fit, names = solution.fit, ("train_error", "kl_bits", "log_evidence")
    fits = [fit.refit(replicate, fit.lam) for replicate in fit.spectrum.replicates]
    if len(fits) < 2:
        return dict.fromkeys(names, 0.0 if fit.spectrum.exact else np.nan)
    values = [(each.train_error, each.kl / LN2, each.log_evidence) for each in fits]
    with np.errstate(invalid="ignore"):
        return dict(zip(names, np.std(values, axis=0, ddof=1).tolist(), strict=True))


def _most_probable(
    solution: Solution, n: int
) -> tuple[list[Hypothesis], Floats, Ints, Ints | None]:
    """Return hypotheses with their probabilities, errors and, in a list, positions."""
    tally, listed = solution.tally, solution.tally.as_list()
    if listed is not None:
        index = _largest(solution.log_probabilities, n)
        probabilities = np.exp(solution.log_probabilities[index])
        return listed.hypotheses(index), probabilities, listed.errors[index], index
    largest = solution.log_largest
    slots = _largest(solution.fit.log_q if largest is None else largest, n)
    counts = tally.spectrum.counts[slots]
    if largest is None:
        examples = tally.sample(counts, np.random.default_rng(0))
        return examples, np.full(len(slots), np.nan), counts, None
    return [tally.best(k) for k in counts.tolist()], np.exp(largest[slots]), counts, None


def _largest(log_values: Floats, n: int) -> Ints:
    """Return the places of the `n` largest finite values, with ties in input order."""
    cut = max(len(log_values) - n, 0)
    least = np.partition(log_values, cut)[cut]
    places = np.flatnonzero((log_values >= least) & (log_values > -np.inf))
    return places[np.argsort(-log_values[places], kind="stable")[:n]]
