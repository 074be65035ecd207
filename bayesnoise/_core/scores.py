"""Sums of log-likelihoods that stay exact when huge values stand beside small ones.

A hypothesis's log-likelihood is the sum over rows of ``loglik[i, 0]``, plus its *score*: the sum of
``u[i] = loglik[i, 1] - loglik[i, 0]`` over the rows to which it gives the second label. Classes
find scores from running sums and their differences. In floating point, a single u of 1e12 would
leave four decimals of all the others, and an infinite one would leave none.

So each value is cut into *parts* that add up to it. Every part but the last lies on a grid so
coarse that its sums and differences over any rows are exact, and the last is small. A score has one
number for each part. Two scores are compared part by part, so whatever they share cancels exactly.
Mild log-likelihoods have a single part, and cost nothing extra.

An impossible label gets a finite penalty, larger than all the finite values together. A hypothesis
that pays it then has a weight of exactly 0 beside any that does not. See Ozaki, Ogita, Oishi and
Rump, "Error-free transformations of matrix multiplication".
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass

import numpy as np

from bayesnoise._base.types import Floats

# Sums up to this size are rounded at about 1e-12.
_MILD = 4096.0
# Of a float's 53 bits, three are left free for the sums and differences of scores.
_BITS = 50
# Sums stay this factor below the largest float, so that they can be doubled and rounded up.
_HEADROOM = 128


@dataclass(frozen=True, eq=False)
class RowScores:
    """Log-likelihoods in parts, from the largest part to the smallest.

    Attributes
    ----------
    u : ndarray of shape (parts, m)
        What each row adds to the score of a hypothesis that gives it the second label.
    base : ndarray of shape (parts,)
        The log-likelihood of giving every row the first label.
    floor : float
        A log-likelihood below this includes the penalty for an impossible label.
    """

    u: Floats
    base: Floats
    floor: float

    @classmethod
    def split(cls, loglik: Floats) -> RowScores:
        """Cut log-likelihoods of shape (m, 2) into parts. NaN and +inf give a `base` of NaN."""
        m = len(loglik)
        rest = loglik.T  # What is not yet in any part, as labels by rows.
        largest = largest_loglik(m)
        if not rest.max() <= largest:
            return cls(u=np.zeros((1, m)), base=np.full(1, np.nan), floor=-math.inf)

        floor = -math.inf
        if rest.min() < -largest:
            impossible = rest < -largest
            finite_total = np.abs(rest[~impossible]).sum()
            # No sum of finite values reaches the floor, and none lifts a penalty back above it.
            floor = -_power_of_two_above(2 * finite_total + _MILD)
            rest = np.where(impossible, 2 * floor, rest)

        parts = []
        while np.abs(rest[1] - rest[0]).sum() > _MILD:
            grid = _power_of_two_above(np.abs(rest).sum()) / 2**_BITS
            part = np.rint(rest / grid) * grid
            parts.append(part)
            rest = rest - part
        if not parts or rest.any():
            parts.append(rest)

        stacked = np.array(parts, order="C")
        if_first = stacked[:, 0]
        if_second = stacked[:, 1]
        return cls(u=if_second - if_first, base=if_first.sum(axis=1), floor=floor)

    def log_likelihood(self, score: Floats) -> list[float]:
        """Return terms that add up to the log-likelihood of a hypothesis with this score."""
        terms = [*self.base.tolist(), *score.tolist()]
        if math.fsum(terms) < self.floor:
            return [-math.inf]
        return terms


def largest_loglik(m: int) -> float:
    """Return the size past which sums over `m` rows could overflow: 1e300 at 1,000 rows."""
    # A penalty is a few times the sum over m rows, and all m rows may pay it.
    return sys.float_info.max / (_HEADROOM * float(max(m, 1)) ** 2)


def _power_of_two_above(value: float) -> float:
    _, exponent = math.frexp(value)
    return math.ldexp(1.0, exponent)
