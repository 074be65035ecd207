"""The four rules side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesnoise._analyses.plots import plot_error_distributions
from bayesnoise._analyses.rules import rules
from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Lambda, Support
from bayesnoise._core.tally import Tally
from bayesnoise._posterior import summaries
from bayesnoise._posterior.diagnostics import warn_about_fit
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_COLUMNS = {
    "eta": "eta",
    "train_error": "error",
    "kl_bits": "KL, bits",
    "effective_hypotheses": "effective size",
    "probability": "P(true rule)",
    "hypothesis": "leader",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Mapping[str, Posterior], Summarised):
    """Posteriors of one tally at one lambda, by the names of their rules."""

    _posteriors: dict[str, Posterior]

    def __getitem__(self, rule: str) -> Posterior:
        if rule not in self._posteriors:
            why = " MDL needs a discrete prior." if rule == "mdl" else ""
            raise KeyError(f"No rule {rule!r} among {list(self)}.{why}")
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
        exp(entropy of Q).
        """
        import pandas as pd

        return pd.DataFrame(self._rows(), columns=["rule", *_COLUMNS]).set_index("rule")

    @property
    def distances(self) -> pd.DataFrame:
        """The total variation, half the sum of ``|Q(h) - Q'(h)|``, between each two rules."""
        import pandas as pd

        return pd.DataFrame(self._distances(), index=list(self), columns=list(self))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each rule's distribution of training errors, and return the axes."""
        return plot_error_distributions(self._posteriors, ax)

    def _rows(self) -> list[list[Any]]:
        rows = []
        for name, post in self.items():
            hypothesis, probability = summaries.leader(post._solution)
            size = post._solution.effective_hypotheses
            facts = [post.eta, post.train_error, post.kl_bits, size, probability, str(hypothesis)]
            rows.append([name, *facts])
        return rows

    def _distances(self) -> list[list[float]]:
        solutions = [post._solution for post in self.values()]
        return [[a.total_variation(b) for b in solutions] for a in solutions]

    def _tables(self) -> list[tuple[str, list[list[Any]], list[str]]]:
        first = self["full_bayes"]
        title = f"Posteriors at lambda = {first.lam:.4g}, on {first.tally.spectrum.m:,} rows"
        title += "" if first.exact else " (estimates)"
        title += "" if "mdl" in self else "; no MDL, since the prior is continuous"
        distances = [
            [name, *(f"{value:.3f}" for value in row)]
            for name, row in zip(self, self._distances(), strict=True)
        ]
        return [
            (title, self._rows(), ["rule", *_COLUMNS.values()]),
            ("Total variation", distances, ["", *self]),
        ]


def compare(
    tally: Tally, *, lam: Lambda = 1.0, noise: Any = None, support: Support = "half"
) -> Comparison:
    """Apply full Bayes (15), empirical Bayes (3), the profile (14) and MDL (1) to one tally.

    Parameters
    ----------
    tally, lam, support
        As in `full_bayes`. With ``lam="auto"``, full Bayes chooses the value for all rules.
    noise : frozen scipy.stats distribution or float, optional
        A prior on eta, for the two rules that take one: full and empirical Bayes.

    Returns
    -------
    Comparison
        A mapping from each rule's name to its posterior, with ``table``, ``distances`` and
        ``plot()``. MDL is left out if the prior is continuous.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> both = bn.compare(bn.tally_errors([10, 11, 14], m=100))
    >>> list(both)
    ['full_bayes', 'empirical_bayes', 'profile', 'mdl']
    >>> round(float(both.distances.loc["full_bayes", "mdl"]), 3)
    0.109
    """
    posteriors = {}
    for name, rule in rules(tally, noise, support).items():
        solution = solve(tally, rule, lam)
        if isinstance(lam, str) and lam == "auto":
            lam = solution.fit.lam
        posteriors[name] = Posterior(solution)
    warn_about_fit(*(post._solution for post in posteriors.values()))
    return Comparison(posteriors)
