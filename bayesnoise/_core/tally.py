"""The protocol between hypothesis classes and everything built on them.

Every rule's posterior has the form Q(h) = q(k) P_prior(h | k), where k is the number of training
errors of h, and q is a distribution over k (equations 11, 14 and 15). The rule chooses q from the
spectrum. All else is a question about the prior within each k, which a `Tally` answers:

    Q(h(x) = label) = sum over k of q(k) P_prior(h(x) = label | k).

A class that can list its hypotheses has a `ListedTally`. There P_prior(h | k) is prior(h) / w(k),
the hypothesis's *share* of its error count, and every answer is a sum over the list.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import draw_between, log_normalise
from bayesnoise._base.types import Floats, Ints, LabelsLike, Seed, TableLike
from bayesnoise._core.spectrum import SPARSE_ROWS_EACH, Spectrum
from bayesnoise._inputs.labels import Labels

# A list's weightings are made this many weightings times hypotheses at a time: 128 MB of floats.
_BATCH_CELLS = 2**24


class Hypothesis(Protocol):
    """One classifier: it prints readably, and maps rows to labels in the user's coding.

    This is a protocol: whatever `Posterior.sample` and `Posterior.top` give follows it, and a class
    of your own may return any such object.

    Attributes
    ----------
    features : tuple, optional
        The keys of the columns that it uses, if it selects columns as stumps and trees do.
    component : str, optional
        The name of its class, if it comes from a `Mixture`.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> h = bn.Stumps().tally([[1.0], [2.0], [3.0]], ["no", "yes", "yes"]).best(0)
    >>> h, h.features, h([[0.0], [9.0]]).tolist()
    (x[0] <= 1.5 -> no, (0,), ['no', 'yes'])
    """

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""


@runtime_checkable
class HypothesisClass(Protocol):
    """A set of hypotheses with a prior. It is immutable and holds no training data.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> isinstance(bn.Stumps(), bn.HypothesisClass)
    True
    """

    def tally(self, X: TableLike, y: LabelsLike, *, rng: Seed = None) -> Tally:
        """Group the hypotheses by their errors on these rows."""


class Estimate(NamedTuple):
    """A sampled spectrum, its log weight in the prior, and the most nats an error that it saw."""

    spectrum: Spectrum
    log_weight: float
    coldest: float


class Tally(Summarised, ABC):
    """A class's hypotheses, grouped by their number of training errors k.

    Every rule's posterior is the prior, reweighted by a function of k (equations 11, 14 and 15).
    So a distribution q over k, with the prior within each k, describes it in full. A subclass
    sets the three attributes and writes `label_mass` and `sample`, and `best` if its prior is
    discrete. A class that can list its hypotheses has less to write as a `ListedTally`.

    Attributes
    ----------
    spectrum : Spectrum
        The prior mass at each k.
    labels : Labels
        The training labels. A tally of counts alone has None here.
    rows : object
        A private copy of the training rows, in any form that `label_mass` and the hypotheses take.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.Stumps().tally([[1.0], [2.0], [3.0]], ["no", "yes", "yes"])
    >>> tally.best(0)
    x[0] <= 1.5 -> no
    >>> tally.vote([[0.0], [9.0]], [1, 0, 0, 0]).tolist()
    [0.0, 1.0]
    """

    spectrum: Spectrum
    labels: Labels
    rows: Any

    @abstractmethod
    def label_mass(self, X: TableLike, q: Floats) -> Floats:
        """Return the sum over k of ``q[r, k] * P_prior(h(x) = label | k)``.

        `q` has shape (r, m + 1). It is non-negative, zero where the spectrum has no mass, and need
        not sum to 1. The result has shape (r, len(X), 2). Sum each label's mass on its own, since
        1 minus the other loses the small values that leave-one-out needs.
        """

    @abstractmethod
    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw, for each k in `counts`, one hypothesis from the prior given k errors."""

    def best(self, k: int) -> Hypothesis:
        """Return the hypothesis with `k` errors that has the largest prior."""
        raise ValueError("The prior is continuous, so no single hypothesis has any mass.")

    def vote(self, X: TableLike, q: ArrayLike) -> Floats:
        """Return the sum over k of ``q[k] * P_prior(h(x) = second label | k)`` for each row."""
        weights = np.asarray(q, dtype=float)
        if weights.shape != (self.spectrum.m + 1,) or not (weights >= 0).all():
            raise ValueError("q must hold a non-negative weight for each k = 0..m.")
        on_support = self.spectrum.spread_out(weights[self.spectrum.counts])
        return self.label_mass(X, on_support[None])[0, :, 1]

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        """Return, for each column, the sum over k of ``q[k] * P_prior(h uses it | k)``."""
        raise ValueError(
            "Feature probabilities need hypotheses that select columns, such as stumps and trees, "
            "in every class."
        )

    def class_mass(self, q: Floats) -> dict[str, float]:
        """Return, for each class of a mixture, the sum over k of ``q[k] * P_prior(class | k)``."""
        raise ValueError("Class probabilities need the tally of a Mixture.")

    def caution(self, q: Floats) -> str | None:
        """Return a warning if an estimated spectrum is unreliable where `q` puts its mass."""
        return None

    def _estimates(self) -> list[Estimate]:
        """Return the parts of the spectrum that come from a tempered sampler."""
        return []

    def as_list(self) -> ListedTally | None:
        """Return the tally as a `ListedTally`, or None if its hypotheses cannot be listed.

        Any tally is a list if it has that protocol's `errors`, `log_prior` and `hypothesis`, and
        they add up to its spectrum.
        """
        return self._own_list

    @cached_property
    def _own_list(self) -> ListedTally | None:
        return _OwnList.of(self)

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        title, facts = self.spectrum._summary()
        return f"{type(self).__name__} ({title.lower()})", facts


