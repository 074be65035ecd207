"""What every grouped rule gives: a probability for each hypothesis, and a rate for each group."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayesnoise._base.numerics import NEGLIGIBLE, log_normalise
from bayesnoise._base.types import Floats, Ints, Support
from bayesnoise._rules.grouped.errors import Formula, GroupErrors


@dataclass(frozen=True, eq=False)
class GroupedFit(ABC):
    """A rule applied to errors by group. Arrays run over the hypotheses, and are lazy.

    The rates are independent under the prior. Each has the prior that its group would have alone:
    P_lambda of Theorem 4.3 for m_g rows, times the density `noise` in the rules that take one.
    """

    name: ClassVar[str]

    errors: GroupErrors
    lam: float
    support: Support = "half"
    noise: Any = None

    @abstractmethod
    def log_weight(self) -> Floats:
        """Return log(dQ / d prior) for each hypothesis, up to a constant."""

    @abstractmethod
    def draw_theta(self, group: int, counts: Ints, rng: np.random.Generator) -> Floats:
        """Return a group's logit(eta) given each count, drawn if the rule holds it to be random."""

    @property
    @abstractmethod
    def rates(self) -> Floats:
        """The chance of a flipped label in each group, which is sigmoid(lambda logit(eta_g))."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log of the likelihood, integrated or maximised as the rule prescribes."""

    @property
    def exact(self) -> bool:
        """Whether Q is known to be the rule's answer."""
        return True

    @cached_property
    def log_q(self) -> Floats:
        """The log posterior probability of each hypothesis."""
        weight = self.log_weight()
        # Weights can reach 1e9, so they are shifted before they meet the prior's digits.
        shifted = weight - weight.max()
        return np.minimum(log_normalise(self.errors.log_prior + shifted), 0)

    @cached_property
    def q(self) -> Floats:
        """The posterior probability of each hypothesis."""
        return np.exp(self.log_q)

    @cached_property
    def train_error(self) -> float:
        """The expected share of training errors, L_S(Q)."""
        errors = self.q @ self.errors.totals
        return min(float(errors / self.errors.sizes.sum()), 1.0)

    @cached_property
    def kl(self) -> float:
        """KL(Q || prior) in nats."""
        held = self.q > 0
        log_density = self.log_q[held] - self.errors.log_prior[held]
        return max(float(self.q[held] @ log_density), 0.0)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Return independent draws of h's place, and of every group's logit(eta) given that h."""
        places = rng.choice(len(self.q), size, p=self.q)
        counts = self.errors.counts[:, places].astype(np.int64)
        theta = [self.draw_theta(group, own, rng) for group, own in enumerate(counts)]
        return places, np.column_stack(theta)

    def posterior_mean(self, formula: Formula) -> Floats:
        """Return the mean under Q of formula(m_g, k_gh), for each group."""
        bulk = np.flatnonzero(self.log_q >= self.log_q.max() - NEGLIGIBLE)
        return self.errors.keep(bulk).mean_in_groups(formula, self.q[bulk])
