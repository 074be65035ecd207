"""The second protocol: a class sums itself out against any log-likelihoods.

Given its parameters, a noise model that is independent across rows gives each row two numbers,
``loglik[i, c] = log P(what was seen of row i | h(x_i) = c)``. The evidence is then

    Z = sum over h of prior(h) * exp(sum over i of loglik[i, h(x_i)]),

and the posterior of h is its term over Z. The derivative of log Z in ``loglik[i, c]`` is the
posterior probability that h(x_i) = c, which is the vote.

    class + X  ->  Prepared;    Prepared + loglik  ->  Conditional

A class opts in with a method ``prepare(X, classes)``. The protocol of `tally` does not need it.
"""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import check_count, some
from bayesnoise._base.types import Bools, Floats, Seed, TableLike
from bayesnoise._core.scores import largest_loglik
from bayesnoise._core.tally import Hypothesis
from bayesnoise._core.voting import Voter
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.loglik import fixed_index, read_label_pair, read_loglik
from bayesnoise._inputs.rows import check_same_order
from bayesnoise._inputs.table import Table


class Prepared(ABC):
    """A class on some rows, with all the work done that does not depend on the log-likelihoods.

    A subclass sets the two attributes and writes `condition`. It must be picklable.

    Attributes
    ----------
    rows : object
        A private copy of the rows, with a length, in any form that the hypotheses take.
    classes : ndarray of shape (2,)
        The two labels, in the order of the columns of `loglik`.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> prepared = bn.Stumps().prepare([[1], [2], [3]], np.array([0, 1]))
    >>> round(float(np.exp(prepared.log_prior_of([0, 1, 1]))), 3)
    0.25
    """

    rows: Any
    classes: NDArray[Any]
    # The pandas index of the rows, against which that of `loglik` is checked.
    _index: Any = None

    @abstractmethod
    def condition(self, loglik: Floats) -> Conditional:
        """Sum the class out against floats of shape (m, 2), which are not checked.

        If no hypothesis can explain the rows, the log evidence is -inf, and the votes and draws
        mean nothing.
        """

    @property
    def m(self) -> int:
        """The number of rows."""
        return len(self.rows)

    def read(self, X: TableLike) -> Any:
        """Return new rows in a form that makes many votes on them cheaper."""
        return X

    def log_prior_of(self, bits: ArrayLike) -> float:
        """Return the log prior probability that h gives the second label to just these rows."""
        second = np.asarray(bits, dtype=bool)
        only_these_labels = np.where(second[:, None], [-np.inf, 0], [0, -np.inf])
        return self.condition(only_these_labels).log_evidence

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the class and the rows, which is the same in every process."""
        digest = hashlib.sha256()
        for item in self._identity():
            if isinstance(item, np.ndarray):
                digest.update(f"{item.shape}".encode())
                digest.update(_canonical(item).tobytes())
            else:
                digest.update(repr(str(item)).encode())
        return digest.hexdigest()[:32]

    def _identity(self) -> Iterable[Any]:
        """Yield the text and arrays that define the class on these rows.

        Of an unknown class there is only its behaviour, in single precision so that rounding
        does not show.
        """
        # These log-likelihoods look random, and are mild enough for every hypothesis to count.
        scattered = np.sin(np.arange(2.0 * self.m) ** 2)
        probe = scattered.reshape(-1, 2) / math.sqrt(self.m)
        yield self.condition(probe).label_mass(self.rows).astype(np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Voter):
    """The exact posterior over a class, given each row's log-likelihood under each clean label.

    `given` returns one. A class of your own returns a subclass, which writes `label_mass` and
    `draw`.

    Attributes
    ----------
    prepared : Prepared
        The class on the training rows.
    loglik : ndarray of shape (m, 2)
        The log-likelihoods, in nats.
    log_evidence : float
        The log of the sum over h of ``prior(h) * exp(sum_i loglik[i, h(x_i)])``, in nats.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> loglik = np.log([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    >>> given = bn.given(bn.Stumps(), [[1], [2], [3]], loglik)
    >>> given.probabilities.round(3).tolist()
    [0.486, 0.014, 0.486, 0.014]
    >>> given.given(loglik[::-1]).predict([[0], [9]]).tolist()
    [1, 0]
    """

    prepared: Prepared
    loglik: Floats
    log_evidence: float

    @abstractmethod
    def label_mass(self, X: TableLike) -> Floats:
        """Return the posterior probability of each label on each row, with shape (len(X), 2)."""

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw `n` independent hypotheses from the posterior. `sample` takes any seed."""

    def draw_labels(self, n: int, rng: np.random.Generator) -> Bools:
        """Draw h(X) on the training rows `n` times, with True for the second label."""
        rows = self.prepared.rows
        second = self.prepared.classes[1]
        labels = [h(rows) == second for h in self.draw(n, rng)]
        return np.array(labels).reshape(n, len(rows))

    @property
    def probabilities(self) -> Floats:
        """The posterior probability of each hypothesis in input order, if the class is a list."""
        raise AttributeError(
            "probabilities needs a class that is a list, such as Columns, Predictors or Stumps "
            "without bounds. Use vote or sample."
        )

    def sample(self, n: int = 1, *, rng: Seed = None) -> list[Hypothesis]:
        """Draw `n` independent hypotheses. Each is callable, and prints readably."""
        n = check_count("n", n, 0)
        generator = np.random.default_rng(rng)
        return self.draw(n, generator) if n else []

    def given(self, loglik: ArrayLike) -> Conditional:
        """Return the posterior under other log-likelihoods, in place of these, on the same rows.

        Nothing that depends only on the rows is computed again.
        """
        return condition(self.prepared, loglik)

    def _label_mass(self, X: TableLike) -> Floats:
        return self.label_mass(X)

    @property
    def _labels(self) -> Labels:
        """The likelier label of each row that has one, which stands for y in breaking ties."""
        first, second = self.loglik.T
        informative = first != second
        bits = second > first
        if informative.any():
            bits = bits[informative]
        return Labels(self.prepared.classes, bits)

    def _evidence_terms(self) -> Sequence[float]:
        """Return numbers whose exact sum is the log evidence before rounding."""
        return [self.log_evidence]

    def _facts(self) -> list[tuple[str, Any]]:
        return []

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        return "Posterior given log-likelihoods (exact)", [
            *self._facts(),
            ("rows", f"{self.prepared.m:,}"),
            ("labels", some(self.prepared.classes)),
            ("log evidence", f"{self.log_evidence:.8g} nats"),
        ]


def prepare(hypotheses: Any, X: TableLike, classes: ArrayLike = (0, 1)) -> Prepared:
    """Return a class prepared on the rows `X`, or explain why it cannot be summed out."""
    _check_can_prepare(hypotheses)
    index = fixed_index("X", X)
    prepared = hypotheses.prepare(X, read_label_pair(classes))
    if not isinstance(prepared, Prepared):
        raise TypeError(f"{type(hypotheses).__name__}.prepare must return a bn.Prepared.")
    prepared = copy(prepared)  # The class may hand the same one out again, for another index.
    prepared._index = index
    return prepared


def _check_can_prepare(hypotheses: Any) -> None:
    is_class = hasattr(hypotheses, "prepare") or hasattr(hypotheses, "tally")
    if isinstance(hypotheses, type) or not is_class:
        name = getattr(hypotheses, "__name__", f"a {type(hypotheses).__name__}")
        raise TypeError(
            f"hypotheses must be a hypothesis class, such as bn.Stumps() with its "
            f"parentheses; got {name}."
        )
    if not hasattr(hypotheses, "prepare"):
        raise TypeError(
            f"{type(hypotheses).__name__} has no prepare method, so it cannot be summed out "
            "against a log-likelihood for each row: a tally knows only how many errors each "
            "hypothesis makes. Add one (see bn.Prepared), or list the hypotheses in bn.Predictors."
        )


def condition(prepared: Prepared, loglik: ArrayLike) -> Conditional:
    """Check a user's log-likelihoods, and condition on them."""
    check_same_order("loglik", fixed_index("loglik", loglik), prepared._index)
    values = read_loglik(loglik, prepared.m, prepared.classes, largest_loglik(prepared.m))
    result = prepared.condition(values)
    if result.log_evidence == -np.inf:
        certain = np.flatnonzero(np.isneginf(result.loglik).any(axis=1))
        raise ValueError(
            f"No hypothesis can explain the rows: loglik is -inf for one label on the rows at "
            f"{some(certain)}, and every hypothesis with a positive prior gives one of them that "
            "label. Use a larger class, or allow those rows a small chance of being wrong."
        )
    return result


# Each class's latest preparation, which goes when the class does.
_LATEST: WeakKeyDictionary[Any, Prepared] = WeakKeyDictionary()


def prepare_once(
    hypotheses: Any, rows: Table, classes: NDArray[Any], build: Callable[[], Prepared]
) -> Prepared:
    """Return ``build()``, or this class's last result if that was for equal rows and labels.

    The rows are private copies and are compared cell by cell, so a result is never stale.
    """
    last = _LATEST.get(hypotheses)
    # The labels are compared as text, since 1, 1.0 and True are equal but are different labels.
    if last is not None and repr(last.classes) == repr(classes) and _same_rows(last.rows, rows):
        return last
    prepared = build()
    _LATEST[hypotheses] = prepared
    return prepared


def _same_rows(one: Table, other: Table) -> bool:
    if one.schema != other.schema:
        return False
    pairs = zip(one.columns, other.columns, strict=True)
    return all(a.tobytes() == b.tobytes() for a, b in pairs)


def _canonical(values: NDArray[Any]) -> NDArray[Any]:
    """Give equal numbers equal bytes, whatever their type, sign of zero or kind of NaN."""
    if values.dtype == bool:
        return np.packbits(values)
    with_one_zero = values.astype(float) + 0.0
    with_one_nan = np.where(np.isnan(values), np.nan, with_one_zero)
    return with_one_nan.astype("<f8")
