"""Each hypothesis's errors in each group, through which alone the grouped rules see the data.

Group g has m_g rows and a flip rate eta_g of its own, and hypothesis h errs on k_gh of those rows.
Equation (12) then holds within each group:

    P(S | h, eta) = product over g of eta_g^k_gh (1 - eta_g)^(m_g - k_gh)

So most of what a rule needs is a sum over groups of a one-rate formula f(m_g, k_gh). That formula
is evaluated once for each size and count that occur, and then looked up.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesnoise._base.types import Floats, Ints

# A formula of one group: it takes the number of rows, and distinct counts in increasing order.
Formula = Callable[[int, Ints], Floats]

# The counts are kept as small integers. This many at a time become floats, and stay in the cache.
_BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class GroupErrors:
    """The error counts of the hypotheses that have positive prior.

    Attributes
    ----------
    counts : ndarray of int, shape (groups, hypotheses)
        The errors k_gh.
    sizes : ndarray of int, shape (groups,)
        The numbers of rows m_g.
    log_prior : ndarray, shape (hypotheses,)
    """

    counts: Ints
    sizes: Ints
    log_prior: Floats

    @cached_property
    def totals(self) -> Ints:
        """Each hypothesis's errors on all rows."""
        return self.counts.sum(axis=0, dtype=np.int64)

    def keep(self, hypotheses: Ints) -> "GroupErrors":
        """Return the errors of some hypotheses, whose priors stay as they are."""
        counts = self.counts.take(hypotheses, axis=1)
        return GroupErrors(counts, self.sizes, self.log_prior[hypotheses])

    def sum_over_groups(self, formula: Formula) -> Floats:
        """Return, for each hypothesis, the sum over g of formula(m_g, k_gh)."""
        total = np.zeros(len(self.log_prior))
        for _, values in self._evaluate(formula):
            total += values
        return total

    def mean_in_groups(self, formula: Formula, q: Floats) -> Floats:
        """Return, for each group, the mean of formula(m_g, k_gh) when h is drawn from `q`."""
        means = np.empty(len(self.sizes))
        for group, values in self._evaluate(formula):
            means[group] = values @ q
        return means

    def weigh(self, theta: Floats) -> Floats:
        """Return the sum over g of theta_g k_gh, for each line of `theta` and each hypothesis."""
        return np.hstack([theta @ block for _, block in self._blocks()])

    def expected(self, q: Floats) -> Floats:
        """Return the expected errors in each group, for each line of `q`."""
        return sum((q[:, span] @ block.T for span, block in self._blocks()), np.zeros(()))

    def _evaluate(self, formula: Formula) -> Iterator[tuple[int, Floats]]:
        """Yield each group, with the formula's value there for every hypothesis."""
        for size, groups, counts in self._by_size:
            table = np.empty(size + 1)
            table[counts] = formula(size, counts)
            for group in groups:
                yield group, table.take(self.counts[group])

    @cached_property
    def _by_size(self) -> list[tuple[int, list[int], Ints]]:
        """Each size, with the groups that have it and the error counts that occur in them."""
        entries: list[tuple[int, list[int], Ints]] = []
        for size in np.unique(self.sizes).tolist():
            groups = np.flatnonzero(self.sizes == size).tolist()
            occurs = np.zeros(size + 1, bool)
            for group in groups:
                occurs[self.counts[group]] = True
            entries.append((size, groups, np.flatnonzero(occurs)))
        return entries

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        width = max(1, _BLOCK_CELLS // len(self.sizes))
        for start in range(0, len(self.log_prior), width):
            span = slice(start, start + width)
            yield span, self.counts[:, span].astype(float)
