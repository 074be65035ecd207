"""A tally of error counts alone.

The likelihood of equation (12) depends on a hypothesis only through its number of errors, so that
is enough for every rule. Whatever needs the rows themselves is refused.
"""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.checks import check_count, some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import ListedTally, Tally, listed_name, need_rows
from bayesnoise._inputs.cells import as_array, pandas_index
from bayesnoise._inputs.prior import read_log_prior

# Log weights grow as m, so past this many rows rounding moves probabilities in their sixth digit.
MAX_ROWS = 10**10


class CountedHypothesis:
    """A hypothesis of which only the name is known."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, X: Any) -> NoReturn:
        raise ValueError(
            f"{self.name} was given as an error count alone, so it cannot predict rows."
        )

    def __repr__(self) -> str:
        return self.name


class CountTally(ListedTally):
    """Hypotheses known only by their error counts."""

    labels: Any = None
    rows = None

    def __init__(
        self, errors: Ints, m: int, log_prior: Floats, names: tuple[Any, ...] | None
    ) -> None:
        self.errors = errors
        self.log_prior = log_prior
        self.names = names
        self.spectrum = Spectrum.from_errors(errors, m, log_prior, independence="promised")

    def hypothesis(self, index: int) -> CountedHypothesis:
        return CountedHypothesis(listed_name(self.names, index))

    def weighted_mass(self, X: Any, weights: Floats) -> Any:
        need_rows(self, "A vote")

    def positives(self) -> Any:
        need_rows(self, "Telling false positives from false negatives")


def tally_errors(
    errors: ArrayLike,
    m: int,
    *,
    prior: ArrayLike | None = None,
    log_prior: ArrayLike | None = None,
) -> Tally:
    """Make a tally from each hypothesis's number of training errors.

    The likelihood eta^k (1 - eta)^(m - k) of equation (12) needs nothing more, so every rule
    works. Votes, flip probabilities and leave-one-out need rows, and fail with a message.

    Parameters
    ----------
    errors : array_like of int
        The counts k, each in 0..m. The index of a pandas series names the hypotheses.
    m : int
        The number of rows, at most 10^10.
    prior, log_prior : array_like, optional
        Weights of the hypotheses, or their natural logs. They need not be normalised, and are
        equal by default.

    Returns
    -------
    Tally

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.tally_errors([10, 14, 30], m=100, prior=[0.2, 0.3, 0.5])
    >>> bn.full_bayes(tally).probabilities.round(4).tolist()
    [0.9994, 0.0006, 0.0]
    """
    m = check_count("m", m)
    if m > MAX_ROWS:
        raise ValueError(
            f"m is {m:,}, past the limit of {MAX_ROWS:,} at which rounding starts to move the "
            "posterior. Count errors on a sample of the rows."
        )
    counts = as_array("errors", errors)
    if counts.ndim != 1 or not len(counts):
        raise ValueError(
            f"errors must hold one count for each hypothesis; got shape {counts.shape}."
        )
    if counts.dtype.kind not in "iuf":
        raise TypeError(f"errors must be numbers, got {some(counts, 3)}.")
    valid = (counts >= 0) & (counts <= m) & (counts == np.floor(counts))
    wrong = counts[~valid]
    if len(wrong):
        raise ValueError(f"errors must be whole numbers in 0..m, with m = {m}; got {some(wrong)}.")
    index = pandas_index(errors)
    names = None if index is None else tuple(index)
    weights = read_log_prior(prior, log_prior, len(counts), names=names)
    return CountTally(frozen(counts.astype(np.int64)), m, weights, names)
