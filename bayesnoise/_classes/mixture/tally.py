"""The tally of a mixture.

With weights pi_c, the spectrum is w(k) = sum over c of pi_c w_c(k). Given k, class c has the
probability pi_c w_c(k) / w(k), so each question about the mixture is put to its classes with those
shares of q, and the answers add up.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._classes.mixture.members import Member, MixtureRows, rows_for
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import (
    Estimate,
    Hypothesis,
    ListedTally,
    Tally,
    need_list,
)
from bayesnoise._inputs.table import Table

# Doubts about a class with less of the posterior than this are not passed on.
_LEAST_SHARE = 0.01


class MixtureTally(Tally):
    """The tallies of several classes under one spectrum. `Mixture.tally` makes it.

    Attributes
    ----------
    parts : dict
        Each class's own `Tally`, by the name of the class.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> either = bn.Mixture({"any": bn.Stumps(), "bounded": bn.Stumps(bounds=(0, 4))})
    >>> tally = either.tally([[1], [2], [3]], [0, 1, 1])
    >>> tally.parts["any"].best(0)
    x[0] <= 1.5 -> 0
    """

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
        masses = (part.label_mass(rows_for(name, X), own) for name, part, own in needed)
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
        masses = (part.weighted_mass(rows_for(name, X), own) for (name, part), own in pairs)
        return sum(masses, np.zeros(()))

    def positives(self) -> Ints:
        """Join the classes' counts of rows with the second label."""
        return np.concatenate([part.positives() for _, part in self._lists])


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
