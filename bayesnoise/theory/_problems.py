"""Learning problems in which every hypothesis's true error is known.

In all of them the label y is a fair coin, a row is a sequence of bits, and hypothesis i predicts
bit i. So a posterior's true error is a sum, and needs no test set:

    L_D(Q) = sum over i of Q(i) P(bit i differs from y).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import check_count, check_number
from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, Seed
from bayesnoise._classes.counts import tally_errors
from bayesnoise._core.tally import Tally
from bayesnoise._inputs.prior import read_log_prior
from bayesnoise._posterior.posterior import Posterior
from bayesnoise.bounds._arguments import rate
from bayesnoise.theory._infinite import InfiniteTally, log_binomial, log_blurred, prior_weights
from bayesnoise.theory._limits import GOOD_PRIOR

# The infinite class draws 32 numbers for each row, which takes some seconds at this many.
MAX_ROWS = 10**7
# An array with a float for each hypothesis takes 800 MB at this many.
MAX_HYPOTHESES = 10**8
# Drawn rows take a byte a cell.
MAX_CELLS = 2 * 10**9
# They are drawn this many cells at a time, since a uniform number takes eight bytes.
_BLOCK_CELLS = 2**22


@runtime_checkable
class Problem(Protocol):
    """What `learning_curve` needs of a problem. Write these two methods to study your own.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> isinstance(theory.WorstCase(), theory.Problem)
    True
    """

    def tally(self, m: int, *, rng: Seed = None) -> Tally:
        """Draw `m` rows, and tally the class on them."""

    def risk(self, posterior: Posterior) -> float:
        """Return the true Gibbs error of a posterior."""


@dataclass(frozen=True)
class _InfiniteProblem(ABC):
    """One hypothesis with error `best`, and infinitely many with error `rest`."""

    best: float = 0.1
    rest: float = 0.25

    def __post_init__(self) -> None:
        object.__setattr__(self, "best", check_number("best", self.best, 0, 1))
        object.__setattr__(self, "rest", check_number("rest", self.rest, 0, 1, strict=True))
        _check_order(self.best, self.rest)

    @abstractmethod
    def _log_chance(self, m: int, good_errors: int) -> Floats:
        """Return the distribution of a bad hypothesis's error count."""

    def tally(self, m: int, *, rng: Seed = None) -> Tally:
        """Draw the error counts of the whole class on `m` rows, up to 10^7, in O(m) time."""
        m = check_count("m", m)
        generator = np.random.default_rng(rng)
        if m > MAX_ROWS:
            raise ValueError(
                f"m is {m:,}, past the limit of {MAX_ROWS:,}. Use limiting_error for what lies "
                "beyond."
            )
        good_errors = int(generator.binomial(m, self.best))
        log_chance = self._log_chance(m, good_errors)
        return InfiniteTally(self, good_errors, log_chance, generator)

    def risk(self, posterior: Posterior) -> float:
        """Return L_D(Q), the true Gibbs error of a posterior fitted to this problem's tally."""
        tally = _tally_of(posterior)
        if not isinstance(tally, InfiniteTally) or tally.problem != self:
            raise ValueError(f"posterior was not fitted to a tally of {self}. Use its tally(m).")
        single = posterior._solution.is_point_mass
        good = tally.good_probability(posterior.error_distribution, single=single)
        return good * self.best + (1 - good) * self.rest


class WorstCase(_InfiniteProblem):
    """The problem of section 7.2, on which every fixed lambda overfits.

    Bit 0 differs from the label with probability `best`, and each of infinitely many other bits
    with probability `rest`, independently. Hypothesis i has prior proportional to
    1 / (i log2(i)^2 + 10). The model y = h(x) XOR noise is wrong here, since the other bits say
    something about y that bit 0 does not. A rule's error tends to `rest` if that is less than
    ``limiting_error(best, lam)``, and to `best` if it is more.

    Parameters
    ----------
    best, rest : float
        L* and L' >= L*.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> world = bn.theory.WorstCase(best=0.1, rest=0.25)
    >>> tally = world.tally(10_000, rng=0)
    >>> [round(world.risk(bn.full_bayes(tally, lam=lam)), 3) for lam in (1, "sqrt")]
    [0.25, 0.1]
    """

    def _log_chance(self, m: int, good_errors: int) -> Floats:
        return log_binomial(m, self.rest)

    def truncated(self, size: int) -> FiniteProblem:
        """Keep the first `size` hypotheses, so that rows can be drawn, as for a PyMC model.

        Such a class stops overfitting once m is a modest multiple of log(size).
        """
        size = check_count("size", size)
        if size > MAX_HYPOTHESES:
            raise ValueError(
                f"size is {size:,}, past the limit of {MAX_HYPOTHESES:,}. Use tally(m), which "
                "holds the whole class."
            )
        errors = np.full(size, self.rest)
        errors[0] = self.best
        return FiniteProblem(errors, prior=prior_weights(size))