class ListedTally(Tally):
    """The protocol of a tally whose hypotheses form a list, each with a probability of its own.

    A subclass sets `errors` and `log_prior`, beside the attributes of every `Tally`, and writes
    `hypothesis`. Votes, draws and the best hypothesis follow from those. `Tally.as_list` gives
    this view of any tally that has one.

    Attributes
    ----------
    errors : ndarray of int
        Each hypothesis's number of training errors.
    log_prior : ndarray
        The natural log of each hypothesis's prior probability. The probabilities sum to 1.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> listed = bn.Stumps().tally([[1.0], [2.0], [3.0]], ["no", "yes", "yes"]).as_list()
    >>> listed.hypothesis(int(listed.errors.argmin()))
    x[0] <= 1.5 -> no
    """

    errors: Ints
    log_prior: Floats

    @abstractmethod
    def hypothesis(self, index: int) -> Hypothesis:
        """Return the hypothesis at a position of the list."""

    def as_list(self) -> ListedTally:
        """Return the tally itself, which is a list."""
        return self

    def weighted_mass(self, X: TableLike, weights: Floats) -> Floats:
        """Turn weights of shape (r, hypotheses) into each label's mass, as in `label_mass`."""
        weighted = np.flatnonzero(weights.any(axis=0)).tolist()
        mass = np.zeros(())
        for index in weighted or [0]:  # With no weight at all, one hypothesis gives the shape.
            second = self.labels.encode(self.hypothesis(index)(X))
            gives_label = np.column_stack([~second, second])
            mass = mass + np.multiply.outer(weights[:, index], gives_label)
        return mass

    def positives(self) -> Ints:
        """Count, for each hypothesis, the training rows to which it gives the second label."""
        hypotheses = map(self.hypothesis, range(len(self.errors)))
        predictions = (self.labels.encode(h(self.rows)) for h in hypotheses)
        return np.array([np.count_nonzero(second) for second in predictions])

    def log_share(self) -> Floats:
        """Return each hypothesis's log prior probability among those with as many errors."""
        slots = self.slots()
        rough = self.log_prior - self.spectrum.log_masses[slots]
        # A log prior as low as -1e17 has no digits left for the number of hypotheses that share it.
        rough_totals = np.bincount(slots, np.exp(rough))
        return rough - np.log(rough_totals)[slots]

    def share(self) -> Floats:
        """Return each hypothesis's prior probability among those with as many errors."""
        return np.exp(self.log_share())

    def slots(self) -> Ints:
        """Return each hypothesis's place in the spectrum's counts; any place if it has no mass."""
        counts = self.spectrum.counts
        if self.spectrum.m > SPARSE_ROWS_EACH * len(self.errors):
            return np.minimum(np.searchsorted(counts, self.errors), len(counts) - 1)
        slot_of_count = np.zeros(self.spectrum.m + 1, np.intp)
        slot_of_count[counts] = np.arange(len(counts))
        return slot_of_count[self.errors]

    def label_mass(self, X: TableLike, q: Floats) -> Floats:
        """Spread each count's weight over its hypotheses, a few weightings at a time."""
        share = self.share()
        step = max(1, _BATCH_CELLS // len(self.errors))
        masses = []
        for start in range(0, len(q), step):
            weights = q[start : start + step, self.errors] * share
            masses.append(self.weighted_mass(X, weights))
        return np.concatenate(masses)

    def sample_indices(self, counts: Ints, rng: np.random.Generator) -> Ints:
        """Draw positions in the list from the prior given each k in `counts`."""
        # One comparison rules out most of a long list.
        members = np.flatnonzero(self.errors <= np.max(counts, initial=0))
        members = members[np.isin(self.errors[members], counts)]
        members = members[self.log_prior[members] > -np.inf]

        # Once they are sorted by their errors, each k owns one range of the members.
        members = members[np.argsort(self.errors[members], kind="stable")]
        errors = self.errors[members]
        first = np.searchsorted(errors, counts)
        end = np.searchsorted(errors, counts, side="right")
        unattained = np.asarray(counts)[first == end]
        if len(unattained):
            raise ValueError(f"No hypothesis makes {unattained[0]} errors.")

        slots = np.searchsorted(self.spectrum.counts, errors)
        shares = np.exp(self.log_prior[members] - self.spectrum.log_masses[slots])
        return members[draw_between(shares, first, end, rng)]

    def hypotheses(self, indices: Ints) -> list[Hypothesis]:
        """Return the hypotheses at these positions, building each only once."""
        built = {index: self.hypothesis(index) for index in set(indices.tolist())}
        return [built[index] for index in indices.tolist()]

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw hypotheses from the prior given each k in `counts`."""
        return self.hypotheses(self.sample_indices(counts, rng))

    def best_index(self, k: int) -> int:
        """Return the first position with `k` errors and the largest prior."""
        members = np.flatnonzero(self.errors == k)
        if not len(members):
            raise ValueError(f"No hypothesis makes {k} errors.")
        return int(members[np.argmax(self.log_prior[members])])

    def best(self, k: int) -> Hypothesis:
        """Return the first hypothesis with `k` errors and the largest prior."""
        return self.hypothesis(self.best_index(k))

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        title, facts = super()._summary()
        return title, [("hypotheses", f"{len(self.errors):,}"), *facts]


class _OwnList(ListedTally):
    """A user's own tally, seen through its `errors`, `log_prior` and `hypothesis`."""

    def __init__(self, tally: Any) -> None:
        self._tally = tally
        self.spectrum = tally.spectrum
        self.labels = getattr(tally, "labels", None)  # type: ignore[assignment]
        self.rows = getattr(tally, "rows", None)
        self.errors = np.asarray(tally.errors)
        self.log_prior = log_normalise(np.asarray(tally.log_prior, dtype=float))

    @classmethod
    def of(cls, tally: Any) -> ListedTally | None:
        """Return the list, if the tally has one that adds up to its spectrum."""
        spectrum = tally.spectrum
        try:
            listed = cls(tally)
            implied = Spectrum.from_errors(listed.errors, spectrum.m, listed.log_prior)
            complete = callable(tally.hypothesis) and listed.log_prior.shape == listed.errors.shape
        except (AttributeError, TypeError, ValueError):  # These names may mean something else.
            return None
        if not (complete and spectrum.discrete and np.array_equal(implied.counts, spectrum.counts)):
            return None
        return listed if np.allclose(implied.log_masses, spectrum.log_masses) else None

    def hypothesis(self, index: int) -> Hypothesis:
        """Return the hypothesis at a position of the list."""
        return self._tally.hypothesis(index)


def need_list(tally: Tally, purpose: str) -> ListedTally:
    """Return a tally as a list of hypotheses, or refuse one that is not."""
    listed = tally.as_list()
    if listed is None:
        raise ValueError(
            f"{purpose} needs a class that is a list, such as Columns, Predictors or Stumps, and "
            "this one is too large or is continuous. Use error_distribution, top or sample. Your "
            "own tally is a list if it has errors, log_prior and hypothesis(index) that agree with "
            "its spectrum."
        )
    return listed


def listed_name(names: Sequence[Hashable] | None, index: int) -> str:
    """Return how a hypothesis prints that is known only by its name or its position."""
    key = index if names is None else names[index]
    return key if isinstance(key, str) else f"h[{key}]"


def check_tally(tally: Any) -> Tally:
    """Return `tally`, or explain how to make one."""
    if not isinstance(tally, Tally):
        raise TypeError(
            f"tally must be a Tally, got {type(tally).__name__}. Make one from a class, as in "
            "bn.Stumps().tally(X, y), or from counts with bn.tally_errors."
        )
    return tally


def has_rows(tally: Tally) -> bool:
    """Return whether a tally knows its training rows, and not just error counts."""
    return getattr(tally, "labels", None) is not None


def need_rows(tally: Tally, purpose: str) -> None:
    """Refuse a tally of counts alone."""
    if not has_rows(tally):
        raise ValueError(
            f"{purpose} needs rows, but this tally holds error counts alone. Tally the rows with "
            "a class such as Columns or Stumps."
        )
