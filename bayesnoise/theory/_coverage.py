"""Data drawn from the model itself, and how often each rule's credible set holds the truth.

If h and eta really come from the prior, the full Bayes posterior is the truth's conditional
distribution, so its 90% sets are right 90% of the time at any m. Empirical Bayes treats an
estimate of eta as known, and its sets are too small. The more rates there are to estimate, as with
a rate for each group of rows, the further they fall short.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bayesnoise._analyses.grouped import grouped_posteriors
from bayesnoise._analyses.rules import rules as rules_of
from bayesnoise._base.checks import check_choice, check_count, check_lambda, check_number
from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, Ints, LabelsLike, Lambda, Seed, TableLike
from bayesnoise._core.noise.density import check_noise
from bayesnoise._core.noise.prior import NoisePrior, PriorSampler
from bayesnoise._core.tally import Hypothesis, HypothesisClass, Tally
from bayesnoise._inputs.row_groups import read_row_groups
from bayesnoise._posterior.grouped import rates_by_name
from bayesnoise._posterior.tuning import solve
from bayesnoise.theory._replicates import distinct, listed, replicate

if TYPE_CHECKING:
    import pandas as pd

RULES = ("full_bayes", "empirical_bayes", "profile")

# Log densities closer than this differ only by rounding, and share the edge of a set.
_TIED = 1e-9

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
    clean, y : ndarray of 0 and 1
        h(X), and the same after the flips.
    groups : ndarray or None
        The group of each row, if there are groups.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> world = bn.theory.simulate(bn.Stumps(), [[1], [2], [3], [4]], noise=0.0, rng=0)
    >>> world.eta, bool((world.y == world.clean).all())
    (0.0, True)
    """

    hypothesis: Hypothesis
    index: int | None
    clean: Ints
    y: Ints
    groups: NDArray[Any] | None
    _rates: Floats
    _group_names: pd.Index | None

    @property
    def eta(self) -> float:
        """The true flip rate, if all rows share one."""
        if self.groups is not None:
            raise AttributeError("With groups there is no single eta. Use rates.")
        return float(self._rates[0])

    @property
    def rates(self) -> pd.Series:
        """The true flip rate of each group, indexed as `GroupedPosterior.rates` is."""
        if self._group_names is None:
            raise AttributeError("Without groups there is one rate. Use eta.")
        return rates_by_name(self._rates, self._group_names)

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        facts: list[tuple[str, Any]] = [("true rule", self.hypothesis)]
        if self.groups is None:
            facts.append(("eta", self.eta))
        else:
            facts.append(("groups", len(self._rates)))
            facts.append(("flip rates", f"{self._rates.min():.3g} to {self._rates.max():.3g}"))
        flipped = np.count_nonzero(self.y != self.clean)
        facts.append(("flipped labels", f"{flipped:,} of {len(self.y):,}"))
        return "A draw from the prior", facts


def simulate(
    hypotheses: HypothesisClass,
    X: TableLike,
    *,
    groups: LabelsLike | int | None = None,
    noise: Any = None,
    rng: Seed = None,
) -> Simulation:
    """Draw h and eta from the prior, and label the rows by y = h(x) XOR Ber(eta) (equation 12).

    Parameters
    ----------
    hypotheses : HypothesisClass
        The prior over h. Predictions must be coded as 0/1 or as booleans. Half-spaces are drawn
        from their estimated spectrum.
    X : array or data frame
        The rows to label.
    groups : array_like or int, optional
        The group of each row, or a number of groups to which the rows are dealt in turn. Each group
        draws its own flip rate from the prior.
    noise : frozen scipy.stats distribution or float, optional
        The prior on eta, cut to [0, 1/2], or a fixed rate. Uniform by default.
    rng : int or Generator, optional

    Returns
    -------
    Simulation
        With ``y``, the ``clean`` labels, the true ``hypothesis``, its ``index`` and ``eta``.
        With `groups`, it has ``rates`` in place of ``eta``.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> world = bn.theory.simulate(bn.Stumps(), X, noise=0.1, rng=0)
    >>> post = bn.full_bayes(bn.Stumps().tally(X, world.y))
    >>> world.index in post.credible_set(0.99).index
    True
    >>> sites = bn.theory.simulate(bn.Stumps(), X, groups=["north", "south"] * 100, rng=0)
    >>> sites.rates.index.tolist()
    ['north', 'south']
    """
    _check_class(hypotheses)
    noise = check_noise(noise, "half")
    generator = np.random.default_rng(rng)
    m = X.shape[0] if hasattr(X, "shape") else len(X)
    # The labels are arbitrary, since only the tally's prior is used.
    tally = hypotheses.tally(X, np.arange(m) % 2, rng=generator)
    index, hypothesis = _draw_hypothesis(tally, generator)
    clean = tally.labels.encode(hypothesis(tally.rows)).astype(int)

    if groups is None:
        names = row_groups = None
        group = np.zeros(m, int)
    else:
        names, group = read_row_groups(_deal(groups, m), m)
        row_groups = frozen(names.to_numpy()[group])
    rates = _draw_rates(noise, int(group.max()) + 1, generator)
    y = clean ^ (generator.random(m) < rates[group])
    return Simulation(hypothesis, index, frozen(clean), frozen(y), row_groups, rates, names)


def _draw_hypothesis(tally: Tally, rng: np.random.Generator) -> tuple[int | None, Hypothesis]:
    """Draw a count from the spectrum and a hypothesis given it, which follows the prior."""
    count = rng.choice(tally.spectrum.counts, 1, p=np.exp(tally.spectrum.log_masses))
    as_list = tally.as_list()
    if as_list is None:
        return None, tally.sample(count, rng)[0]
    index = int(as_list.sample_indices(count, rng)[0])
    return index, as_list.hypothesis(index)