class WellSpecified(_InfiniteProblem):
    """The class, prior and true errors of `WorstCase`, with the model y = x[0] XOR noise true.

    Each other bit is a noisy copy of bit 0, and not of the label. A bad hypothesis can then fit
    the labels only by guessing the flips, which costs as much as it saves, and Bayes at
    lambda = 1 finds the truth.

    Parameters
    ----------
    best, rest : float
        The noise rate, and the error of every other hypothesis, with best < rest < 1 - best.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> world = bn.theory.WellSpecified(best=0.1, rest=0.25)
    >>> round(world.risk(bn.full_bayes(world.tally(10_000, rng=0))), 2)
    0.1
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.best < self.rest < 1 - self.best:
            raise ValueError(
                f"rest must lie strictly between best and 1 - best, the errors of the true "
                f"hypothesis and of its negation; got best={self.best:g} and rest={self.rest:g}."
            )

    def _log_chance(self, m: int, good_errors: int) -> Floats:
        # A copy that is changed with chance p errs with chance best + p (1 - 2 best).
        changed = (self.rest - self.best) / (1 - 2 * self.best)
        return log_blurred(m, good_errors, changed)


class FiniteProblem(Summarised):
    """A list of hypotheses that err independently, each at its own rate.

    Parameters
    ----------
    errors : array_like
        The true error of each hypothesis.
    prior : array_like, optional
        Their weights, equal by default.

    Attributes
    ----------
    errors, prior : ndarray
        As given, with the prior normalised.
    best : float
        The least error of a hypothesis with positive prior.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> world = bn.theory.FiniteProblem([0.1, 0.3, 0.4])
    >>> X, y = world.data(500, rng=0)
    >>> round(world.risk(bn.profile(bn.Columns(prior=world.prior).tally(X, y))), 3)
    0.1
    """

    def __init__(self, errors: ArrayLike, *, prior: ArrayLike | None = None) -> None:
        self._errors = rate("errors", errors)
        if self._errors.ndim != 1 or not len(self._errors):
            raise ValueError(f"errors must hold one rate for each hypothesis; got {errors!r}.")
        self._log_prior = read_log_prior(prior, None, len(self._errors))

    @property
    def errors(self) -> Floats:
        """The true error of each hypothesis."""
        return frozen(self._errors)

    @property
    def prior(self) -> Floats:
        """The prior probability of each hypothesis."""
        return np.exp(self._log_prior)

    @property
    def best(self) -> float:
        """The least error of a hypothesis with positive prior."""
        return float(self._errors[self._log_prior > -np.inf].min())

    def data(self, m: int, *, rng: Seed = None) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
        """Draw `m` rows X and labels y, of 0 and 1. Column i of X is hypothesis i's prediction."""
        m = check_count("m", m)
        size = len(self._errors)
        generator = np.random.default_rng(rng)
        if m * size > MAX_CELLS:
            raise ValueError(
                f"{m:,} rows of {size:,} hypotheses pass the limit of {MAX_CELLS:,} cells. Use "
                "tally(m), which draws the error counts alone."
            )
        y = generator.integers(2, size=m, dtype=np.int8)
        X = np.empty((m, size), np.int8)
        step = max(1, _BLOCK_CELLS // size)
        for start in range(0, m, step):
            labels = y[start : start + step, None]
            is_wrong = generator.random((len(labels), size)) < self._errors
            X[start : start + step] = labels ^ is_wrong
        return X, y

    def tally(self, m: int, *, rng: Seed = None) -> Tally:
        """Draw the error counts on `m` rows, without the rows."""
        m = check_count("m", m)
        counts = np.random.default_rng(rng).binomial(m, self._errors)
        return tally_errors(counts, m, log_prior=self._log_prior)

    def risk(self, posterior: Posterior) -> float:
        """Return L_D(Q) of a posterior fitted to `tally`, or to `Columns` on `data`."""
        tally = _tally_of(posterior)
        listed = tally.as_list()
        if listed is None or len(listed.errors) != len(self._errors):
            raise ValueError(
                f"posterior must be over this problem's {len(self._errors):,} hypotheses. Fit it "
                "to the problem's tally(m), or to Columns on its data(m)."
            )
        return float(np.sum(posterior.probabilities * self._errors))

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        return type(self).__name__, [
            ("hypotheses", f"{len(self._errors):,}"),
            ("true errors", f"{self._errors.min():g} to {self._errors.max():g}"),
        ]


class TwoHypotheses(FiniteProblem):
    """The problem of Theorems 3.5 and 6.3, on which too large a lambda underfits.

    Parameters
    ----------
    best, rest : float
        The errors L* <= L' of two hypotheses, whose priors are 0.1 and 0.9.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> world = bn.theory.TwoHypotheses(best=0.1, rest=0.4)
    >>> round(world.risk(bn.full_bayes(world.tally(10**6, rng=0), lam=10**8)), 2)
    0.31
    """

    def __init__(self, best: float = 0.1, rest: float = 0.4) -> None:
        best = check_number("best", best, 0, 1)
        rest = check_number("rest", rest, 0, 1)
        _check_order(best, rest)
        super().__init__([best, rest], prior=[GOOD_PRIOR, 1 - GOOD_PRIOR])


def _check_order(best: float, rest: float) -> None:
    if best > rest:
        raise ValueError(f"best must not exceed rest, but {best:g} > {rest:g}. Swap them.")


def _tally_of(posterior: Posterior) -> Tally:
    tally = getattr(posterior, "tally", None)
    if not isinstance(tally, Tally):
        raise TypeError(
            f"posterior must be the result of a rule, such as bn.profile(tally); got "
            f"{type(posterior).__name__}."
        )
    return tally
