"""The tally of the infinite class of section 7.2.

Hypothesis i reads bit i of the row and has prior proportional to 1 / (i log2(i)^2 + 10). The ones
that overfit have indices near exp(m), so no list could hold them, and a class cut short shows no
overfitting at all. But a rule needs only the prior mass at each error count k, and that can be
drawn:

1. The first 2^14 hypotheses get their error counts one by one.
2. Beyond them, the indices with count k are a Poisson process of rate P(k). Its next 32 arrivals
   are drawn. The first is the heaviest, and so the one that MDL considers.
3. The later arrivals are many and light, so they add their mean, P(k) ln(2)^2 / ln(last arrival).

Here P(k) is the chance that a bad hypothesis makes k errors. An arrival's index i is near 1 / P(k),
and both can be out of a float's range. So the code holds log i, and the product i P(k).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlog1py, xlogy

from bayesnoise._base.checks import check_count
from bayesnoise._base.numerics import LN2, frozen, group_max, log, log_normalise
from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Hypothesis, Tally, need_rows

# From this index on, the prior is within 1e-5 of ln(2)^2 / (i ln(i)^2), which the tail uses.
HEAD = 2**14
# After this many arrivals, no single one holds much of its error count's mass.
ARRIVALS = 32
# The arrivals of this many counts are drawn together, which is few enough to stay in the cache.
_BLOCK = 1024
# An index with this many digits is printed as a power of ten.
_MOST_DIGITS = 9


def prior_weights(size: int) -> Floats:
    """Return the paper's unnormalised prior on the first `size` hypotheses."""
    index = np.arange(size)
    bits = np.log2(np.maximum(index, 1))
    return 1 / (index * bits**2 + 10)


def log_binomial(m: int, p: float) -> Floats:
    """Return log P(k) of Binomial(m, p) for k = 0..m, accurately far into both tails."""
    k = np.arange(m + 1)
    log_factorial = gammaln(k + 1)
    log_choose = log_factorial[-1] - log_factorial - log_factorial[::-1]
    return log_choose + xlogy(k, p) + xlog1py(m - k, -p)


def log_blurred(m: int, errors: int, p: float) -> Floats:
    """Return log P(k) for the errors left when each of m predictions is changed with chance p.

    That is Binomial(m - errors, p) + Binomial(errors, 1 - p). With odds a = p / (1 - p), its
    generating function is (1 + a z)^(m - errors) (1 + z / a)^errors, and differentiating gives

        (k + 1) P(k + 1) = c(k) P(k) + (m - k + 1) P(k - 1),

    with c(k) linear and falling in k. Run upwards while c(k) >= 0, and downwards from m for the
    rest, this only ever adds positive terms. It takes O(m), where a convolution takes O(m^2).
    """
    odds = p / (1 - p)
    counts = np.arange(m + 1)
    slopes = (m - errors - counts) * odds + (errors - counts) / odds
    turn = min(int(np.count_nonzero(slopes > 0)), m)

    # The recursion is sequential, and is fastest on Python's own floats.
    c = slopes.tolist()
    ratios = [0.0] * m  # P(k + 1) / P(k)
    behind = 0.0  # P(k - 1) / P(k)
    for k in range(turn):
        ratios[k] = (c[k] + (m - k + 1) * behind) / (k + 1)
        behind = 1 / ratios[k]
    ahead = 0.0  # P(k + 1) / P(k)
    for k in range(m, turn, -1):
        ratios[k - 1] = (m - k + 1) / ((k + 1) * ahead - c[k])
        ahead = ratios[k - 1]
    log_relative = np.concatenate([[0.0], np.cumsum(np.log(ratios))])
    return log_normalise(log_relative)


