"""From the runs of the sampler to a tally."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesnoise._base.numerics import LN2, frozen
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.halfspaces.hypothesis import Design
from bayesnoise._classes.halfspaces.kernels import Singles
from bayesnoise._classes.halfspaces.smc import Run, anneal, coldest
from bayesnoise._classes.halfspaces.tally import HalfSpaceTally, positive_sides
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table


def estimate(
    design: Design,
    table: Table,
    labels: Labels,
    particles: int,
    streams: list[np.random.Generator],
    **facts: Any,
) -> HalfSpaceTally:
    """Run the sampler once for each stream, and average the spectra. `facts` describe the prior."""
    matrix = design.matrix(table)
    # Without an intercept, every half-space gives a row at the origin the first label.
    movable = matrix.any(axis=1)
    fixed_errors, rows = np.count_nonzero(labels.bits[~movable]), np.count_nonzero(movable)
    if not rows:
        raise ValueError("Every row of X is at the origin. Use intercept=True.")
    signed = matrix[movable] / np.abs(matrix[movable]).max(axis=1, keepdims=True)
    signed *= (np.where(labels.bits[movable], 1, -1) / np.linalg.norm(signed, axis=1))[:, None]
    runs = anneal(np.ascontiguousarray(signed.T, dtype=np.float32), particles, streams)

    draws, errors = _thin(runs, particles * len(runs), streams[0])
    # The sampler counts in single precision, which now and then puts a row on the wrong side.
    confirmed = _count_errors(matrix, labels, draws) == errors + fixed_errors
    folded, sizes = np.unique(errors[confirmed], return_counts=True)

    def unfold(log_masses: Floats, **more: Any) -> Spectrum:
        dense = np.full(len(table) + 1, -np.inf)
        for counts in (folded, rows - folded):
            np.logaddexp.at(dense, fixed_errors + counts, log_masses[folded] - LN2)
        return Spectrum.from_log_mass(dense, exact=False, **facts, **more)

    estimates = [run.log_masses() for run in runs]
    spectrum = unfold(logsumexp(estimates, axis=0), replicates=tuple(map(unfold, estimates)))
    counts = spectrum.counts - fixed_errors
    return HalfSpaceTally(
        spectrum,
        labels,
        table,
        design,
        draws=frozen(draws[confirmed]),
        edges=np.append(0, np.cumsum(sizes)),
        groups=np.searchsorted(folded, np.minimum(counts, rows - counts)),
        negated=(np.sign(2 * counts - rows) + 1) / 2,
        coldest=coldest(runs[0].rows),
    )


def _thin(runs: list[Run], most: int, rng: np.random.Generator) -> tuple[Singles, Ints]:
    """Keep a random few of the visits to each count, in order of count.

    A posterior spreads over more counts the further it is from the least, so that fewer draws at
    each of them give its vote the same precision.
    """
    errors = np.concatenate([counts for run in runs for counts in run.visited_counts])
    order = np.lexsort((rng.random(len(errors)), errors))
    _, starts, rank = np.unique(errors[order], return_index=True, return_inverse=True)
    kept = order[np.arange(len(order)) - starts[rank] < 4 * most / (4 + rank)]
    return np.concatenate([draws for run in runs for draws in run.visited])[kept], errors[kept]


def _count_errors(matrix: Floats, labels: Labels, draws: Singles) -> Ints:
    errors = np.zeros(len(draws), np.int64)
    for block, positive in positive_sides(matrix, draws):
        errors += (positive != labels.bits[block, None]).sum(axis=0, dtype=np.int32)
    return errors
