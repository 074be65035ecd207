"""A prior over classes.

With weights pi_c, the spectrum is w(k) = sum over c of pi_c w_c(k). Given k, class c has the
probability pi_c w_c(k) / w(k), so each question about the mixture is put to its classes with those
shares of q, and the answers add up.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayesnoise._base.types import Bools, Floats, Ints, LabelsLike, Seed, TableLike
from bayesnoise._classes.lists import draw_indices
from bayesnoise._core.conditional import Conditional, Prepared, prepare
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import (
    Estimate,
    Hypothesis,
    HypothesisClass,
    ListedTally,
    Tally,
    has_rows,
    need_list,
)
from bayesnoise._inputs.dask import is_dask_frame
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.prior import read_log_prior
from bayesnoise._inputs.table import Table

# Doubts about a class with less of the posterior than this are not passed on.
_LEAST_SHARE = 0.01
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
        self._classes = dict(zip(distinct_names(map(str, given)), members, strict=True))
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
        listed = all(part._listed is not None for part in parts.values())
        return (ListedMixtureTally if listed else MixtureTally)(parts, self._log_weights)

    def prepare(self, X: TableLike, classes: NDArray[Any]) -> Prepared:
        """Prepare each class on these rows, for `given`."""
        parts = {name: prepare(member, X, classes) for name, member in self._classes.items()}
        return PreparedMixture(parts, self._log_weights)

    def __repr__(self) -> str:
        pairs = zip(self._classes, self.weights, strict=True)
        return f"Mixture({' + '.join(f'{weight:.3g} {name}' for name, weight in pairs)})"


@dataclass(frozen=True, eq=False)
class MixtureRows:
    """The training rows, in the form in which each class keeps them."""

    parts: dict[str, Any]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows


@dataclass(frozen=True, repr=False)
class Member:
    """A hypothesis with the name of its class. It has the hypothesis's other attributes too."""

    component: str
    hypothesis: Hypothesis

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""
        return self.hypothesis(_rows_for(self.component, X))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "hypothesis":  # Unpickling asks before it is set.
            raise AttributeError(name)
        return getattr(self.hypothesis, name)

    def __repr__(self) -> str:
        return str(self.hypothesis)


class MixtureTally(Tally):
    """The tallies of several classes, by name in `parts`, under one spectrum."""

    def __init__(self, parts: dict[str, Tally], log_weights: Floats) -> None:
        self.parts, self._log_weights = parts, log_weights
        self.labels = next(iter(parts.values())).labels
        spectra = [part.spectrum for part in parts.values()]
        self.spectrum = _mix(spectra, log_weights)
        self.rows = _shared_rows(parts)
        # The probability of each class given k, at the counts of the spectrum.
        joint = np.array([spectrum.log_mass[self.spectrum.counts] for spectrum in spectra])
        joint += log_weights[:, None]
        self._shares = np.exp(joint - logsumexp(joint, axis=0))

    def _split(self, q: Floats) -> Iterator[tuple[str, Tally, Floats]]:
        for (name, part), share in zip(self.parts.items(), self._shares, strict=True):
            yield name, part, q * self.spectrum.spread_out(share)

    def label_mass(self, X: TableLike, q: Floats) -> Floats:
        """Add the masses that the classes give each label."""
        split = list(self._split(q))
        needed = [entry for entry in split if entry[2].any()] or split[:1]
        masses = (part.label_mass(_rows_for(name, X), own) for name, part, own in needed)
        return sum(masses, np.zeros(()))

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw a class given each k, and then a hypothesis from it."""
        counts = np.asarray(counts)
        edges = np.cumsum(self._shares[:, self._slots(counts)], axis=0)
        chosen = (rng.random(len(counts)) * edges[-1] >= edges).sum(axis=0)
        drawn: dict[int, Hypothesis] = {}
        for index, (name, part) in enumerate(self.parts.items()):
            if len(places := np.flatnonzero(chosen == index)):
                members = (Member(name, h) for h in part.sample(counts[places], rng))
                drawn.update(zip(places.tolist(), members, strict=True))
        return [drawn[place] for place in range(len(counts))]

    def best(self, k: int) -> Hypothesis:
        """Return the hypothesis with `k` errors and the largest prior, from the earliest class."""
        if not self.spectrum.discrete:
            return super().best(k)
        self._slots(np.array([k]))
        largest = [_log_largest(part.spectrum)[k] for part in self.parts.values()]
        name = list(self.parts)[np.argmax(self._log_weights + largest)]
        return Member(name, self.parts[name].best(k))

    def _slots(self, counts: Ints) -> Ints:
        if (absent := ~np.isin(counts, self.spectrum.counts)).any():
            raise ValueError(f"No hypothesis makes {counts[absent][0]} errors.")
        return np.searchsorted(self.spectrum.counts, counts)

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        """Add each column's mass over the classes."""
        total: dict[Hashable, float] = {}
        for _, part, own in self._split(q):
            for key, mass in part.feature_mass(own).items():
                total[key] = total.get(key, 0.0) + mass
        return total

    def class_mass(self, q: Floats) -> dict[str, float]:
        """Return each class's part of `q`."""
        return {name: float(own.sum()) for name, _, own in self._split(q)}

    def caution(self, q: Floats) -> str | None:
        """Pass on the warnings of the classes that matter under `q`."""
        cautions = [
            part.caution(own / own.sum())
            for _, part, own in self._split(q)
            if own.sum() > _LEAST_SHARE * q.sum()
        ]
        return " ".join(dict.fromkeys(filter(None, cautions))) or None

    def _estimates(self) -> list[Estimate]:
        return [
            estimate._replace(log_weight=estimate.log_weight + log_weight)
            for part, log_weight in zip(self.parts.values(), self._log_weights, strict=True)
            if log_weight > -np.inf
            for estimate in part._estimates()
        ]

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        title, facts = super()._summary()
        return title, [("classes", "\n".join(self.parts)), *facts]


