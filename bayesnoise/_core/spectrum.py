"""The error spectrum, through which alone the rules see the data.

Under y = h(x) XOR Ber(eta), a hypothesis with k errors on m rows has the likelihood
eta^k (1 - eta)^(m - k) of equation (12). So every rule weighs h by its prior times a function of k,
and all that it needs of a class and the rows is

    w(k) = sum of prior(h) over the hypotheses h that make k errors.

A class can often find w without listing its hypotheses. MDL picks a single one, so it also needs
the largest prior(h) at each k.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.checks import absent_if_refused, check_choice
from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import frozen, group_log_sum, group_max, log, log_sum
from bayesnoise._base.types import Floats, Ints

Independence = Literal["fixed", "promised", "fitted"]

# An array over every k = 0..m takes 1.6 GB at this many rows.
MAX_DENSE_ROWS = 2 * 10**8
# With more than this many rows for each hypothesis, sorting their error counts is cheaper than
# an array over every k.
SPARSE_ROWS_EACH = 8


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Summarised):
    """The prior mass w(k) of the hypotheses that make k errors on m rows, in natural logs.

    The likelihood of equation (12) depends on h only through k, so this is all that a rule needs.
    Only the counts with positive mass are stored. Build one with `from_errors` or `from_log_mass`.

    Attributes
    ----------
    m : int
        The number of rows.
    counts : ndarray of int
        The error counts that have positive mass, in increasing order.
    log_masses : ndarray
        log w(k) at `counts`. The masses sum to 1.
    exact : bool
        False if the masses are estimates.
    independence : {"fixed", "promised", "fitted"}
        Whether the prior was fixed without these rows, is so by the caller's promise, or has seen
        them. A certificate is refused for the last.
    remedy : str
        For a fitted prior, what it saw and how to avoid that.
    replicates : tuple of Spectrum
        For an estimate, the independent runs that it pools.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> spectrum = bn.Spectrum.from_errors([1, 1, 3, 0], m=3)
    >>> np.exp(spectrum.log_mass).round(2).tolist()
    [0.25, 0.5, 0.0, 0.25]
    """

    m: int
    counts: Ints
    log_masses: Floats
    # An array, or a function that finds it where that is dear, since only MDL needs it.
    _largest: Floats | Callable[[], Floats] | None = None
    _: KW_ONLY
    exact: bool = True
    independence: Independence = "fitted"
    remedy: str = ""
    replicates: tuple[Spectrum, ...] = ()

    def __post_init__(self) -> None:
        check_choice("independence", self.independence, ("fixed", "promised", "fitted"))
        if not len(self.counts) or not np.isfinite(self.log_masses).all():
            raise ValueError("A spectrum needs positive, finite mass at some error count.")
        frozen(self.counts)
        frozen(self.log_masses)

    @classmethod
    def from_log_mass(
        cls, log_mass: ArrayLike, log_largest: ArrayLike | None = None, **facts: Any
    ) -> Spectrum:
        """Build from log w(k) for k = 0..m, up to a constant. `facts` sets the other attributes."""
        dense = np.asarray(log_mass, dtype=float)
        if dense.ndim != 1 or len(dense) < 2:
            raise ValueError(f"log_mass needs one entry for each k = 0..m; got {dense.shape}.")
        counts = np.flatnonzero(~np.isneginf(dense))
        largest = None if log_largest is None else np.asarray(log_largest, dtype=float)[counts]
        return cls._normalised(len(dense) - 1, counts, dense[counts], largest, facts)

    @classmethod
    def from_errors(
        cls, errors: ArrayLike, m: int, log_prior: ArrayLike | None = None, **facts: Any
    ) -> Spectrum:
        """Build from each hypothesis's error count and log prior, which is uniform by default."""
        k = np.asarray(errors)
        if k.dtype.kind not in "iu" or not k.size or k.min() < 0 or k.max() > m:
            raise ValueError(f"errors must be whole numbers in 0..m, with m = {m}.")
        # A hypothesis's slot is the place of its error count in `counts`.
        if m > SPARSE_ROWS_EACH * len(k):
            counts, slots = np.unique(k, return_inverse=True)
        else:
            counts = np.arange(m + 1)
            slots = k

        weights = np.zeros(1) if log_prior is None else np.asarray(log_prior, dtype=float)
        if weights.min() == weights.max():
            masses = log(np.bincount(slots, minlength=len(counts)))
            largest = np.zeros(len(counts))
        else:
            masses = group_log_sum(slots, weights, len(counts))
            largest = group_max(slots, weights, len(counts))
        kept = ~np.isneginf(masses)
        return cls._normalised(m, counts[kept], masses[kept], largest[kept], facts)

    @classmethod
    def _normalised(
        cls, m: int, counts: Ints, masses: Floats, largest: Floats | None, facts: dict[str, Any]
    ) -> Spectrum:
        """Build from log masses and log priors of the heaviest, both up to the same constant."""
        total = log_sum(masses)
        if largest is not None:
            largest = largest - total
        return cls(m, counts.astype(np.int64), masses - total, largest, **facts)

    @property
    def discrete(self) -> bool:
        """Whether single hypotheses have prior mass."""
        return self._largest is not None

    @cached_property
    def log_largest(self) -> Floats | None:
        """The log prior of the heaviest hypothesis at each of `counts`; None if continuous."""
        largest = self._largest() if callable(self._largest) else self._largest
        return None if largest is None else frozen(largest)

    @property
    def log_mass(self) -> Floats:
        """The log of w(k) for every k = 0..m."""
        with absent_if_refused():
            return self.spread_out(self.log_masses, -np.inf)

    def spread_out(self, values: Floats, fill: float = 0.0) -> Floats:
        """Turn values at `counts`, along the last axis, into values for every k = 0..m."""
        if self.m > MAX_DENSE_ROWS:
            raise ValueError(
                f"An array over k = 0..m is limited to m = {MAX_DENSE_ROWS:,}, and m is "
                f"{self.m:,}. Use the probabilities of the hypotheses instead."
            )
        dense = np.full((*values.shape[:-1], self.m + 1), fill)
        dense[..., self.counts] = values
        return dense

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        return f"{'Exact' if self.exact else 'Estimated'} spectrum", [
            ("rows", self.m),
            ("errors", f"{self.counts[0]} to {self.counts[-1]}"),
            ("prior", "discrete" if self.discrete else "continuous"),
        ]
