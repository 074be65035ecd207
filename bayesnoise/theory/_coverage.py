"""Data drawn from the model itself, and how often each rule's credible set holds the truth.

If h and eta really come from the prior, the full Bayes posterior is the truth's conditional
distribution, so its 90% sets are right 90% of the time at any m. Empirical Bayes treats an
estimate of eta as known, and its sets are too small.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from bayesnoise._analyses.rules import rules as rules_of
from bayesnoise._base.checks import check_choice, check_count, check_lambda, check_number
from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, Ints, Lambda, Seed, TableLike
from bayesnoise._core.noise.density import check_noise
from bayesnoise._core.noise.prior import NoisePrior, PriorSampler
from bayesnoise._core.tally import Hypothesis, HypothesisClass
from bayesnoise._posterior.solution import Solution
from bayesnoise._posterior.tuning import solve
from bayesnoise.theory._replicates import distinct, listed, replicate

if TYPE_CHECKING:
    import pandas as pd

RULES = ("full_bayes", "empirical_bayes", "profile")

RowMaker = Callable[[int, np.random.Generator], TableLike]


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Summarised):
    """One draw from the model of equation (12). `simulate` makes it.

    Attributes
    ----------
    hypothesis : callable
        The true rule h.
    index : int or None
        Its position, if the class is a list.
    eta : float
        The true flip rate.
    clean, y : ndarray of 0 and 1
        h(X), and the same after the flips.
    """

    hypothesis: Hypothesis
    index: int | None
    eta: float
    clean: Ints
    y: Ints

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        flips = f"{np.count_nonzero(self.y != self.clean):,} of {len(self.y):,}"
        facts = [("true rule", self.hypothesis), ("eta", self.eta), ("flipped labels", flips)]
        return "A draw from the prior", facts


def simulate(
    hypotheses: HypothesisClass, X: TableLike, *, noise: Any = None, rng: Seed = None
) -> Simulation:
    """Draw h and eta from the prior, and label the rows by y = h(x) XOR Ber(eta) (equation 12).

    Parameters
    ----------
    hypotheses : HypothesisClass
        The prior over h. Predictions must be coded as 0/1 or as booleans. Half-spaces are drawn
        from their estimated spectrum.
    X : array or data frame
        The rows to label.
    noise : frozen scipy.stats distribution or float, optional
        The prior on eta, cut to [0, 1/2], or a fixed rate. Uniform by default.
    rng : int or Generator, optional

    Returns
    -------
    Simulation
        With ``y``, the ``clean`` labels, the true ``hypothesis``, its ``index`` and ``eta``.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> world = bn.theory.simulate(bn.Stumps(), X, noise=0.1, rng=0)
    >>> post = bn.full_bayes(bn.Stumps().tally(X, world.y))
    >>> world.index in post.credible_set(0.99).index
    True
    """
    _check_class(hypotheses)
    noise, generator = check_noise(noise, "half"), np.random.default_rng(rng)
    m = X.shape[0] if hasattr(X, "shape") else len(X)
    # A count from the spectrum and a hypothesis given it follow the prior, whatever the labels.
    tally = hypotheses.tally(X, np.arange(m) % 2, rng=generator)
    count = generator.choice(tally.spectrum.counts, 1, p=np.exp(tally.spectrum.log_masses))
    as_list = tally.as_list()
    if as_list is None:
        index, hypothesis = None, tally.sample(count, generator)[0]
    else:
        index = int(as_list.sample_indices(count, generator)[0])
        hypothesis = as_list.hypothesis(index)
    eta = noise if isinstance(noise, float) else float(expit(_sampler(noise)(1, generator)[0]))
    clean = tally.labels.encode(hypothesis(tally.rows)).astype(int)
    y = clean ^ (generator.random(m) < eta)
    return Simulation(hypothesis, index, eta, frozen(clean), frozen(y))


def coverage(
    hypotheses: HypothesisClass,
    sizes: int | Iterable[int],
    *,
    rows: RowMaker | None = None,
    prob: float = 0.9,
    lam: Lambda = 1.0,
    rules: str | Iterable[str] = RULES,
    noise: Any = None,
    replicates: int = 400,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Estimate how often each rule's credible set holds a truth that was drawn from the prior.

    The set is that of `Posterior.credible_set`, except that the hypotheses at its edge count in
    part, so that its mass is exactly `prob`. Full Bayes (equation 15) at lambda = 1 then covers
    with probability `prob`.

    Parameters
    ----------
    hypotheses : HypothesisClass
        As in `simulate`.
    sizes : int or iterable of int
        The numbers of rows m.
    rows : callable, optional
        ``rows(m, rng)`` returns X. By default it is one column, uniform on [0, 1].
    prob : float
        The probability of the set.
    lam : float, "sqrt" or callable
        The rules' lambda. The data do not depend on it.
    rules : str or iterable of str
        Among "full_bayes", "empirical_bayes" and "profile". MDL has only a point to offer.
    noise : frozen scipy.stats distribution or float, optional
        The prior from which eta is drawn, and which full and empirical Bayes are given.
    replicates, rng, n_jobs, progress
        As in `learning_curve`.

    Returns
    -------
    pandas.DataFrame
        A row for each ``rule`` and ``m``, with ``coverage``, its standard error ``coverage_se``,
        the share of samples on which ``eta_is_zero``, and ``prob``.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> table = bn.theory.coverage(bn.Stumps(bounds=(0, 1)), 5, replicates=100, rng=0)
    >>> table.set_index("rule")["coverage"].idxmin()
    'empirical_bayes'
    """
    import pandas as pd

    _check_class(hypotheses)
    if not (rows is None or callable(rows)):
        raise TypeError("rows must be a function, as in lambda m, rng: rng.normal(size=(m, 2)).")
    prob = check_number("prob", prob, 0, 1, strict=True)
    ms = distinct("sizes", [check_count("sizes", m) for m in listed(sizes)])
    names = distinct("rules", [check_choice("rules", rule, RULES) for rule in listed(rules)])
    noise, count = check_noise(noise, "half"), check_count("replicates", replicates)
    settings = {m: (hypotheses, rows, check_lambda(lam, m), names, noise, prob) for m in ms}
    title = "Coverage" if progress else None
    means, errors = replicate(_one_sample, settings, count, rng, n_jobs, title)
    table = [
        (rule, m, means[i, r, 0], errors[i, r, 0], means[i, r, 1], prob)
        for (r, rule), (i, m) in product(enumerate(names), enumerate(ms))
    ]
    columns = ["rule", "m", "coverage", "coverage_se", "eta_is_zero", "prob"]
    return pd.DataFrame(table, columns=columns)