class ListedMixtureTally(MixtureTally, ListedTally):
    """A mixture of lists, which is the list of their hypotheses, one class after another."""

    def __init__(self, parts: dict[str, Tally], log_weights: Floats) -> None:
        super().__init__(parts, log_weights)
        self._lists = [(name, need_list(part, name)) for name, part in parts.items()]
        self._starts = np.cumsum([0] + [len(part.errors) for _, part in self._lists])
        self.errors = np.concatenate([part.errors for _, part in self._lists])
        self.log_prior = np.concatenate([part.log_prior for _, part in self._lists])
        self.log_prior += np.repeat(log_weights, np.diff(self._starts))

    def hypothesis(self, index: int) -> Hypothesis:
        """Return the hypothesis at a position of the joined list."""
        place = np.searchsorted(self._starts, index, side="right") - 1
        name, part = self._lists[place]
        return Member(name, part.hypothesis(int(index - self._starts[place])))

    def weighted_mass(self, X: TableLike, weights: Floats) -> Floats:
        """Give each class its stretch of the weights."""
        pairs = zip(self._lists, np.split(weights, self._starts[1:-1], axis=1), strict=True)
        masses = (part.weighted_mass(_rows_for(name, X), own) for (name, part), own in pairs)
        return sum(masses, np.zeros(()))

    def positives(self) -> Ints:
        """Join the classes' counts of rows with the second label."""
        return np.concatenate([part.positives() for _, part in self._lists])


class PreparedMixture(Prepared):
    """Several classes on the same rows, by name in `parts`."""

    def __init__(self, parts: dict[str, Prepared], log_weights: Floats) -> None:
        self.parts, self._log_weights = parts, log_weights
        first = next(iter(parts.values()))
        self.classes = first.classes
        self.rows = MixtureRows({name: part.rows for name, part in parts.items()}, first.m)

    def read(self, X: TableLike) -> MixtureRows:
        """Let each class read new rows in its own way."""
        parts = {name: part.read(_rows_for(name, X)) for name, part in self.parts.items()}
        return MixtureRows(parts, len(next(iter(parts.values()))))

    def condition(self, loglik: Floats) -> MixtureConditional:
        """Condition each class, and share the posterior out by weight times evidence."""
        parts = {name: part.condition(loglik) for name, part in self.parts.items()}
        joint = [
            [log_weight, *part._evidence_terms()]
            for log_weight, part in zip(self._log_weights, parts.values(), strict=True)
        ]
        best = max(joint, key=math.fsum)
        if not math.isfinite(math.fsum(best)):
            return MixtureConditional(
                self, loglik, math.fsum(best), best, parts, np.ones(len(parts))
            )

        def gap(terms: list[float]) -> float:
            """Subtract exactly, since the classes may share a huge penalty."""
            return math.fsum([*terms, *(-term for term in best)])

        for terms in joint:
            if gap(terms) > 0:
                best = terms
        shares = np.exp([gap(terms) for terms in joint])
        terms = [*best, math.log(shares.sum())]
        shares /= shares.sum()
        return MixtureConditional(self, loglik, math.fsum(terms), terms, parts, shares)

    def _identity(self) -> Iterator[Any]:
        yield self._log_weights.astype(np.float32)
        yield from (part.fingerprint for part in self.parts.values())


