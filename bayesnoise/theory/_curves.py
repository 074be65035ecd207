"""Learning curves: the true error of each rule as the number of rows grows.

One task is one simulated sample, to which every rule and schedule is applied, so comparisons are
paired. Its seed depends only on `rng`, its size and its replicate number. The result is therefore
the same on any number of workers, and adding a size leaves the other rows as they were.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._analyses.rules import rules as rules_of
from bayesnoise._base.checks import check_choice, check_count, check_lambda
from bayesnoise._base.types import Floats, Lambda, Seed, Support
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.mdl import CONTINUOUS_PRIOR
from bayesnoise.theory._problems import Problem
from bayesnoise.theory._replicates import distinct, listed, replicate

if TYPE_CHECKING:
    import pandas as pd

RULES = ("full_bayes", "empirical_bayes", "profile", "mdl")
_MEASURES = ("risk", "train_error", "kl_bits")


def learning_curve(
    problem: Problem,
    sizes: int | Iterable[int],
    *,
    lam: Lambda | Iterable[Lambda] | Mapping[str, Lambda] = 1.0,
    rules: str | Iterable[str] = RULES,
    replicates: int = 20,
    noise: Any = None,
    support: Support = "half",
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Estimate the expected true error E[L_D(Q)] of each rule, at each schedule and size.

    Parameters
    ----------
    problem : Problem
        Such as `WorstCase`.
    sizes : int or iterable of int
        The numbers of rows m.
    lam : schedule, or a list or dict of them
        A schedule is a number, ``"sqrt"`` or a function of m. The keys of a dict name them.
    rules : str or iterable of str
        Among "full_bayes", "empirical_bayes", "profile" and "mdl"; all four by default.
    replicates : int
        The samples drawn at each size.
    noise, support
        As in `compare`.
    rng : int or Generator, optional
        The source of the samples.
    n_jobs : int, optional
        Workers, as in joblib, whose ``parallel_config`` chooses the backend: Dask, for one.
    progress : bool
        Whether a run that takes over two seconds shows a bar on stderr.

    Returns
    -------
    pandas.DataFrame
        One row for each ``schedule``, ``rule`` and ``m``, with the value of ``lam``. The means
        ``risk``, ``train_error`` and ``kl_bits`` have their standard errors in ``risk_se`` and so
        on, which are NaN for a single replicate.

    Notes
    -----
    Bad values of lambda are what this is for, so the rules' warnings about them are not given.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> table = theory.learning_curve(
    ...     theory.WorstCase(), 5_000, lam=[1, "sqrt"], rules="profile", replicates=3, rng=0
    ... )
    >>> table[["schedule", "m", "risk"]].round(3)
      schedule     m  risk
    0        1  5000  0.25
    1     sqrt  5000  0.10
    """
    import pandas as pd

    if not isinstance(problem, Problem) or isinstance(problem, type):
        raise TypeError(f"problem must be an instance such as theory.WorstCase(); got {problem!r}.")
    ms = distinct("sizes", [check_count("sizes", m) for m in listed(sizes)])
    names = distinct("rules", [check_choice("rules", rule, RULES) for rule in listed(rules)])
    schedules = _named(lam)
    count = check_count("replicates", replicates)

    # Schedules are evaluated here, so that workers receive numbers and not functions.
    lams = {m: [check_lambda(each, m) for each in schedules.values()] for m in ms}
    settings = {m: (problem, lams[m], names, noise, support) for m in ms}
    title = "Learning curve" if progress else None
    # Both are sizes by schedules by rules by measures.
    means, errors = replicate(_one_sample, settings, count, rng, n_jobs, title)

    rows = []
    for s, schedule in enumerate(schedules):
        for r, rule in enumerate(names):
            for i, m in enumerate(ms):
                row = {"schedule": schedule, "rule": rule, "m": m, "lam": lams[m][s]}
                for j, measure in enumerate(_MEASURES):
                    row[measure] = means[i, s, r, j]
                    row[f"{measure}_se"] = errors[i, s, r, j]
                row["replicates"] = count
                rows.append(row)
    return pd.DataFrame(rows)


def _one_sample(
    m: int,
    rng: np.random.Generator,
    problem: Problem,
    lams: Sequence[float],
    names: Sequence[str],
    noise: Any,
    support: Support,
) -> Floats:
    """Draw one tally, and return its measures as schedules by rules by measures."""
    tally = problem.tally(m, rng=rng)
    rules = rules_of(tally, noise, support)
    if "mdl" in names and "mdl" not in rules:
        raise ValueError(CONTINUOUS_PRIOR)
    measured = np.empty((len(lams), len(names), len(_MEASURES)))
    for s, lam in enumerate(lams):
        for r, name in enumerate(names):
            post = Posterior(solve(tally, rules[name], lam))
            measured[s, r] = [problem.risk(post), post.train_error, post.kl_bits]
    return measured


def _named(lam: Any) -> dict[str, Lambda]:
    """Name each schedule by its key, its value or its function's name."""
    if isinstance(lam, Mapping):
        pairs = [(str(name), each) for name, each in lam.items()]
    else:
        pairs = [(_name(each), each) for each in listed(lam)]
    names = distinct("lam", [name for name, _ in pairs])
    if len(names) < len(pairs):
        raise ValueError("Two schedules in lam have the same name. Pass a dict that names each.")
    if any(isinstance(each, str) and each == "auto" for _, each in pairs):
        raise ValueError("lam='auto' is no schedule. Give a number, 'sqrt' or a function of m.")
    return dict(pairs)


def _name(lam: Lambda) -> str:
    if callable(lam):
        name = getattr(lam, "__name__", "<lambda>")
        return "f(m)" if name == "<lambda>" else name
    if isinstance(lam, str):
        return lam
    return f"{check_lambda(lam, 1):g}"
