"""The tally of the infinite class of section 7.2.

Hypothesis i reads bit i of the row and has prior proportional to 1 / (i log2(i)^2 + 10). The ones
that overfit have indices near exp(m), so no list could hold them, and a class cut short shows no
overfitting at all. But a rule needs only the prior mass at each error count k, and that can be
drawn:

1. The first 2^14 hypotheses get their error counts one by one.
2. Beyond them, the indices with count k are a Poisson process of rate P(k). Its next 32 arrivals
   are drawn. The first is the heaviest, and so the one that MDL considers.
3. The later arrivals are many and light, so they add their mean, P(k) ln(2)^2 / ln(last arrival).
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

HEAD = 2**14
ARRIVALS = 32
_BLOCK = 1024  # Counts whose arrivals are drawn together: few enough to stay in the cache.


def prior_weights(size: int) -> Floats:
    """Return the paper's unnormalised prior on the first `size` hypotheses."""
    index = np.arange(size)
    return 1 / (index * np.log2(np.maximum(index, 1)) ** 2 + 10)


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
    c = ((m - errors - np.arange(m + 1)) * odds + (errors - np.arange(m + 1)) / odds).tolist()
    turn = min(sum(value > 0 for value in c), m)
    ratios = [0.0] * m  # P(k + 1) / P(k)
    behind = 0.0
    for k in range(turn):
        ratios[k] = (c[k] + (m - k + 1) * behind) / (k + 1)
        behind = 1 / ratios[k]
    ahead = 0.0
    for k in range(m, turn, -1):
        ahead = ratios[k - 1] = (m - k + 1) / ((k + 1) * ahead - c[k])
    return log_normalise(np.concatenate([[0.0], np.cumsum(np.log(ratios))]))


@dataclass(frozen=True, repr=False)
class Bit:
    """The hypothesis h(x) = x[i]. Only the log of i is kept, since i may have 10^5 digits."""

    log_index: float

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Return the column of `X` that this hypothesis reads."""
        bits = np.asarray(X)
        if bits.ndim != 2 or self.log_index > math.log(max(bits.shape[1] - 0.5, 0.5)):
            raise ValueError(f"X must be a matrix that holds the column {self}; got {bits.shape}.")
        return bits[:, round(math.exp(self.log_index))]

    def __repr__(self) -> str:
        digits = self.log_index / math.log(10)
        return f"x[{round(10**digits)}]" if digits < 9 else f"x[10^{digits:.6g}]"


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
        self.problem, size = problem, len(log_chance)
        self._log_chance = frozen(log_chance)
        self._head = rng.choice(size, HEAD, p=np.exp(log_chance) / np.exp(log_chance).sum())
        self._head[0] = good_errors
        # Arrivals are drawn again from this seed when needed, which spares 32 (m + 1) numbers.
        self._seed = int(rng.integers(2**63))

        tail, first = np.empty(size), np.empty(size)
        for start in range(0, size, _BLOCK):
            _, weights = self._arrivals(start // _BLOCK)
            tail[start : start + _BLOCK] = weights.sum(axis=0)
            first[start : start + _BLOCK] = weights[0]
        head = prior_weights(HEAD)
        log_mass = np.logaddexp(log(np.bincount(self._head, head, size)), log_chance + np.log(tail))
        largest = np.maximum(group_max(self._head, np.log(head), size), log_chance + np.log(first))
        self.spectrum = Spectrum.from_log_mass(log_mass, largest, exact=False, independence="fixed")
        self._good_share = float(np.exp(np.log(head[0]) - log_mass[good_errors]))

    def _arrivals(self, block: int) -> tuple[Floats, Floats]:
        """Return the arrivals' log indices, and their priors over P(k) with the remainder last."""
        log_chance = self._log_chance[block * _BLOCK : (block + 1) * _BLOCK]
        rng = np.random.default_rng([self._seed, block])
        gaps = rng.exponential(size=(ARRIVALS, len(log_chance)))
        # An index times P(k) is of moderate size, though each factor is out of a float's range.
        scaled = (HEAD - 0.5) * np.exp(log_chance) + gaps.cumsum(axis=0)
        log_index = np.log(scaled) - log_chance
        return log_index, LN2**2 / np.vstack([scaled * log_index**2, log_index[-1]])

    def good_probability(self, q: Floats, *, single: bool) -> float:
        """Return Q(hypothesis 0) from Q(k). `single` says that each k stands for `best(k)`."""
        return float(q[self._head[0]]) * (1.0 if single else self._good_share)

    def label_mass(self, X: TableLike, q: Floats) -> Any:
        """Refuse: the rows have infinitely many columns and are never drawn."""
        need_rows(self, "A vote")

    def _members(self, k: int) -> tuple[Floats, Floats]:
        """Return the log indices with `k` errors, and log priors with the remainder last."""
        if check_count("k", k, 0) > self.spectrum.m:
            raise ValueError(f"No hypothesis makes {k} errors on {self.spectrum.m} rows.")
        listed = np.flatnonzero(self._head == k)
        log_index, weights = (part[:, k % _BLOCK] for part in self._arrivals(k // _BLOCK))
        log_priors = [np.log(prior_weights(HEAD)[listed]), self._log_chance[k] + np.log(weights)]
        return np.concatenate([log(listed), log_index]), np.concatenate(log_priors)

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw hypotheses from the prior given each k in `counts`."""
        drawn = np.empty(len(counts))
        for k in np.unique(counts).tolist():
            log_index, log_prior = self._members(k)
            weights, wanted = np.exp(log_prior - log_prior.max()), np.equal(counts, k)
            picks = rng.choice(len(weights), wanted.sum(), p=weights / weights.sum())
            # The prior mass beyond index i falls as 1 / ln(i).
            beyond = log_index[-1] / (1 - rng.random(len(picks)))
            within = log_index.take(picks, mode="clip")
            drawn[wanted] = np.where(picks < len(log_index), within, beyond)
        return [Bit(value) for value in drawn.tolist()]

    def best(self, k: int) -> Hypothesis:
        """Return the first hypothesis with `k` errors, which has the largest prior."""
        return Bit(float(self._members(k)[0][0]))
