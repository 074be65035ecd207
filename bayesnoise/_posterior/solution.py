"""A tally joined to a fitted rule: the arrays from which every public result is made.

The rule gives q(k), the posterior probability of each number of errors, and a flip rate r(k). The
tally knows the prior within each k. Together they give

    Q(h)            = q(k) prior(h) / w(k), for a hypothesis with k errors
    Q(h(x) = label) = sum over k of q(k) P_prior(h(x) = label | k)

and the chance of seeing a label, which is the same sum with each k's answer flipped at rate r(k).
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._core.tally import Hypothesis, has_rows, need_list, need_rows
from bayesnoise._core.voting import batched_mass, normalised, wrong_and_right
from bayesnoise._posterior import loo
from bayesnoise._posterior.certificate import Certificate, certify, refusal

# Each draw may be a Python object, so this many take about a gigabyte.
MAX_DRAWS = 10**7
# A vote may leave out the error counts that are less probable than this.
_LEAST_VOTING_MASS = 1e-30


def check_draws(size: int) -> int:
    """Refuse more draws than fit comfortably in memory."""
    if size > MAX_DRAWS:
        raise ValueError(f"{size:,} draws are past the limit of {MAX_DRAWS:,}. Draw in batches.")
    return size


@dataclass(frozen=True, eq=False)
class Solution(loo.Fitted):
    """A posterior: a distribution over error counts, and the prior within each count.

    MDL keeps one hypothesis of its count instead, and all that follows is in `PointMass`.
    """

    is_point_mass: ClassVar[bool] = False

    @cached_property
    def q(self) -> Floats:
        """The posterior probability of each k = 0..m."""
        return frozen(self.fit.spectrum.spread_out(self.fit.q))

    @cached_property
    def log_probabilities(self) -> Floats:
        """The log posterior probability of each hypothesis of a list."""
        listed = need_list(self.tally, "A probability for each hypothesis")
        log_q = self.fit.log_q[listed.slots()] + listed.log_share()
        return frozen(np.minimum(log_q, 0))  # Rounding can pass 0.

    @cached_property
    def log_largest(self) -> Floats | None:
        """The log posterior probability of the heaviest hypothesis at each count, if discrete."""
        largest = self.fit.spectrum.log_largest
        if largest is None:
            return None
        return np.minimum(largest + self.fit.log_density, 0)

    @property
    def effective_hypotheses(self) -> float:
        """The size of a uniform distribution with the entropy of Q; NaN unless for a list."""
        if self.tally.as_list() is None:
            return np.nan
        log_q = self.log_probabilities[self.log_probabilities > -np.inf]
        entropy = -np.exp(log_q) @ log_q
        return float(np.exp(entropy))

    def total_variation(self, other: Solution) -> float:
        """Return the total variation over hypotheses from another posterior of the same tally."""
        if other.is_point_mass:
            return other.total_variation(self)
        # Both follow the prior within each count, so only the counts' probabilities differ.
        return float(np.abs(self.fit.q - other.fit.q).sum() / 2)

    def feature_mass(self) -> dict[Hashable, float]:
        """Return the probability that each column is used."""
        return self.tally.feature_mass(self.q)

    def class_mass(self) -> dict[str, float]:
        """Return the probability of each class of a mixture."""
        return self.tally.class_mass(self.q)

    @cached_property
    def training_mass(self) -> Floats:
        """Q(h(x_i) = label) for each training row and label."""
        return frozen(self._label_mass(self.tally.rows, self.fit.q))

    @property
    def row_errors(self) -> Floats:
        """Q(h errs on row i) for each training row."""
        wrong, _ = wrong_and_right(self.training_mass, self.tally.labels.bits)
        return wrong

    def label_mass(self, X: TableLike) -> Floats:
        """Return Q(h(x) = label), with shape (n, 2)."""
        q = self.fit.q
        if self.tally.as_list() is None:
            # Trees skip the work on counts without weight, which on many rows is most of it.
            q = np.where(q < _LEAST_VOTING_MASS, 0.0, q)
        return self._label_mass(X, q)

    def noisy_label_mass(self, X: TableLike) -> Floats:
        """Return the predictive probability of each noisy label, with shape (n, 2)."""
        need_rows(self.tally, "A prediction")
        fit = self.fit
        rate = np.zeros(len(fit.q))
        rate[fit.bulk] = fit.rate(fit.spectrum.counts[fit.bulk])
        q = fit.q * fit.bulk
        kept, flipped = self._weighted(X, np.array([q * (1 - rate), q * rate]))
        flipped_into = flipped[:, ::-1]  # What one label loses, the other gains.
        return normalised(kept + flipped_into)

    def draw_counts(self, size: int, rng: np.random.Generator) -> Ints:
        """Draw error counts."""
        shares = self.fit.q / self.fit.q.sum()
        return rng.choice(self.fit.spectrum.counts, check_draws(size), p=shares)

    def draw_indices(self, counts: Ints, rng: np.random.Generator) -> Ints | None:
        """Draw positions in the list given the error counts, or None if the class is no list."""
        listed = self.tally.as_list()
        return None if listed is None else listed.sample_indices(counts, rng)

    def draw_hypotheses(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw hypotheses, given their error counts."""
        return self.tally.sample(counts, rng)

    def certificate(self, delta: float, least_noise: float | None = None) -> Certificate:
        """Certify the posterior, or refuse before any pass over the rows."""
        reason = refusal(self.tally)
        if reason:
            raise ValueError(reason)
        row_errors = self.row_errors if has_rows(self.tally) else None
        return self._certify(row_errors, delta, least_noise)

    @classmethod
    def certificate_each(cls, solutions: Sequence[Solution], delta: float) -> list[Certificate]:
        """Certify several posteriors of one rule and tally, in one pass over the rows."""
        tally = solutions[0].tally
        if cls.is_point_mass or not has_rows(tally):
            return [solution.certificate(delta) for solution in solutions]
        weights = np.array([each.fit.q for each in solutions])
        masses = batched_mass(tally, tally.rows, weights)
        wrong, _ = wrong_and_right(normalised(masses), tally.labels.bits)
        return [each._certify(errors, delta) for each, errors in zip(solutions, wrong, strict=True)]

    @property
    def loo_refusal(self) -> str | None:
        """Why leave-one-out cannot be done, or None."""
        if not has_rows(self.tally):
            return "Leave-one-out needs rows, but this tally holds error counts alone."
        if self.tally.spectrum.m < 2:
            return "Leave-one-out needs at least two rows."
        return None

    def leave_one_out(self, refit: bool | None = None) -> loo.LeaveOneOut:
        """Score each row. By default, a rule that fits something is refitted on few rows."""
        if self.loo_refusal:
            raise ValueError(self.loo_refusal)
        if refit is None:
            refit = self.fit.spectrum.m <= self.fit.refit_limit
        if refit and not self.fit.separable:
            return self._refitted()
        return next(self.leave_one_out_each([self]))

    @classmethod
    def leave_one_out_each(cls, solutions: Sequence[Solution]) -> Iterator[loo.LeaveOneOut]:
        """Score several posteriors of one rule and tally, in few passes over the rows."""
        return loo.leave_one_out_each(solutions)

    def _refitted(self) -> loo.LeaveOneOut:
        return loo.refitted(self)

    def _certify(
        self, row_errors: Floats | None, delta: float, least_noise: float | None = None
    ) -> Certificate:
        return certify(
            self.tally,
            self.fit.train_error,
            self.fit.kl,
            row_errors,
            delta=delta,
            least_noise=least_noise,
            point_mass=self.is_point_mass,
        )

    def _label_mass(self, X: TableLike, q: Floats) -> Floats:
        need_rows(self.tally, "A prediction or a flip probability")
        return normalised(self._weighted(X, q[None])[0])

    def _weighted(self, X: TableLike, weights: Floats) -> Floats:
        """Return the label masses for each weighting of the spectrum's counts."""
        return batched_mass(self.tally, X, weights)
