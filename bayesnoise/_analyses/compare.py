"""The four rules side by side, with one flip rate or with one for each group of rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from scipy.special import entr

from bayesnoise._analyses.plots import plot_error_distributions, plot_rates
from bayesnoise._analyses.rules import rules
from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Floats, LabelsLike, Lambda, Support
from bayesnoise._core.tally import Tally
from bayesnoise._posterior import summaries
from bayesnoise._posterior.diagnostics import warn_about_fit
from bayesnoise._posterior.grouped import GroupedPosterior
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# The shorter headings under which the columns of `table` are displayed.
_HEADINGS = {
    "lowest_rate": "lowest rate",
    "highest_rate": "highest rate",
    "train_error": "error",
    "kl_bits": "KL, bits",
    "effective_hypotheses": "effective size",
    "probability": "P(true rule)",
    "hypothesis": "leader",
}
# The rules that may be left out, with the reason.
_WHY_ABSENT = {
    "mdl": "MDL needs a discrete prior.",
    "empirical_bayes": (
        "Empirical Bayes has no maximum, since the density of noise is unbounded at a rate that a "
        "hypothesis attains in some group. Use a bounded density."
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Posterior], Summarised):
    """Posteriors of one tally at one lambda, by the names of their rules. `compare` makes it.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> rules = bn.compare(bn.tally_errors([10, 11, 14], m=100))
    >>> rules["mdl"].eta, rules.table.loc["mdl", "hypothesis"]
    (0.1..., 'h[0]')
    """

    _posteriors: dict[str, Any]

    def __getitem__(self, rule: str) -> Posterior:
        if rule not in self._posteriors:
            why = _WHY_ABSENT.get(rule, "")
            raise KeyError(f"No rule {rule!r} among {list(self)}. {why}".strip())
        return self._posteriors[rule]

    def __iter__(self) -> Iterator[str]:
        return iter(self._posteriors)

    def __len__(self) -> int:
        return len(self._posteriors)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each rule.

        Beside eta, the training error and KL in bits, it holds the leading ``hypothesis`` with its
        ``probability`` of being the true rule, and for a list ``effective_hypotheses``, which is
        exp(entropy of Q). With groups, ``lowest_rate`` and ``highest_rate`` replace eta.
        """
        import pandas as pd

        rows = [self._facts(rule) for rule in self]
        return pd.DataFrame(rows, index=pd.Index(list(self), name="rule"))

    @property
    def distances(self) -> pd.DataFrame:
        """The total variation, half the sum of ``|Q(h) - Q'(h)|``, between each two rules."""
        import pandas as pd

        rows = [[self._distance(rule, other) for other in self] for rule in self]
        return pd.DataFrame(rows, index=list(self), columns=list(self))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each rule's distribution of training errors, and return the axes."""
        first = self["full_bayes"]
        masses = {rule: self._error_masses(rule) for rule in self}
        return plot_error_distributions(first.tally.spectrum, masses, first.lam, ax)

    def _facts(self, rule: str) -> dict[str, Any]:
        post = self[rule]
        hypothesis, probability = summaries.leader(post._solution)
        return {
            "eta": post.eta,
            "train_error": post.train_error,
            "kl_bits": post.kl_bits,
            "effective_hypotheses": post._solution.effective_hypotheses,
            "probability": probability,
            "hypothesis": str(hypothesis),
        }

    def _distance(self, rule: str, other: str) -> float:
        return self[rule]._solution.total_variation(self[other]._solution)

    def _error_masses(self, rule: str) -> Floats:
        """Return the probability of each count of the spectrum."""
        return self[rule]._solution.fit.q

    def _title(self) -> str:
        first = self["full_bayes"]
        title = f"Posteriors at lambda = {first.lam:.4g}, on {first.tally.spectrum.m:,} rows"
        if not first.exact:
            title += " (estimates)"
        if "mdl" not in self:
            title += "; no MDL, since the prior is continuous"
        return title

    def _tables(self) -> list[tuple[str, list[list[Any]], list[str]]]:
        facts = {rule: self._facts(rule) for rule in self}
        headings = [_HEADINGS.get(column, column) for column in facts["full_bayes"]]
        rows = [[rule, *facts[rule].values()] for rule in self]
        distances = [
            [rule, *(f"{self._distance(rule, other):.3f}" for other in self)] for rule in self
        ]
        return [
            (self._title(), rows, ["rule", *headings]),
            ("Total variation", distances, ["", *self]),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class GroupedComparison(Comparison):
    """A `GroupedPosterior` for each rule. `compare` makes it when it is given ``groups``.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.Columns().tally([[0], [1], [0], [1], [1], [1]], [0, 1, 0, 1, 1, 0])
    >>> rules = bn.compare(tally, groups=["a", "a", "a", "b", "b", "b"])
    >>> rules.rates.round(2)
           full_bayes  empirical_bayes  profile   mdl
    group
    a            0.17             0.00     0.00  0.00
    b            0.29             0.33     0.33  0.33
    """

    def __getitem__(self, rule: str) -> GroupedPosterior:  # type: ignore[override]
        return super().__getitem__(rule)  # type: ignore[return-value]

    @property
    def rates(self) -> pd.DataFrame:
        """The flip rates, with a row for each group and a column for each rule."""
        import pandas as pd

        return pd.DataFrame({rule: self[rule].rates for rule in self})

    def plot_rates(self, *, ax: Axes | None = None) -> Axes:
        """Draw each rule's flip rate in each group, and return the axes."""
        return plot_rates(self.rates, ax)

    def _facts(self, rule: str) -> dict[str, Any]:
        post = self[rule]
        q = post.probabilities
        leader = int(np.argmax(q))
        return {
            "lowest_rate": float(post.rates.min()),
            "highest_rate": float(post.rates.max()),
            "train_error": post.train_error,
            "kl_bits": post.kl_bits,
            "effective_hypotheses": float(np.exp(entr(q).sum())),
            "probability": float(q[leader]),
            "hypothesis": str(post.tally.hypothesis(leader)),
        }

    def _distance(self, rule: str, other: str) -> float:
        gaps = self[rule].probabilities - self[other].probabilities
        return float(np.abs(gaps).sum() / 2)

    def _error_masses(self, rule: str) -> Floats:
        post = self[rule]
        return post.error_distribution[post.tally.spectrum.counts]

    def _title(self) -> str:
        count = len(self["full_bayes"].rates)
        title = f"{super()._title()} in {count:,} {'group' if count == 1 else 'groups'}"
        if "empirical_bayes" not in self:
            title += "; no empirical Bayes, since it has no maximum under this density"
        return title


@overload
def compare(
    tally: Tally,
    *,
    groups: None = None,
    lam: Lambda = 1.0,
    noise: Any = None,
    support: Support = "half",
) -> Comparison: ...


@overload
def compare(
    tally: Tally,
    *,
    groups: LabelsLike,
    lam: Lambda = 1.0,
    noise: Any = None,
    support: Support = "half",
) -> GroupedComparison: ...


def compare(
    tally: Tally,
    *,
    groups: LabelsLike | None = None,
    lam: Lambda = 1.0,
    noise: Any = None,
    support: Support = "half",
) -> Comparison:
    """Apply full Bayes (15), empirical Bayes (3), the profile (14) and MDL (1) to one tally.

    With `groups`, group g has a flip rate eta_g of its own. If h errs on k_g of its m_g rows,

        P(S | h, eta) = product over g of eta_g^k_g (1 - eta_g)^(m_g - k_g),

    and each rule treats every eta_g as it treats the single eta.

    Parameters
    ----------
    tally, lam, support
        As in `full_bayes`. With ``lam="auto"``, full Bayes chooses the value for all rules. It
        does so with one flip rate, even if there are `groups`.
    groups : array_like, optional
        A value for each row, such as the site or the annotator that labelled it. They are paired
        with the tally's rows by position. The class must be a list: `Columns`, `Predictors`,
        `Stumps` without bounds, or a `Mixture` of those. Groups times hypotheses may reach 5e8.
    noise : frozen scipy.stats distribution or float, optional
        A prior on eta, for the two rules that take one: full and empirical Bayes. With `groups`,
        it is the prior on each group's rate, independently.

    Returns
    -------
    Comparison or GroupedComparison
        A mapping from each rule's name to its posterior, with ``table``, ``distances`` and
        ``plot()``, and with `groups` also ``rates``. MDL is left out if the prior is continuous.
        With `groups`, empirical Bayes is left out if an unbounded `noise` leaves it no maximum.

    Notes
    -----
    With several groups, full Bayes, the profile and MDL are exact. Empirical Bayes climbs from many
    starts to a fixed point of equation (11). That point is at least as high as the best rate shared
    by all groups, and as any one hypothesis at its own rates, but may not be the global maximum.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> both = bn.compare(bn.tally_errors([10, 11, 14], m=100))
    >>> list(both)
    ['full_bayes', 'empirical_bayes', 'profile', 'mdl']
    >>> round(float(both.distances.loc["full_bayes", "mdl"]), 3)
    0.109

    >>> tally = bn.Stumps().tally([[1], [2], [3], [4], [5], [6]], [0, 1, 0, 1, 1, 1])
    >>> bn.compare(tally, groups=list("abaaab"))["mdl"].rates.to_dict()
    {'a': 0.0, 'b': 0.5}
    """
    if groups is not None:
        # Imported here, since it loads the mixture's classes, which `import bayesnoise` does not.
        from bayesnoise._analyses.grouped import grouped_posteriors, warn_about_grouped_fits

        grouped = grouped_posteriors(tally, groups, lam, noise, support)
        warn_about_grouped_fits(grouped)
        return GroupedComparison(grouped)
    posteriors = {}
    for name, rule in rules(tally, noise, support).items():
        solution = solve(tally, rule, lam)
        if isinstance(lam, str) and lam == "auto":
            lam = solution.fit.lam
        posteriors[name] = Posterior(solution)
    warn_about_fit(*(post._solution for post in posteriors.values()))
    return Comparison(posteriors)
