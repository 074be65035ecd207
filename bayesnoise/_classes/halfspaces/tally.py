"""The tally of half-spaces: an estimated spectrum, and some draws at each error count."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.numerics import log
from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._classes.halfspaces.hypothesis import Design, HalfSpace
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Estimate, Hypothesis, Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table

# The standard error of the evidence, relative to itself. It is 1 if a single run has it all.
_MOST_DISAGREEMENT = 0.6


@dataclass(frozen=True, eq=False, repr=False)
class HalfSpaceTally(Tally):
    """Draws from the prior given k, for the k up to about m / 2. Their negations serve the rest.

    `draws[edges[g]:edges[g + 1]]` is group g. Each count of the spectrum has a group in `groups`,
    and `negated` says whether it takes that group's negations, with probability 0, 1/2 or 1.
    """

    spectrum: Spectrum
    labels: Labels
    rows: Table
    design: Design
    draws: NDArray[np.float32]
    edges: Ints
    groups: Ints
    negated: Floats
    coldest: float

    def label_mass(self, X: TableLike, q: Floats) -> Floats:
        """Let each count's draws share its weight equally."""
        matrix = self.design.matrix(self.rows.schema.read(X))
        weights, sizes = q[:, self.spectrum.counts], np.diff(self.edges)
        kept, turned = np.zeros((2, len(sizes), len(q)))
        np.add.at(kept, self.groups, (weights * (1 - self.negated)).T)
        np.add.at(turned, self.groups, (weights * self.negated).T)
        used = (kept + turned).any(axis=1)
        mass = np.zeros((len(q), len(matrix), 2))
        if not used.any():
            return mass
        draws, sizes = self.draws[np.repeat(used, sizes)], sizes[used]
        kept, turned = kept[used] / sizes[:, None], turned[used] / sizes[:, None]
        starts = np.cumsum(sizes) - sizes
        for block, positive in positive_sides(matrix, draws):
            second = np.add.reduceat(positive.view(np.uint8), starts, axis=1, dtype=np.uint32)
            votes = np.stack([sizes - second, second]).astype(float)
            mass[:, block] = (votes @ kept + votes[::-1] @ turned).T
        # A row at the origin gets the first label from a half-space and from its negation.
        mass[:, ~matrix.any(axis=1)] = weights.sum(axis=1)[:, None, None] * [1, 0]
        return mass

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Pick among the stored draws, so that a large sample has repeats."""
        counts = np.asarray(counts)
        if (absent := ~np.isin(counts, self.spectrum.counts)).any():
            raise ValueError(f"No half-space that was drawn makes {counts[absent][0]} errors.")
        slots = np.searchsorted(self.spectrum.counts, counts)
        groups = self.groups[slots]
        weights = self.draws[rng.integers(self.edges[groups], self.edges[groups + 1])].astype(float)
        weights[rng.random(len(slots)) < self.negated[slots]] *= -1
        return [HalfSpace(self.design, self.labels.classes, row) for row in weights]

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        """Give all the mass to each column that varies, since no weight is ever exactly 0."""
        used = set(self.design.features)
        return {f.key: float(q.sum()) * (f.key in used) for f in self.rows.schema.fields}

    def caution(self, q: Floats) -> str | None:
        """Warn if the runs disagree about the mass where `q` lies."""
        counts, log_masses = self.spectrum.counts, self.spectrum.log_masses
        log_weights = log(q[counts] / q.sum()) - log_masses
        shares = [
            np.exp(run.log_mass[counts] + log_weights).sum() for run in self.spectrum.replicates
        ]
        if np.std(shares, ddof=1) / math.sqrt(len(shares)) > _MOST_DISAGREEMENT:
            return (
                "This rule needs a colder part of the spectrum than the half-space sampler "
                f"resolved: one of its {len(shares)} runs holds {max(shares) / sum(shares):.0%} of "
                "the evidence. Raise particles in HalfSpaces, or raise lam."
            )
        return None

    def _estimates(self) -> list[Estimate]:
        return [Estimate(self.spectrum, 0.0, self.coldest)]


def positive_sides(
    matrix: Floats, draws: NDArray[Any]
) -> Iterator[tuple[slice, NDArray[np.bool_]]]:
    """Yield blocks of rows, each with whether every draw gives those rows the second label."""
    weights, step = draws.astype(float).T, max(16, 2**19 // len(draws))
    for start in range(0, len(matrix), step):
        block = slice(start, start + step)
        yield block, matrix[block] @ weights > 0
