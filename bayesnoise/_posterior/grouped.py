"""The result of a rule with a flip rate for each group."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit

from bayesnoise._base.checks import check_count, check_number
from bayesnoise._base.numerics import LN2, frozen
from bayesnoise._base.style import RULE_STYLES
from bayesnoise._base.types import Floats, Ints, Seed, TableLike
from bayesnoise._core.tally import Hypothesis, ListedTally
from bayesnoise._core.voting import Voter, normalised, wrong_and_right
from bayesnoise._inputs.labels import Labels
from bayesnoise._posterior.solution import check_draws
from bayesnoise._posterior.summaries import LEADER_PROBABILITY, densest, largest
from bayesnoise._rules.grouped.fit import GroupedFit

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class GroupedPosterior(Voter):
    """A distribution Q over a list of hypotheses, when each group of rows has its own flip rate.

    `compare` returns one for each rule when it is given ``groups``. The names are those of
    `Posterior`, with `rates` in place of ``eta``.

    Attributes
    ----------
    tally : ListedTally
        The hypotheses and the training rows.

    Examples
    --------
    The first rule is right on all of the north's rows, and the second on more rows in all.

    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> site = np.repeat(["north", "south"], 20)
    >>> wrong = np.column_stack([np.arange(40) >= 30, np.arange(40) % 5 == 0])
    >>> y = np.arange(40) % 2
    >>> tally = bn.Columns().tally(y[:, None] ^ wrong, y)
    >>> post = bn.compare(tally, groups=site)["full_bayes"]
    >>> post.probabilities.round(2).tolist()
    [0.98, 0.02]
    >>> post.rates.round(2).to_dict()
    {'north': 0.05, 'south': 0.41}
    """

    tally: ListedTally
    _fit: GroupedFit
    _group_names: pd.Index

    @property
    def rule(self) -> str:
        """The name of the rule."""
        return self._fit.name

    @property
    def lam(self) -> float:
        """The value of lambda."""
        return self._fit.lam

    @property
    def exact(self) -> bool:
        """False for empirical Bayes on several groups, whose maximum may not be the global one."""
        return self._fit.exact

    @cached_property
    def log_probabilities(self) -> Floats:
        """The log of Q(h) for each hypothesis, in input order."""
        log_q = np.full(len(self.tally.errors), -np.inf)
        log_q[self._possible] = self._fit.log_q
        return frozen(log_q)

    @property
    def probabilities(self) -> Floats:
        """Q(h) for each hypothesis in input order: the chance that it is the true rule."""
        return np.exp(self.log_probabilities)

    @property
    def rates(self) -> pd.Series:
        """The flip rate of each group, indexed by the groups' names in sorted order.

        It is the posterior mean for full Bayes, and the fitted value for empirical Bayes and MDL.
        The profile fits one for each hypothesis, and this is their mean. At any lambda it is the
        rate sigmoid(lambda logit(eta)), and not the temperature eta. Only at lambda = 1 is it an
        estimate of the noise.
        """
        return rates_by_name(self._fit.rates, self._group_names)

    @property
    def error_distribution(self) -> Floats:
        """Q(h makes k training errors in all) for k = 0..m."""
        return np.bincount(self.tally.errors, self.probabilities, self.tally.spectrum.m + 1)

    @property
    def train_error(self) -> float:
        """L_S(Q), the expected share of training errors of a hypothesis drawn from Q."""
        return self._fit.train_error

    @property
    def kl_bits(self) -> float:
        """KL(Q || prior) in bits."""
        return self._fit.kl / LN2

    @property
    def log_evidence(self) -> float:
        """As `Posterior.log_evidence`, in nats.

        For full Bayes, subtracting that of one shared rate gives the log Bayes factor for a rate in
        each group.
        """
        return self._fit.log_evidence

    def top(self, n: int = 5) -> pd.DataFrame:
        """Return the `n` most probable hypotheses, indexed by their positions in the list."""
        return self._table(largest(self.log_probabilities, check_count("n", n)))

    def credible_set(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the smallest set of hypotheses with a posterior probability of at least `prob`.

        The table is that of `top`. Hypotheses that tie enter together.
        """
        prob = check_number("prob", prob, 0, 1, strict=True)
        return self._table(densest(self.log_probabilities, self.probabilities, prob))

    def sample(self, n: int = 1, *, rng: Seed = None) -> list[Hypothesis]:
        """Draw `n` independent hypotheses from Q. Each is callable, and prints readably."""
        size = check_draws(check_count("n", n, 0))
        generator = np.random.default_rng(rng)
        indices = generator.choice(len(self.tally.errors), size, p=self.probabilities)
        return self.tally.hypotheses(indices)

    def flip_probability(self) -> Floats:
        """Return Q(h(x_i) != y_i) for each training row: the probability that y_i was flipped."""
        mass = normalised(self._label_mass(self.tally.rows))
        return wrong_and_right(mass, self.tally.labels.bits)[0]

    def to_arviz(self, *, draws: int = 1000, chains: int = 4, rng: Seed = None) -> Any:
        """Return independent draws of `h`, its `errors` and each group's `eta`, as ArviZ data.

        For full Bayes, the draws of `eta` give each group's credible interval. Unless lambda is 1,
        eta is a temperature, and the flip rate is sigmoid(lambda logit(eta)).

        Parameters
        ----------
        draws, chains : int
            The number of draws in each chain, and of chains.
        rng : int or Generator, optional

        Returns
        -------
        xarray.DataTree, or arviz.InferenceData before ArviZ 1

        Examples
        --------
        >>> import bayesnoise as bn
        >>> tally = bn.Stumps().tally([[x] for x in range(20)], [0] * 10 + [1] * 10)
        >>> post = bn.compare(tally, groups=["odd", "even"] * 10)["full_bayes"]
        >>> post.to_arviz(draws=50, rng=0).posterior["eta"].sel(group="odd").shape
        (4, 50)
        """
        from bayesnoise._base.arviz import export

        shape = (check_count("chains", chains), check_count("draws", draws))
        size = shape[0] * shape[1]
        check_draws(size * len(self._group_names))
        places, theta = self._fit.draw(size, np.random.default_rng(rng))
        posterior = {
            "eta": expit(theta).reshape(*shape, -1),
            "errors": self._fit.errors.totals[places].reshape(shape),
            "h": self._possible[places].reshape(shape),
        }
        return export(
            {"posterior": posterior},
            dims={"eta": ["group"]},
            coords={"group": self._group_names},
            attrs={"sampler": "independent", "rule": self.rule, "lam": self.lam},
        )

    @property
    def _possible(self) -> Ints:
        """The positions of the hypotheses with positive prior, over which the fit runs."""
        return np.flatnonzero(self.tally.log_prior > -np.inf)

    def _table(self, indices: Ints) -> pd.DataFrame:
        import pandas as pd

        columns = {
            "hypothesis": np.fromiter(self.tally.hypotheses(indices), object, len(indices)),
            "probability": self.probabilities[indices],
            "errors": self.tally.errors[indices],
        }
        return pd.DataFrame(columns, index=indices)

    def _label_mass(self, X: TableLike) -> Floats:
        return self.tally.weighted_mass(X, self.probabilities[None])[0]

    @property
    def _labels(self) -> Labels:
        return self.tally.labels

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        leader = int(np.argmax(self.log_probabilities))
        rates = self._fit.rates
        facts = [
            ("rows", self.tally.spectrum.m),
            ("groups", len(rates)),
            ("lambda", self.lam),
            ("flip rates", f"{rates.min():.3g} to {rates.max():.3g}"),
            ("training error", self.train_error),
            ("KL, bits", self.kl_bits),
            ("leading hypothesis", self.tally.hypothesis(leader)),
            (LEADER_PROBABILITY, float(self.probabilities[leader])),
        ]
        kind = "exact" if self.exact else "the best maximum found"
        return (
            f"Posterior with a rate for each group: {RULE_STYLES[self.rule]['label']} ({kind})",
            facts,
        )


def rates_by_name(rates: Floats, names: pd.Index) -> pd.Series:
    """Return a copy of each group's rate under the group's name."""
    import pandas as pd

    return pd.Series(rates, index=names.copy(), name="rate", copy=True)
