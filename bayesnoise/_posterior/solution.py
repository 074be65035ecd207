"""A tally joined to a fitted rule: the arrays from which every public result is made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._core.tally import Hypothesis, ListedTally, Tally, has_rows, need_rows
from bayesnoise._posterior.certificate import Certificate, certify, refusal
from bayesnoise._rules.fit import Fit
from bayesnoise._rules.mdl import MDL

_BATCH_CELLS = 2**24
_MAX_DRAWS = 10**7


@dataclass(frozen=True, eq=False)
class Solution:
    """A posterior: a distribution over error counts, and the prior or one hypothesis within each.

    `lam_without_row` is the value of the user's lambda at m - 1 rows.
    """

    tally: Tally
    fit: Fit
    lam_without_row: float

    @cached_property
    def chosen(self) -> Hypothesis | None:
        """The hypothesis that takes all the mass, if the rule is MDL."""
        return self.tally.best(self._chosen_count) if isinstance(self.fit, MDL) else None

    @cached_property
    def q(self) -> Floats:
        """The posterior probability of each k = 0..m."""
        return frozen(self.fit.spectrum.spread_out(self.fit.q))

    @cached_property
    def log_probabilities(self) -> Floats:
        """The log posterior probability of each hypothesis of a list."""
        tally = self.listed("A probability for each hypothesis")
        if self.chosen is None:
            return frozen(np.minimum(tally.log_prior + self.fit.log_density[tally.slots()], 0))
        values = np.full(len(tally.errors), -np.inf)
        values[tally.best_index(self._chosen_count)] = 0.0
        return frozen(values)

    @cached_property
    def log_largest(self) -> Floats | None:
        """The log posterior probability of the heaviest hypothesis at each count, if discrete."""
        largest = self.fit.spectrum.log_largest
        if isinstance(self.fit, MDL):
            return self.fit.log_q
        return None if largest is None else np.minimum(largest + self.fit.log_density, 0)

    @cached_property
    def training_mass(self) -> Floats:
        """Q(h(x_i) = label) for each training row and label."""
        return frozen(self.label_mass(self.tally.rows))

    @property
    def row_errors(self) -> Floats:
        """Q(h errs on row i) for each training row."""
        return wrong_and_right(self.training_mass, self.tally.labels.bits)[0]

    @property
    def caution(self) -> str | None:
        """Why an estimated spectrum is unreliable where this posterior lies, if it is."""
        return None if self.fit.spectrum.exact else self.tally.caution(self.q)

    def certificate(self, delta: float, least_noise: float | None = None) -> Certificate:
        """Certify the posterior, or refuse before any pass over the rows."""
        if reason := refusal(self.tally):
            raise ValueError(reason)
        fit, errors = self.fit, self.row_errors if has_rows(self.tally) else None
        return certify(
            self.tally,
            fit.train_error,
            fit.kl,
            errors,
            delta=delta,
            least_noise=least_noise,
            point_mass=self.chosen is not None,
        )

    def listed(self, purpose: str) -> ListedTally:
        """Return the tally, if its hypotheses form a list."""
        if not isinstance(self.tally, ListedTally):
            raise ValueError(
                f"{purpose} needs a class that is a list, and this one is too large or is "
                "continuous. Use error_distribution, top or sample."
            )
        return self.tally

    def label_mass(self, X: Any) -> Floats:
        """Return Q(h(x) = label), with shape (n, 2)."""
        mass = self._weighted(X, self.fit.q[None])[0]
        return mass / mass.sum(axis=1, keepdims=True)

    def noisy_label_mass(self, X: Any) -> Floats:
        """Return the predictive probability of each noisy label, with shape (n, 2)."""
        fit = self.fit
        rate = np.zeros(len(fit.q))
        rate[fit.bulk] = fit.rate(fit.spectrum.counts[fit.bulk])
        kept, flipped = self._weighted(X, fit.q * fit.bulk * np.array([1 - rate, rate]))
        mass = kept + flipped[:, ::-1]
        return mass / mass.sum(axis=1, keepdims=True)

    def draw_counts(self, size: int, rng: np.random.Generator) -> Ints:
        """Draw error counts."""
        if size > _MAX_DRAWS:
            raise ValueError(
                f"{size:,} draws are past the limit of {_MAX_DRAWS:,}. Draw in batches."
            )
        return rng.choice(self.fit.spectrum.counts, size, p=self.fit.q / self.fit.q.sum())

    def draw_indices(self, counts: Ints, rng: np.random.Generator) -> Ints:
        """Draw positions in a list of hypotheses, given their error counts."""
        tally = self.listed("The index of a hypothesis")
        if self.chosen is None:
            return tally.sample_indices(counts, rng)
        return np.full(len(counts), tally.best_index(self._chosen_count))

    def draw_hypotheses(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw hypotheses, given their error counts."""
        if self.chosen is None:
            return self.tally.sample(counts, rng)
        return [self.chosen] * len(counts)

    @property
    def _chosen_count(self) -> int:
        return int(self.fit.spectrum.counts[np.argmax(self.fit.q)])

    def _weighted(self, X: Any, weights: Floats) -> Floats:
        need_rows(self.tally, "A prediction or a flip probability")
        if self.chosen is None:
            return batched_mass(self.tally, X, weights)
        bits = self.tally.labels.encode(self.chosen(X))
        return weights.sum(axis=1)[:, None, None] * np.column_stack([~bits, bits])


def batched_mass(tally: Tally, X: Any, weights: Floats) -> Floats:
    """Return the tally's label masses for weightings that run over the spectrum's counts."""
    spectrum = tally.spectrum
    step = batch_size(tally)
    batches = (weights[start : start + step] for start in range(0, len(weights), step))
    return np.concatenate([tally.label_mass(X, spectrum.spread_out(batch)) for batch in batches])


def batch_size(tally: Tally) -> int:
    """Return how many weightings to give a tally at once."""
    return max(1, _BATCH_CELLS // tally.spectrum.m)


def fill_training_masses(solutions: Sequence[Solution]) -> None:
    """Compute `training_mass` for several posteriors of one tally, in one pass over it."""
    if averaged := [solution for solution in solutions if solution.chosen is None]:
        tally = averaged[0].tally
        masses = batched_mass(tally, tally.rows, np.array([s.fit.q for s in averaged]))
        for solution, mass in zip(averaged, masses, strict=True):
            vars(solution)["training_mass"] = frozen(mass / mass.sum(axis=1, keepdims=True))


def wrong_and_right(mass: Floats, bits: Bools) -> tuple[Floats, Floats]:
    """Split label masses on the training rows into those against and for each row's label."""
    first, second = mass[..., 0], mass[..., 1]
    return np.where(bits, first, second), np.where(bits, second, first)


def majority(first: Floats, second: Floats, second_wins_ties: Bools | bool) -> Bools:
    """Return where the second label has more mass. Differences within rounding are ties."""
    tied = np.abs(second - first) <= 1e-12 * (first + second)
    return np.where(tied, second_wins_ties, second > first)
