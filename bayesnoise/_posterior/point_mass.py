"""The posterior of MDL (equation 1), which puts all its mass on one hypothesis.

MDL takes the h with the least m H(k / m) + lambda log(1 / prior(h)). Within one error count k that
is the hypothesis with the largest prior, so the rule chooses k, and the tally names its heaviest
member. Every average over Q is then that hypothesis's own value.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnoise._base.numerics import frozen, log
from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Hypothesis, ListedTally, need_list
from bayesnoise._posterior.loo import LeaveOneOut, scored
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.mdl import MDL, winners


@dataclass(frozen=True, eq=False)
class PointMass(Solution):
    """The heaviest hypothesis at the error count that MDL chose. It overrides what averages."""

    is_point_mass = True

    fit: MDL

    @cached_property
    def chosen(self) -> Hypothesis:
        """The hypothesis that takes all the mass."""
        return self.tally.best(self._count)

    @property
    def _count(self) -> int:
        return int(self.fit.spectrum.counts[self.fit.slot])

    @cached_property
    def log_probabilities(self) -> Floats:
        """Zero for the chosen hypothesis of a list, and -inf for the others."""
        listed = need_list(self.tally, "A probability for each hypothesis")
        is_chosen = np.arange(len(listed.errors)) == listed.best_index(self._count)
        return frozen(np.where(is_chosen, 0.0, -np.inf))

    @property
    def log_largest(self) -> Floats:
        """Zero at the chosen count, and -inf at the others."""
        return self.fit.log_q

    @property
    def effective_hypotheses(self) -> float:
        """One."""
        return 1.0

    def total_variation(self, other: Solution) -> float:
        """Return the mass that the other posterior does not give to the chosen hypothesis."""
        assert other.log_largest is not None
        log_shared = other.log_largest[self.fit.slot]
        return abs(float(np.expm1(log_shared)))

    def feature_mass(self) -> dict[Hashable, float]:
        """Return 1 for the columns that the chosen hypothesis uses, and 0 for the others."""
        columns = super().feature_mass()
        used = getattr(self.chosen, "features", ())
        return {key: float(key in used) for key in columns}

    def class_mass(self) -> dict[str, float]:
        """Return 1 for the class of the chosen hypothesis, and 0 for the others."""
        classes = super().class_mass()
        own = getattr(self.chosen, "component", None)
        return {name: float(name == own) for name in classes}

    def draw_indices(self, counts: Ints, rng: np.random.Generator) -> Ints | None:
        """Repeat the chosen position, or return None if the class is no list."""
        listed = self.tally.as_list()
        if listed is None:
            return None
        return np.full(len(counts), listed.best_index(self._count))

    def draw_hypotheses(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Repeat the chosen hypothesis."""
        return [self.chosen] * len(counts)

    @property
    def loo_refusal(self) -> str | None:
        """Why leave-one-out cannot be done, or None."""
        if super().loo_refusal or self.tally.as_list() is not None:
            return super().loo_refusal
        return (
            "Leave-one-out for MDL needs a class that is a list, since each row may change the "
            "chosen hypothesis. Use profile, its averaged counterpart."
        )

    @classmethod
    def leave_one_out_each(cls, solutions: Sequence[Solution]) -> Iterator[LeaveOneOut]:
        """Choose again for each row, which is always cheap enough."""
        return (solution._refitted() for solution in solutions)

    def _refitted(self) -> LeaveOneOut:
        """For each left-out row, find the hypothesis with the shortest code.

        Without a row, a hypothesis has k - 1 errors if it errs there, and else k. Both cases are
        candidates. They are visited from the shortest code up, and each settles the open rows on
        which its case holds.
        """
        tally = need_list(self.tally, "Leave-one-out for MDL")
        m = tally.spectrum.m
        # Only its flip rate at a given count is used, which no spectrum affects.
        smaller = self.fit.refit(Spectrum.from_errors([0], m - 1), self.lam_without_row)
        wrong = np.zeros(m)
        rate = np.zeros(m)
        open_rows = np.ones(m, bool)
        for index, count, is_right in self._candidates(tally):
            settled = open_rows & (_rows_right(tally, index) == is_right)
            wrong[settled] = not is_right
            rate[settled] = smaller.rate(np.array([count]))[0]
            open_rows &= ~settled
            if not open_rows.any():
                break
        score = log(np.where(wrong, rate, 1 - rate))
        return scored(tally, wrong, 1 - wrong, score, held=False)

    def _candidates(self, tally: ListedTally) -> Iterator[tuple[int, int, bool]]:
        """Yield (position, errors on m - 1 rows, whether right on the row), shortest code first."""
        m = tally.spectrum.m
        size = len(tally.errors)
        index = np.tile(np.arange(size), 2)
        is_right = np.repeat([False, True], size)
        counts = np.concatenate([tally.errors - 1, tally.errors])
        log_prior = tally.log_prior[index]
        code_length = self.fit.code_length(np.arange(m), m - 1)

        left = np.flatnonzero((counts >= 0) & (counts < m) & (log_prior > -np.inf))
        while len(left):
            shortest = winners(log_prior[left], code_length[counts[left]], self.lam_without_row)
            # As in MDL itself, a tie goes to the fewest errors and then to the lowest position.
            for c in sorted(left[shortest], key=lambda c: (counts[c], index[c])):
                yield int(index[c]), int(counts[c]), bool(is_right[c])
            left = left[~shortest]

    def _weighted(self, X: TableLike, weights: Floats) -> Floats:
        second = self.tally.labels.encode(self.chosen(X))
        gives_label = np.column_stack([~second, second])
        return np.multiply.outer(weights.sum(axis=1), gives_label)


def _rows_right(tally: ListedTally, index: int) -> Bools:
    """Return which training rows the hypothesis at a position gets right."""
    hypothesis = tally.hypothesis(index)
    return tally.labels.encode(hypothesis(tally.rows)) == tally.labels.bits
