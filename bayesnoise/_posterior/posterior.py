"""The result of every rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._base.checks import absent_if_refused, check_count, check_number
from bayesnoise._base.numerics import LN2
from bayesnoise._base.style import RULE_STYLES
from bayesnoise._base.types import Floats, Seed, TableLike
from bayesnoise._core.tally import Hypothesis, Tally
from bayesnoise._core.voting import Voter
from bayesnoise._inputs.labels import Labels
from bayesnoise._posterior import summaries
from bayesnoise._posterior.certificate import Certificate
from bayesnoise._posterior.flip_checks import warn_about_flips
from bayesnoise._posterior.loo import LeaveOneOut
from bayesnoise._posterior.solution import Solution
from bayesnoise._posterior.vote_estimate import VoteEstimate, estimate_vote
from bayesnoise._rules.empirical_bayes import EmpiricalBayes, FixedPoint

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Voter):
    """A distribution Q over hypotheses, as `full_bayes` and the other rules return it.

    Everything is computed on first use, and exactly unless `exact` is False. Logs are natural
    unless a name ends in ``_bits``. Unless the class is a list, `vote` and `predict` leave out
    the error counts whose probability is below 1e-30.

    Some attributes need a particular class or rule, as `probabilities` needs a list. Where one is
    lacking it raises an `AttributeError` that says why, so ``hasattr`` tests for it.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> X, y = [[1], [2], [3], [4], [5], [6], [7]], ["no", "no", "no", "yes", "yes", "no", "yes"]
    >>> post = bn.full_bayes(bn.Stumps().tally(X, y))
    >>> post.top(1)["hypothesis"].item()
    x[0] <= 3.5 -> no
    >>> post.predict([[0], [9]]).tolist(), int(post.flip_probability().argmax())
    (['no', 'yes'], 5)
    """

    _solution: Solution

    @property
    def tally(self) -> Tally:
        """The tally that the rule was applied to."""
        return self._solution.tally

    @property
    def rule(self) -> str:
        """The name of the rule's function."""
        return self._solution.fit.name

    @property
    def lam(self) -> float:
        """The value of lambda. For `gibbs`, the lambda that its temperature corresponds to."""
        return self._solution.fit.matching_lambda

    @property
    def exact(self) -> bool:
        """False if the spectrum, and so everything here, is an estimate."""
        return self.tally.spectrum.exact

    @property
    def log_probabilities(self) -> Floats:
        """The log of Q(h) for each hypothesis in input order, where the class is a list."""
        with absent_if_refused():
            return self._solution.log_probabilities

    @property
    def probabilities(self) -> Floats:
        """Q(h) for each hypothesis in input order, where the class is a list.

        It is the probability that h is *the true rule*, given that one of the list is. It is not
        the probability that h is the most accurate: among imperfect models it is far too sure.
        For that, use `evaluate`.
        """
        return np.exp(self.log_probabilities)

    @property
    def error_distribution(self) -> Floats:
        """Q(h makes k training errors) for k = 0..m."""
        with absent_if_refused():
            return self._solution.q

    @property
    def eta(self) -> float:
        """The posterior mean of eta for full Bayes, and its fitted value for the other rules.

        The profile fits one for each hypothesis, and this is their mean. Unless lambda is 1, eta is
        a temperature and not the noise rate: see `noise_rate`.
        """
        return self._solution.fit.eta

    @property
    def logit_eta(self) -> float:
        """The logit of `eta`, which stays finite where eta underflows."""
        return self._solution.fit.logit_eta

    @property
    def beta(self) -> float:
        """The inverse temperature -m logit(eta) of a posterior of the form (11), in nats."""
        if self.rule not in ("gibbs", "empirical_bayes"):
            raise AttributeError(f"A {self.rule} posterior has no single inverse temperature beta.")
        return -self.tally.spectrum.m * self.logit_eta + 0.0  # Adding 0 turns -0.0 into 0.0.

    @property
    def train_error(self) -> float:
        """L_S(Q), the expected share of training errors of a hypothesis drawn from Q."""
        return self._solution.fit.train_error

    @property
    def kl_bits(self) -> float:
        """KL(Q || prior) in bits, as in equation (4)."""
        return self._solution.fit.kl / LN2

    @property
    def log_evidence(self) -> float:
        """The log of P(S) for full Bayes, with both priors normalised.

        The other rules maximise where full Bayes integrates, so compare values within one rule
        only. Empirical Bayes and `gibbs` give log P(S | eta), the profile the log normaliser of
        equation (14), and MDL minus its description length over lambda.
        """
        return self._solution.fit.log_evidence

    @property
    def fixed_points(self) -> tuple[FixedPoint, ...]:
        """For empirical Bayes, the self-consistent values of eta in equation (11), best first.

        Each has ``eta``, ``logit_eta``, ``train_error``, ``log_objective`` and ``is_maximum``. The
        first is the global maximum. Two others closer than 0.001 / lambda in logit may be missed.
        """
        fit = self._solution.fit
        if not isinstance(fit, EmpiricalBayes):
            raise AttributeError(f"Only empirical Bayes has fixed points, and this is {self.rule}.")
        return fit.fixed_points

    @property
    def feature_probabilities(self) -> pd.Series:
        """Q(h uses the column), for each column of stumps or trees."""
        with absent_if_refused():
            mass = self._solution.feature_mass()
        return summaries.probabilities_by_name(mass, "feature")

    @property
    def class_probabilities(self) -> pd.Series:
        """Q(h belongs to the class), for each class of a `Mixture`."""
        with absent_if_refused():
            mass = self._solution.class_mass()
        return summaries.probabilities_by_name(mass, "class")

    @property
    def spread(self) -> dict[str, float]:
        """Standard deviations of the main results over an estimate's replicates; 0 if exact."""
        return summaries.spread(self._solution)

    def top(self, n: int = 5) -> pd.DataFrame:
        """Return the `n` most probable hypotheses, with their probabilities and errors.

        The probability is that of being *the true rule*, given that one hypothesis is, and not of
        being the most accurate. For that, use `evaluate`.

        For a list, the index is the position in it. For any other class, each row is the most
        probable hypothesis of its own error count. Under a continuous prior no hypothesis has mass,
        so the rows are examples from the likeliest counts, with probability NaN.
        """
        return summaries.top(self._solution, check_count("n", n))

    def credible_set(self, prob: float = 0.9) -> pd.DataFrame:
        """Return the smallest set of hypotheses with a posterior probability of at least `prob`.

        Hypotheses enter in order of Q(h), and those that tie enter together. For a list the table
        is that of `top`. Any other class is too large to show, so each row stands for all the
        hypotheses with that many ``errors``, in order of dQ / d prior.

        Examples
        --------
        >>> import bayesnoise as bn
        >>> post = bn.full_bayes(bn.tally_errors([2, 3, 3, 9], m=20))
        >>> post.credible_set(0.9).index.tolist(), post.credible_set(0.5).index.tolist()
        ([0, 1, 2], [0])
        """
        prob = check_number("prob", prob, 0, 1, strict=True)
        return summaries.credible_set(self._solution, prob)

    def sample(self, n: int = 1, *, rng: Seed = None) -> list[Hypothesis]:
        """Draw `n` independent hypotheses from Q. Each is callable, and prints readably."""
        generator = np.random.default_rng(rng)
        n = check_count("n", n, 0)
        if n == 0:
            return []
        counts = self._solution.draw_counts(n, generator)
        return self._solution.draw_hypotheses(counts, generator)

    def vote_estimate(self, X: TableLike, *, draws: int = 200, rng: Seed = None) -> VoteEstimate:
        """Estimate `vote` from hypotheses drawn from Q, which is much faster for deep trees.

        Returns
        -------
        VoteEstimate
            The share of draws that ``vote`` for the second label, its standard error ``se`` of at
            most 1 / (2 sqrt(draws)), and the majority's ``labels``. Its ``exact`` is False.

        Examples
        --------
        >>> import bayesnoise as bn
        >>> post = bn.full_bayes(bn.Stumps().tally([[1], [2], [3], [4]], list("aabb")))
        >>> post.vote_estimate([[0], [9]], rng=0).labels.tolist()
        ['a', 'b']
        """
        generator = np.random.default_rng(rng)
        return estimate_vote(self._solution, X, check_count("draws", draws), generator)

    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probabilities of the two noisy labels, with shape (n, 2).

        This is E[r + (1 - 2 r) h(x)] for the second, with the flip rate r = sigmoid(lambda
        logit(eta)) averaged jointly with h. At lambda = 1, r is eta.
        """
        return self._solution.noisy_label_mass(X)

    def flip_probability(self) -> Floats:
        """Return Q(h(x_i) != y_i) for each training row: the probability that y_i was flipped.

        Warns if the errors do not look like symmetric, independent flips.
        """
        warn_about_flips(self._solution.training_mass, self.tally.labels, self.tally.rows)
        return self._solution.row_errors

    def loo(self, *, refit: bool | None = None) -> LeaveOneOut:
        """Score each training label by the posterior without its row, under the same prior.

        Parameters
        ----------
        refit : bool, optional
            Full Bayes and the profile need no refit, and MDL on a list always gets one. For the
            rules that fit a temperature, True fits it again for each row, and False holds it fixed
            and marks the result as approximate. The default refits up to 1,000 rows, or 100
            under a noise density or ``beta="bound"``.

        Returns
        -------
        LeaveOneOut
            ``elpd``, the sum of log p(y_i | other rows) in nats, with its ``se``; the 0-1
            ``error``; ``pointwise_elpd``, ``pointwise_error`` and ``pointwise_vote``; ``exact``
            and ``note``.
        """
        return self._solution.leave_one_out(refit)

    def certificate(self, *, delta: float = 0.05, least_noise: float | None = None) -> Certificate:
        """Bound the error on new rows with probability 1 - `delta`, as in equation (18).

        Parameters
        ----------
        delta : float
            The chance that any of the bounds fails.
        least_noise : float, optional
            A lower limit on a flip rate that is the same on *every* row. It gives bounds on the
            clean error. An average rate, such as one measured on checked rows, will not do.

        Returns
        -------
        Certificate
            Bounds for a draw from Q (``gibbs``) and for the vote (``vote``), and what they rest on.

        Raises
        ------
        ValueError
            If the prior has seen these rows, or the spectrum is an estimate.
        """
        return self._solution.certificate(delta, least_noise)

    def to_arviz(
        self,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        log_likelihood: bool | None = None,
        posterior_predictive: bool | None = None,
        prior: bool = False,
    ) -> Any:
        """Return independent draws of `eta`, `errors` and, for a list, `h`, as ArviZ data.

        Parameters
        ----------
        draws, chains : int
            The number of draws in each chain, and of chains.
        rng : int or Generator, optional
        log_likelihood, posterior_predictive : bool, optional
            Whether to add log p(y_i | other rows, eta) in nats, and replicated 0/1 labels. By
            default they are added if the tally has rows, and draws times rows is at most 2 * 10^7.
        prior : bool
            Whether to add draws from the prior, and labels made from them.

        Returns
        -------
        xarray.DataTree, or arviz.InferenceData before ArviZ 1

        Notes
        -----
        Where eta has a density, the group ``log_prior`` holds the log prior of `eta` and, for a
        list, of `h`. So ArviZ's prior sensitivity (``az.psense_summary``, or ``az.psens`` before
        ArviZ 1) works. Its likelihood sensitivity means something only at lambda = 1: at any
        other lambda each row's score is the same in every draw, and so it is 0.

        Examples
        --------
        >>> import bayesnoise as bn
        >>> post = bn.full_bayes(bn.tally_errors([10, 11, 14], m=100))
        >>> post.to_arviz(draws=500, rng=0).posterior["eta"].shape
        (4, 500)
        """
        from bayesnoise._posterior.export.groups import to_arviz

        return to_arviz(
            self._solution,
            draws=draws,
            chains=chains,
            rng=rng,
            log_likelihood=log_likelihood,
            posterior_predictive=posterior_predictive,
            prior=prior,
        )

    def _label_mass(self, X: TableLike) -> Floats:
        return self._solution.label_mass(X)

    @property
    def _labels(self) -> Labels:
        return self.tally.labels

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        hypothesis, probability = summaries.leader(self._solution)
        kind = "exact" if self.exact else "an estimate"
        facts = [
            ("rows", self.tally.spectrum.m),
            ("lambda", self.lam),
            ("eta", self.eta),
            ("training error", self.train_error),
            ("KL, bits", self.kl_bits),
            ("leading hypothesis", hypothesis),
            (summaries.LEADER_PROBABILITY, probability),
        ]
        if self.tally.spectrum.replicates:
            facts += [(f"spread of {name}", value) for name, value in self.spread.items()]
        return f"Posterior: {RULE_STYLES[self.rule]['label']} ({kind})", facts