@dataclass(frozen=True, repr=False)
class Bit:
    """The hypothesis h(x) = x[i]. Only the log of i is kept, since i may have 10^5 digits."""

    log_index: float

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Return the column of `X` that this hypothesis reads."""
        bits = np.asarray(X)
        # The index is compared as a log, and halfway to the next one, since it carries rounding.
        if bits.ndim != 2 or self.log_index > math.log(max(bits.shape[1] - 0.5, 0.5)):
            raise ValueError(f"X must be a matrix that holds the column {self}; got {bits.shape}.")
        return bits[:, round(math.exp(self.log_index))]

    def __repr__(self) -> str:
        digits = self.log_index / math.log(10)
        if digits < _MOST_DIGITS:
            return f"x[{round(10**digits)}]"
        return f"x[10^{digits:.6g}]"


class InfiniteTally(Tally):
    """Error counts of a good hypothesis and of endlessly many others, which are independent.

    Parameters
    ----------
    problem : object
        What drew the tally.
    good_errors : int
        The errors of hypothesis 0.
    log_chance : ndarray
        log P(k) for the error count of each other hypothesis, for k = 0..m.
    rng : Generator
        The source of the draw.
    """

    labels: Any = None
    rows = None

    def __init__(
        self, problem: object, good_errors: int, log_chance: Floats, rng: np.random.Generator
    ) -> None:
        self.problem = problem
        self._log_chance = frozen(log_chance)
        size = len(log_chance)
        chance = np.exp(log_chance)
        self._head_errors = rng.choice(size, HEAD, p=chance / chance.sum())
        self._head_errors[0] = good_errors
        # Arrivals are drawn again from this seed when needed, which spares 32 (m + 1) numbers.
        self._seed = int(rng.integers(2**63))

        head_prior = prior_weights(HEAD)
        head_log_mass = log(np.bincount(self._head_errors, head_prior, size))
        head_log_largest = group_max(self._head_errors, np.log(head_prior), size)
        tail_log_mass, tail_log_largest = self._tail()
        log_mass = np.logaddexp(head_log_mass, tail_log_mass)
        largest = np.maximum(head_log_largest, tail_log_largest)
        self.spectrum = Spectrum.from_log_mass(log_mass, largest, exact=False, independence="fixed")
        # Hypothesis 0's share of the prior mass at its own error count.
        self._good_share = float(np.exp(np.log(head_prior[0]) - log_mass[good_errors]))

    def _tail(self) -> tuple[Floats, Floats]:
        """Return, for each k, the log prior of all the arrivals, and of the first one."""
        size = len(self._log_chance)
        total = np.empty(size)
        first = np.empty(size)
        for block, start in enumerate(range(0, size, _BLOCK)):
            _, weights = self._arrivals(block)
            total[start : start + _BLOCK] = weights.sum(axis=0)
            first[start : start + _BLOCK] = weights[0]
        return self._log_chance + np.log(total), self._log_chance + np.log(first)

    def _arrivals(self, block: int) -> tuple[Floats, Floats]:
        """Return the arrivals' log indices, and their priors over P(k) with the remainder last.

        Both have a column for each count of the block.
        """
        log_chance = self._log_chance[block * _BLOCK : (block + 1) * _BLOCK]
        rng = np.random.default_rng([self._seed, block])
        # On the scale of index times P(k), the process has rate 1 and starts where the head ends.
        gaps = rng.exponential(size=(ARRIVALS, len(log_chance)))
        scaled_index = (HEAD - 0.5) * np.exp(log_chance) + gaps.cumsum(axis=0)
        log_index = np.log(scaled_index) - log_chance
        of_arrivals = LN2**2 / (scaled_index * log_index**2)
        of_remainder = LN2**2 / log_index[-1]
        return log_index, np.vstack([of_arrivals, of_remainder])

    def good_probability(self, q: Floats, *, single: bool) -> float:
        """Return Q(hypothesis 0) from Q(k). `single` says that each k stands for `best(k)`."""
        of_its_count = float(q[self._head_errors[0]])
        # Hypothesis 0 is the heaviest of all, so it is the best at its count.
        return of_its_count if single else of_its_count * self._good_share

    def label_mass(self, X: TableLike, q: Floats) -> Any:
        """Refuse: the rows have infinitely many columns and are never drawn."""
        need_rows(self, "A vote")

    def _members(self, k: int) -> tuple[Floats, Floats]:
        """Return the log indices with `k` errors, and log priors with the remainder last."""
        if check_count("k", k, 0) > self.spectrum.m:
            raise ValueError(f"No hypothesis makes {k} errors on {self.spectrum.m} rows.")
        in_head = np.flatnonzero(self._head_errors == k)
        head_log_prior = np.log(prior_weights(HEAD)[in_head])
        block, column = divmod(k, _BLOCK)
        tail_log_index, weights = self._arrivals(block)
        tail_log_prior = self._log_chance[k] + np.log(weights[:, column])
        log_index = np.concatenate([log(in_head), tail_log_index[:, column]])
        return log_index, np.concatenate([head_log_prior, tail_log_prior])

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw hypotheses from the prior given each k in `counts`."""
        drawn = np.empty(len(counts))
        for k in np.unique(counts).tolist():
            log_index, log_prior = self._members(k)
            weights = np.exp(log_prior - log_prior.max())
            wanted = np.equal(counts, k)
            picks = rng.choice(len(weights), wanted.sum(), p=weights / weights.sum())
            # The last pick is the remainder. The prior mass beyond index i falls as 1 / ln(i).
            in_remainder = log_index[-1] / (1 - rng.random(len(picks)))
            among_members = log_index.take(picks, mode="clip")
            drawn[wanted] = np.where(picks < len(log_index), among_members, in_remainder)
        return [Bit(value) for value in drawn.tolist()]

    def best(self, k: int) -> Hypothesis:
        """Return the first hypothesis with `k` errors, which has the largest prior."""
        log_index, _ = self._members(k)
        return Bit(float(log_index[0]))