@dataclass(frozen=True, eq=False, repr=False)
class MixtureConditional(Conditional):
    """The posterior within each class, and each class's share."""

    _terms: list[float]
    _parts: dict[str, Conditional]
    _shares: Floats

    @property
    def probabilities(self) -> Floats:
        """The posterior probability of each hypothesis, one class after another."""
        pairs = zip(self._shares, self._parts.values(), strict=True)
        return np.concatenate([share * part.probabilities for share, part in pairs])

    def label_mass(self, X: TableLike) -> Floats:
        """Average the classes' votes."""
        pairs = zip(self._shares, self._parts.items(), strict=True)
        masses = [
            share * part.label_mass(_rows_for(name, X)) for share, (name, part) in pairs if share
        ]
        return np.sum(masses, axis=0)

    def draw(self, n: int, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw a class, and then a hypothesis from it."""
        drawn: dict[int, Hypothesis] = {}
        for name, places in self._draw_classes(n, rng):
            members = (Member(name, h) for h in self._parts[name].draw(len(places), rng))
            drawn.update(zip(places.tolist(), members, strict=True))
        return [drawn[place] for place in range(n)]

    def draw_labels(self, n: int, rng: np.random.Generator) -> Bools:
        """Draw a class, and then h(X) from it."""
        labels = np.empty((n, self.prepared.m), bool)
        for name, places in self._draw_classes(n, rng):
            labels[places] = self._parts[name].draw_labels(len(places), rng)
        return labels

    def _draw_classes(self, n: int, rng: np.random.Generator) -> Iterator[tuple[str, Ints]]:
        """Yield each class that is drawn, with the places of its draws."""
        chosen = draw_indices(self._shares, n, rng)
        for index, name in enumerate(self._parts):
            if len(places := np.flatnonzero(chosen == index)):
                yield name, places

    def _evidence_terms(self) -> list[float]:
        return self._terms

    def _facts(self) -> list[tuple[str, Any]]:
        pairs = zip(self._parts, self._shares, strict=True)
        return [("classes", "\n".join(f"{share:.3f}  {name}" for name, share in pairs))]


def _mix(spectra: list[Spectrum], log_weights: Floats) -> Spectrum:
    held = np.isfinite(log_weights)
    spectra, shifts = [spectra[c] for c in np.flatnonzero(held)], log_weights[held]
    stances = {spectrum.independence for spectrum in spectra}
    runs = min((len(s.replicates) for s in spectra if s.replicates), default=0)
    mixed = Spectrum.from_log_mass(
        logsumexp(shifts[:, None] + [spectrum.log_mass for spectrum in spectra], axis=0),
        exact=all(spectrum.exact for spectrum in spectra),
        independence=next(s for s in ("fitted", "promised", "fixed") if s in stances),
        remedy=" ".join(dict.fromkeys(s.remedy for s in spectra if s.remedy)),
        replicates=tuple(
            _mix([s.replicates[run] if s.replicates else s for s in spectra], shifts)
            for run in range(runs)
        ),
    )
    if not all(spectrum.discrete for spectrum in spectra):
        return mixed
    return replace(mixed, _largest=partial(_heaviest, spectra, shifts, mixed.counts))


def _heaviest(spectra: list[Spectrum], log_weights: Floats, counts: Ints) -> Floats:
    return np.max(log_weights[:, None] + list(map(_log_largest, spectra)), axis=0)[counts]


def _shared_rows(parts: dict[str, Tally]) -> Table | MixtureRows:
    first, *others = (part.rows for part in parts.values())
    if all(isinstance(rows, Table) and rows.schema == first.schema for rows in (first, *others)):
        return first
    n_rows = next(iter(parts.values())).spectrum.m
    return MixtureRows({name: part.rows for name, part in parts.items()}, n_rows)


def _log_largest(spectrum: Spectrum) -> Floats:
    if spectrum.log_largest is None:
        return np.full(spectrum.m + 1, -np.inf)
    return spectrum.spread_out(spectrum.log_largest, -np.inf)


def _rows_for(name: str, X: TableLike) -> Any:
    return X.parts[name] if isinstance(X, MixtureRows) else X


def _name(member: HypothesisClass) -> str:
    text = repr(member)
    readable = len(text) <= _LONGEST_NAME and "\n" not in text and " at 0x" not in text
    return text if readable else type(member).__name__


def distinct_names(names: Iterable[str]) -> Iterator[str]:
    """Add a number to each name that repeats an earlier one."""
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} #{seen[name]}"
