"""A list under any log-likelihoods: each hypothesis weighs its prior times exp(its score).

With loglik[i, c] the log-likelihood of row i if its clean label is c, equation (12) becomes

    Q(h) is proportional to prior(h) exp(sum over i of loglik[i, h(x_i)])

The sum is a constant plus the *score* of h: the sum of u_i = loglik[i, 1] - loglik[i, 0] over the
rows to which h gives the second label. Each class finds all its scores at once, in its own way.
`RowScores` cuts u into parts, so that a huge value does not swallow the others.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._core.conditional import Conditional, Prepared
from bayesnoise._core.scores import RowScores
from bayesnoise._core.tally import Hypothesis


class PreparedList(Prepared):
    """Hypotheses in a list, with `log_prior`. If `continuous`, an entry stands for many alike."""

    log_prior: Floats
    continuous = False

    @abstractmethod
    def scores(self, u: Floats) -> Floats:
        """Sum each line of `u` over the rows to which each hypothesis gives the second label."""

    @abstractmethod
    def label_mass(self, X: TableLike, weights: Floats) -> Floats:
        """Add up the weight of the hypotheses that give each row each label."""

    @abstractmethod
    def hypotheses(self, indices: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Return a hypothesis for each of these positions."""

    @abstractmethod
    def labels_of(self, indices: Ints) -> Bools:
        """Return what the hypotheses at these positions predict on the training rows."""

    def condition(self, loglik: Floats) -> ListConditional:
        """Weigh every hypothesis against the best one."""
        row_scores = RowScores.split(loglik)
        scores = self.scores(row_scores.u)  # Parts by hypotheses.
        rough_scores = scores.sum(axis=0)
        log_prior = self.log_prior
        if row_scores.floor > -np.inf:
            possible = rough_scores + row_scores.base.sum() >= row_scores.floor
            # Where nothing is possible the prior stays, and the best score shows it.
            if (possible & (log_prior > -np.inf)).any():
                log_prior = np.where(possible, log_prior, -np.inf)
        log_weights = rough_scores + log_prior
        # Rounding can hide the best hypothesis. Each pass settles one more part of its score.
        for _ in scores:
            best = scores[:, log_weights.argmax()]
            log_weights = (scores - best[:, None]).sum(axis=0) + log_prior
        top = log_weights.max()
        weights = np.exp(log_weights - top)
        total = weights.sum()
        terms = (*row_scores.log_likelihood(best), float(top), math.log(total))
        log_evidence = math.fsum(terms)
        return ListConditional(self, loglik, log_evidence, terms, frozen(weights / total))


@dataclass(frozen=True, eq=False, repr=False)
class ListConditional(Conditional):
    """The posterior over a list."""

    prepared: PreparedList
    _terms: tuple[float, ...]
    _weights: Floats

    @property
    def probabilities(self) -> Floats:
        """The posterior probability of each hypothesis, in input order."""
        return super().probabilities if self.prepared.continuous else self._weights

    def label_mass(self, X: TableLike) -> Floats:
        """Add up the probability behind each label on each row."""
        return self.prepared.label_mass(X, self._weights).clip(0, 1)

    def draw(self, n: int, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw hypotheses."""
        return self.prepared.hypotheses(draw_indices(self._weights, n, rng), rng)

    def draw_labels(self, n: int, rng: np.random.Generator) -> Bools:
        """Draw h(X)."""
        return self.prepared.labels_of(draw_indices(self._weights, n, rng))

    def _evidence_terms(self) -> tuple[float, ...]:
        return self._terms

    def _facts(self) -> list[tuple[str, Any]]:
        count = "a continuum" if self.prepared.continuous else f"{len(self._weights):,}"
        return [("hypotheses", count)]


def draw_indices(weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """Draw `n` positions in proportion to `weights`, without the checks of `Generator.choice`."""
    edges = weights.cumsum()
    return edges.searchsorted(rng.random(n) * edges[-1], side="right")