def _one_sample(
    m: int,
    rng: np.random.Generator,
    hypotheses: HypothesisClass,
    rows: RowMaker | None,
    lam: float,
    names: Sequence[str],
    noise: Any,
    prob: float,
) -> Floats:
    X = rng.random((m, 1)) if rows is None else rows(m, rng)
    truth = simulate(hypotheses, X, noise=noise, rng=rng)
    if len(truth.y) != m:
        raise ValueError(f"rows({m}, rng) must return {m} rows, but returned {len(truth.y)}.")
    tally = hypotheses.tally(X, truth.y, rng=rng)
    rules = rules_of(tally, noise, "half")
    measured = []
    for name in names:
        solution = solve(tally, rules[name], lam)
        # Only a maximiser can be 0, and the mean of full Bayes is dear.
        eta_is_zero = name != "full_bayes" and solution.fit.eta == 0
        measured.append((_chance_inside(solution, truth, prob), eta_is_zero))
    return np.array(measured)


def _chance_inside(solution: Solution, truth: Simulation, prob: float) -> float:
    """Return the chance that a highest-density set, cut at random at its edge, holds the truth."""
    if truth.index is not None:
        log_density, mass = solution.log_probabilities, np.exp(solution.log_probabilities)
        own = log_density[truth.index]
    else:
        fit = solution.fit
        log_density, mass = fit.log_density, fit.q
        # An estimated spectrum may lack the truth's count. The nearest one stands in for it.
        errors = np.count_nonzero(truth.y != truth.clean)
        own = log_density[np.argmin(np.abs(fit.spectrum.counts - errors))]
    above, down_to_own = mass[log_density > own + 1e-9].sum(), mass[log_density >= own - 1e-9].sum()
    if prob <= above or prob >= down_to_own:
        return float(prob > above)
    return float((prob - above) / (down_to_own - above))


@lru_cache(maxsize=1)
def _sampler(noise: Any) -> PriorSampler:
    return PriorSampler(NoisePrior(1, 1.0, noise, "half"))


def _check_class(hypotheses: HypothesisClass) -> None:
    if isinstance(hypotheses, type) or not isinstance(hypotheses, HypothesisClass):
        raise TypeError(f"hypotheses must be a class such as bn.Stumps(); got {hypotheses!r}.")
