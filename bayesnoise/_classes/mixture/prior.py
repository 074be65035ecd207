"""The class `Mixture`: its members, their names and their weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Floats, LabelsLike, Seed, TableLike
from bayesnoise._classes.mixture.prepared import PreparedMixture
from bayesnoise._classes.mixture.tally import ListedMixtureTally, MixtureTally
from bayesnoise._core.conditional import Prepared, prepare
from bayesnoise._core.tally import HypothesisClass, Tally, has_rows
from bayesnoise._inputs.dask import is_dask_frame
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.prior import read_log_prior

# A class whose repr is longer than this is named by its type.
_LONGEST_NAME = 60


class Mixture:
    """A prior that first draws a class, and then a hypothesis from that class.

    The posterior's `class_probabilities` are proportional to each weight times the evidence of its
    class, so the data chooses among them. The mixture is exact if all its classes are, and allows
    MDL (equation 1) if they are all discrete. A hypothesis that lies in two classes counts as two.

    Parameters
    ----------
    classes : sequence or mapping of hypothesis classes
        Any objects with a `tally` method that take the same X. A mapping gives them names.
    weights : array-like or mapping, optional
        The prior weight of each class, up to a constant. Equal by default.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> either = bn.Mixture({"stump": bn.Stumps(), "line": bn.HalfSpaces()})
    >>> post = bn.full_bayes(either.tally(X, X[:, 0] > X[:, 1], rng=0))
    >>> post.class_probabilities.idxmax()
    'line'
    """

    def __init__(
        self,
        classes: Iterable[HypothesisClass] | Mapping[str, HypothesisClass],
        weights: Any = None,
    ) -> None:
        if not isinstance(classes, Iterable):
            raise TypeError(f"classes must be a list of classes, as in [{classes!r}].")
        members = tuple(classes.values() if isinstance(classes, Mapping) else classes)
        if not members:
            raise ValueError("classes is empty. Give at least one hypothesis class.")
        for member in members:
            if isinstance(member, type) or not isinstance(member, HypothesisClass):
                raise TypeError(
                    f"classes must hold objects with a tally method, such as bn.Trees(), but has "
                    f"{member!r}. Fitted models go in bn.Predictors."
                )
        given = list(classes) if isinstance(classes, Mapping) else list(map(_name, members))
        names = distinct_names(map(str, given))
        self._classes = dict(zip(names, members, strict=True))
        self._log_weights = read_log_prior(
            weights, None, len(members), names=given, name="weights", of="classes"
        )

    @property
    def classes(self) -> dict[str, HypothesisClass]:
        """The classes by name."""
        return dict(self._classes)

    @property
    def weights(self) -> Floats:
        """The prior probability of each class."""
        return np.exp(self._log_weights)

    def tally(self, X: TableLike, y: LabelsLike, *, rng: Seed = None) -> MixtureTally:
        """Tally each class on these rows, and mix the spectra."""
        generator = np.random.default_rng(rng)
        if is_dask_frame(X) and is_dask_frame(y):
            y = Labels.read(y, X)  # Once, so that all the classes see one order of the rows.
        parts = {name: member.tally(X, y, rng=generator) for name, member in self._classes.items()}
        for name, part in parts.items():
            if not isinstance(part, Tally) or not has_rows(part):
                raise TypeError(f"The tally method of {name} must return a Tally with labels.")
        if all(part.as_list() is not None for part in parts.values()):
            return ListedMixtureTally(parts, self._log_weights)
        return MixtureTally(parts, self._log_weights)

    def prepare(self, X: TableLike, classes: NDArray[Any]) -> Prepared:
        """Prepare each class on these rows, for `given`."""
        parts = {name: prepare(member, X, classes) for name, member in self._classes.items()}
        return PreparedMixture(parts, self._log_weights)

    def __repr__(self) -> str:
        pairs = zip(self._classes, self.weights, strict=True)
        terms = " + ".join(f"{weight:.3g} {name}" for name, weight in pairs)
        return f"Mixture({terms})"


def _name(member: HypothesisClass) -> str:
    """Return a class's repr if that is short and says something, and else its type's name."""
    text = repr(member)
    readable = len(text) <= _LONGEST_NAME and "\n" not in text and " at 0x" not in text
    return text if readable else type(member).__name__


def distinct_names(names: Iterable[str]) -> Iterator[str]:
    """Add a number to each name that repeats an earlier one."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}"