def _draw_rates(noise: Any, count: int, rng: np.random.Generator) -> Floats:
    if isinstance(noise, float):
        return np.full(count, noise)
    return expit(_sampler(noise)(count, rng))


def _deal(groups: LabelsLike | int, m: int) -> LabelsLike:
    """Turn a number of groups into a group for each row."""
    if not isinstance(groups, Real):
        return groups
    count = check_count("groups", groups)
    if count > m:
        raise ValueError(f"groups is {count:,}, but {m:,} rows cannot fill so many. Use fewer.")
    return np.arange(m) % count


def coverage(
    hypotheses: HypothesisClass,
    sizes: int | Iterable[int],
    *,
    rows: RowMaker | None = None,
    groups: LabelsLike | int | RowMaker | None = None,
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
    groups : int, array_like or callable, optional
        As in `simulate`, or ``groups(m, rng)``, which returns the group of each row. Each group has
        its own flip rate, in the data and in the rules. The class must then be a list.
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
        the share of samples on which ``eta_is_zero``, and ``prob``. With `groups`, ``eta_is_zero``
        is the share of groups whose rate is fitted as 0.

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
    noise = check_noise(noise, "half")
    count = check_count("replicates", replicates)
    settings = {
        m: (_Experiment(hypotheses, rows, groups, check_lambda(lam, m), names, noise, prob),)
        for m in ms
    }
    title = "Coverage" if progress else None
    means, errors = replicate(_one_sample, settings, count, rng, n_jobs, title)
    table = []
    for (r, rule), (i, m) in product(enumerate(names), enumerate(ms)):
        covered, eta_is_zero = means[i, r]
        covered_se = errors[i, r, 0]
        table.append((rule, m, covered, covered_se, eta_is_zero, prob))
    columns = ["rule", "m", "coverage", "coverage_se", "eta_is_zero", "prob"]
    return pd.DataFrame(table, columns=columns)


@dataclass(frozen=True)
class _Experiment:
    """The arguments of `coverage` at one size."""

    hypotheses: HypothesisClass
    rows: RowMaker | None
    groups: Any
    lam: float
    rules: Sequence[str]
    noise: Any
    prob: float


def _one_sample(m: int, rng: np.random.Generator, experiment: _Experiment) -> Floats:
    """Return, for each rule, the chance that its set holds the truth, and its share of 0 rates."""
    X = rng.random((m, 1)) if experiment.rows is None else experiment.rows(m, rng)
    groups = experiment.groups(m, rng) if callable(experiment.groups) else experiment.groups
    truth = simulate(experiment.hypotheses, X, groups=groups, noise=experiment.noise, rng=rng)
    if len(truth.y) != m:
        raise ValueError(f"rows({m}, rng) must return {m} rows, but returned {len(truth.y)}.")
    tally = experiment.hypotheses.tally(X, truth.y, rng=rng)
    measure = _measure_one_rate if groups is None else _measure_groups
    return np.array(list(measure(tally, truth, experiment)))


def _measure_one_rate(
    tally: Tally, truth: Simulation, experiment: _Experiment
) -> Iterator[tuple[float, float]]:
    rules = rules_of(tally, experiment.noise, "half")
    for name in experiment.rules:
        solution = solve(tally, rules[name], experiment.lam)
        fit = solution.fit
        if truth.index is None:
            # An estimated spectrum may lack the truth's count. The nearest one stands in for it.
            errors = np.count_nonzero(truth.y != truth.clean)
            slot = int(np.argmin(np.abs(fit.spectrum.counts - errors)))
            chance = _chance_inside(fit.log_density, fit.q, slot, experiment.prob)
        else:
            log_q = solution.log_probabilities
            chance = _chance_inside(log_q, np.exp(log_q), truth.index, experiment.prob)
        # Only a maximiser can be 0, and the mean of full Bayes is dear.
        yield chance, name != "full_bayes" and fit.eta == 0


def _measure_groups(
    tally: Tally, truth: Simulation, experiment: _Experiment
) -> Iterator[tuple[float, float]]:
    posteriors = grouped_posteriors(tally, truth.groups, experiment.lam, experiment.noise, "half")
    assert truth.index is not None
    for name in experiment.rules:
        if name not in posteriors:
            raise ValueError(
                "Empirical Bayes has no maximum, since the density of noise is unbounded. Use a "
                "bounded density, or leave empirical_bayes out of rules."
            )
        post = posteriors[name]
        log_q = post.log_probabilities
        chance = _chance_inside(log_q, np.exp(log_q), truth.index, experiment.prob)
        yield chance, 0.0 if name == "full_bayes" else np.mean(post.rates.to_numpy() == 0)


def _chance_inside(log_density: Floats, mass: Floats, truth: int, prob: float) -> float:
    """Return the chance that a highest-density set, cut at random at its edge, holds `truth`."""
    own = log_density[truth]
    above = mass[log_density > own + _TIED].sum()
    down_to_own = mass[log_density >= own - _TIED].sum()
    if prob <= above:
        return 0.0
    if prob >= down_to_own:
        return 1.0
    return float((prob - above) / (down_to_own - above))


@lru_cache(maxsize=1)
def _sampler(noise: Any) -> PriorSampler:
    return PriorSampler(NoisePrior(1, 1.0, noise, "half"))


def _check_class(hypotheses: HypothesisClass) -> None:
    if isinstance(hypotheses, type) or not isinstance(hypotheses, HypothesisClass):
        raise TypeError(f"hypotheses must be a class such as bn.Stumps(); got {hypotheses!r}.")
