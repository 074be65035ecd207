"""The tally of a mixture.

With weights pi_c, the spectrum is w(k) = sum over c of pi_c w_c(k). Given k, class c has the
probability pi_c w_c(k) / w(k), so each question about the mixture is put to its classes with those
shares of q, and the answers add up.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._classes.mixture.members import Member, MixtureRows, rows_for
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Estimate, Hypothesis, ListedTally, Tally, need_list
from bayesnoise._inputs.table import Table

# Doubts about a class with less of the posterior than this are not passed on.
_LEAST_SHARE = 0.01
# A mixture is only as independent of the rows as its least independent class.
_LEAST_INDEPENDENT_FIRST = ("fitted", "promised", "fixed")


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
        self.parts = parts
        self._log_weights = log_weights
        self.labels = next(iter(parts.values())).labels
        spectra = [part.spectrum for part in parts.values()]
        self.spectrum = _mix(spectra, log_weights)
        self.rows = _shared_rows(parts)
        # The probability of each class given k, at the counts of the spectrum.
        log_w = np.array([spectrum.log_mass[self.spectrum.counts] for spectrum in spectra])
        log_joint = log_w + log_weights[:, None]
        self._shares = np.exp(log_joint - logsumexp(log_joint, axis=0))

    def _split(self, q: Floats) -> Iterator[tuple[str, Tally, Floats]]:
        """Yield each class's name, its tally, and its own part of `q`."""
        for (name, part), share in zip(self.parts.items(), self._shares, strict=True):
            yield name, part, q * self.spectrum.spread_out(share)

    def label_mass(self, X: TableLike, q: Floats) -> Floats:
        """Add the masses that the classes give each label."""
        split = list(self._split(q))
        weighted = [(name, part, own) for name, part, own in split if own.any()]
        mass = np.zeros(())
        for name, part, own in weighted or split[:1]:  # With no weight, one class gives the shape.
            mass = mass + part.label_mass(rows_for(name, X), own)
        return mass

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Draw a class given each k, and then a hypothesis from it."""
        counts = np.asarray(counts)
        edges = np.cumsum(self._shares[:, self._slots(counts)], axis=0)
        points = rng.random(len(counts)) * edges[-1]
        chosen = np.count_nonzero(points >= edges, axis=0)

        drawn: dict[int, Hypothesis] = {}
        for index, (name, part) in enumerate(self.parts.items()):
            places = np.flatnonzero(chosen == index)
            if len(places):
                members = [Member(name, h) for h in part.sample(counts[places], rng)]
                drawn.update(zip(places.tolist(), members, strict=True))
        return [drawn[place] for place in range(len(counts))]

    def best(self, k: int) -> Hypothesis:
        """Return the hypothesis with `k` errors and the largest prior, from the earliest class."""
        if not self.spectrum.discrete:
            return super().best(k)
        self._slots(np.array([k]))  # This refuses a count that no class attains.
        log_largest = [_log_largest(part.spectrum)[k] for part in self.parts.values()]
        name = list(self.parts)[np.argmax(self._log_weights + log_largest)]
        return Member(name, self.parts[name].best(k))

    def _slots(self, counts: Ints) -> Ints:
        """Return the places of some counts in the spectrum."""
        absent = ~np.isin(counts, self.spectrum.counts)
        if absent.any():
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
        return _joined(cautions) or None

    def _estimates(self) -> list[Estimate]:
        estimates = []
        for part, log_weight in zip(self.parts.values(), self._log_weights, strict=True):
            if log_weight == -np.inf:
                continue
            for estimate in part._estimates():
                estimates.append(estimate._replace(log_weight=estimate.log_weight + log_weight))
        return estimates

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        title, facts = super()._summary()
        return title, [("classes", "\n".join(self.parts)), *facts]


class ListedMixtureTally(MixtureTally, ListedTally):
    """A mixture of lists, which is the list of their hypotheses, one class after another."""

    def __init__(self, parts: dict[str, Tally], log_weights: Floats) -> None:
        super().__init__(parts, log_weights)
        self._lists = [(name, need_list(part, name)) for name, part in parts.items()]
        sizes = [len(part.errors) for _, part in self._lists]
        self._starts = np.cumsum([0, *sizes])
        self.errors = np.concatenate([part.errors for _, part in self._lists])
        self.log_prior = np.concatenate([part.log_prior for _, part in self._lists])
        self.log_prior += np.repeat(log_weights, sizes)

    def hypothesis(self, index: int) -> Hypothesis:
        """Return the hypothesis at a position of the joined list."""
        place = np.searchsorted(self._starts, index, side="right") - 1
        name, part = self._lists[place]
        return Member(name, part.hypothesis(int(index - self._starts[place])))

    def weighted_mass(self, X: TableLike, weights: Floats) -> Floats:
        """Give each class its stretch of the weights."""
        stretches = np.split(weights, self._starts[1:-1], axis=1)
        mass = np.zeros(())
        for (name, part), own in zip(self._lists, stretches, strict=True):
            mass = mass + part.weighted_mass(rows_for(name, X), own)
        return mass

    def positives(self) -> Ints:
        """Join the classes' counts of rows with the second label."""
        return np.concatenate([part.positives() for _, part in self._lists])


