"""The tally of half-spaces: an estimated spectrum, and some draws at each error count.

Given its k errors, a half-space from any rule's posterior is one from the prior. So with the
posterior probability q[k] of each count, the vote for a label at x is

    sum over k of q[k] * (the share of the draws with k errors that give x that label).
"""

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
# A block of this many scores stays in the cache, and one of this many rows keeps BLAS efficient.
_BLOCK_CELLS = 2**19
_FEWEST_BLOCK_ROWS = 16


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
        weights = q[:, self.spectrum.counts]
        # Each group's weight under each weighting, for its draws as they are and when negated.
        kept = np.zeros((len(self.edges) - 1, len(q)))
        turned = np.zeros_like(kept)
        np.add.at(kept, self.groups, (weights * (1 - self.negated)).T)
        np.add.at(turned, self.groups, (weights * self.negated).T)
        used = (kept + turned).any(axis=1)
        mass = np.zeros((len(q), len(matrix), 2))
        if not used.any():
            return mass

        all_sizes = np.diff(self.edges)
        draws = self.draws[np.repeat(used, all_sizes)]
        sizes = all_sizes[used]
        starts = np.cumsum(sizes) - sizes
        kept_each = kept[used] / sizes[:, None]
        turned_each = turned[used] / sizes[:, None]
        for block, positive in positive_sides(matrix, draws):
            second = np.add.reduceat(positive.view(np.uint8), starts, axis=1, dtype=np.uint32)
            votes = np.stack([sizes - second, second]).astype(float)  # By label, row and group.
            mass[:, block] = (votes @ kept_each + votes[::-1] @ turned_each).T

        # A row at the origin gets the first label from a half-space and from its negation.
        at_origin = ~matrix.any(axis=1)
        mass[:, at_origin, 0] = weights.sum(axis=1, keepdims=True)
        mass[:, at_origin, 1] = 0
        return mass

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        """Pick among the stored draws, so that a large sample has repeats."""
        counts = np.asarray(counts)
        absent = ~np.isin(counts, self.spectrum.counts)
        if absent.any():
            raise ValueError(f"No half-space that was drawn makes {counts[absent][0]} errors.")
        slots = np.searchsorted(self.spectrum.counts, counts)
        groups = self.groups[slots]
        picks = rng.integers(self.edges[groups], self.edges[groups + 1])
        weights = self.draws[picks].astype(float)
        is_negated = rng.random(len(slots)) < self.negated[slots]
        weights[is_negated] *= -1
        return [HalfSpace(self.labels.classes, self.design, row) for row in weights]

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        """Give all the mass to each column that varies, since no weight is ever exactly 0."""
        used = set(self.design.features)
        total = float(q.sum())
        return {field.key: total if field.key in used else 0.0 for field in self.rows.schema.fields}

    def caution(self, q: Floats) -> str | None:
        """Warn if the runs disagree about the mass where `q` lies."""
        counts = self.spectrum.counts
        log_weights = log(q[counts] / q.sum()) - self.spectrum.log_masses
        # Each run's estimate of the evidence, over the pooled one.
        shares = [
            np.exp(run.log_mass[counts] + log_weights).sum() for run in self.spectrum.replicates
        ]
        standard_error = np.std(shares, ddof=1) / math.sqrt(len(shares))
        if standard_error > _MOST_DISAGREEMENT:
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
    weights = draws.astype(float).T
    step = max(_FEWEST_BLOCK_ROWS, _BLOCK_CELLS // len(draws))
    for start in range(0, len(matrix), step):
        block = slice(start, start + step)
        yield block, matrix[block] @ weights > 0