def _mix(spectra: list[Spectrum], log_weights: Floats) -> Spectrum:
    """Return the spectrum sum over c of pi_c w_c(k). A class with no weight has no say in it."""
    weighted = np.isfinite(log_weights)
    spectra = list(compress(spectra, weighted))
    log_weights = log_weights[weighted]

    log_joint = log_weights[:, None] + [spectrum.log_mass for spectrum in spectra]
    stances = [spectrum.independence for spectrum in spectra]
    mixed = Spectrum.from_log_mass(
        logsumexp(log_joint, axis=0),
        exact=all(spectrum.exact for spectrum in spectra),
        independence=min(stances, key=_LEAST_INDEPENDENT_FIRST.index),
        remedy=_joined(spectrum.remedy for spectrum in spectra),
        replicates=_mix_replicates(spectra, log_weights),
    )
    if not all(spectrum.discrete for spectrum in spectra):
        return mixed
    return replace(mixed, _largest=partial(_heaviest, spectra, log_weights, mixed.counts))


def _mix_replicates(spectra: list[Spectrum], log_weights: Floats) -> tuple[Spectrum, ...]:
    """Mix the first run of every estimated class, then the second, and so on."""
    runs_each = [len(spectrum.replicates) for spectrum in spectra if spectrum.replicates]
    replicates = []
    for run in range(min(runs_each, default=0)):
        # An exact class is the same in every run.
        of_run = [each.replicates[run] if each.replicates else each for each in spectra]
        replicates.append(_mix(of_run, log_weights))
    return tuple(replicates)


def _heaviest(spectra: list[Spectrum], log_weights: Floats, counts: Ints) -> Floats:
    """Return the log prior of the heaviest hypothesis of any class, at each count."""
    by_class = log_weights[:, None] + [_log_largest(spectrum) for spectrum in spectra]
    return by_class.max(axis=0)[counts]


def _joined(sentences: Iterable[str | None]) -> str:
    """Join the classes' messages, each only once."""
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _shared_rows(parts: dict[str, Tally]) -> Table | MixtureRows:
    """Return one table if all the classes read the rows alike, and else each class's own form."""
    rows = {name: part.rows for name, part in parts.items()}
    first = next(iter(parts.values()))
    if all(isinstance(own, Table) and own.schema == first.rows.schema for own in rows.values()):
        return first.rows
    return MixtureRows(rows, first.spectrum.m)


def _log_largest(spectrum: Spectrum) -> Floats:
    """Return the log prior of one class's heaviest hypothesis, for every k = 0..m."""
    if spectrum.log_largest is None:
        return np.full(spectrum.m + 1, -np.inf)
    return spectrum.spread_out(spectrum.log_largest, -np.inf)
