"""From the runs of the sampler to a tally.

Each run estimates the prior mass of every folded count. Their mean is the spectrum, once each
folded count's mass is shared equally between k and m - k, and their differences show its error.
A few of the visits to each count are kept, as draws from the prior given that count.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayesnoise._base.numerics import LN2, frozen
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.halfspaces.hypothesis import Design
from bayesnoise._classes.halfspaces.kernels import Singles
from bayesnoise._classes.halfspaces.smc import Run, anneal, coldest
from bayesnoise._classes.halfspaces.tally import HalfSpaceTally, positive_sides
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table

# The number of draws that are kept has halved this many counts above the least.
_HALVING_RANK = 4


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
    rows = np.count_nonzero(movable)
    fixed_errors = np.count_nonzero(labels.bits[~movable])
    if not rows:
        raise ValueError("Every row of X is at the origin. Use intercept=True.")
    runs = anneal(_signed_rows(matrix[movable], labels.bits[movable]), particles, streams)

    draws, errors = _thin(runs, particles * len(runs), streams[0])
    # The sampler counts in single precision, which now and then puts a row on the wrong side.
    confirmed = _count_errors(matrix, labels, draws) == errors + fixed_errors
    folded, sizes = np.unique(errors[confirmed], return_counts=True)

    def unfold(log_masses: Floats, **more: Any) -> Spectrum:
        dense = np.full(len(table) + 1, -np.inf)
        log_halves = log_masses[folded] - LN2
        np.logaddexp.at(dense, fixed_errors + folded, log_halves)
        np.logaddexp.at(dense, fixed_errors + rows - folded, log_halves)
        return Spectrum.from_log_mass(dense, exact=False, **facts, **more)

    estimates = [run.log_masses() for run in runs]
    replicates = tuple(map(unfold, estimates))
    spectrum = unfold(logsumexp(estimates, axis=0), replicates=replicates)
    counts = spectrum.counts - fixed_errors
    side_of_half = np.sign(2 * counts - rows)
    return HalfSpaceTally(
        spectrum,
        labels,
        table,
        design,
        draws=frozen(draws[confirmed]),
        edges=np.append(0, np.cumsum(sizes)),
        groups=np.searchsorted(folded, np.minimum(counts, rows - counts)),
        negated=(side_of_half + 1) / 2,
        coldest=coldest(runs[0].rows),
    )


def _signed_rows(matrix: Floats, is_second: Bools) -> Singles:
    """Return the rows as columns of length 1, negated where the label is the first."""
    scaled = matrix / np.abs(matrix).max(axis=1, keepdims=True)  # Or the norm could overflow.
    signs = np.where(is_second, 1, -1)
    scaled *= (signs / np.linalg.norm(scaled, axis=1))[:, None]
    return np.ascontiguousarray(scaled.T, dtype=np.float32)


def _thin(runs: list[Run], most: int, rng: np.random.Generator) -> tuple[Singles, Ints]:
    """Keep a random few of the visits to each count, in order of count: `most` at the least.

    A posterior spreads over more counts the further it is from the least, so that fewer draws at
    each of them give its vote the same precision.
    """
    draws = np.concatenate([sweep for run in runs for sweep in run.visited])
    errors = np.concatenate([sweep for run in runs for sweep in run.visited_counts])
    order = np.lexsort((rng.random(len(errors)), errors))  # By count, and at random within one.
    _, starts, rank = np.unique(errors[order], return_index=True, return_inverse=True)
    place_in_count = np.arange(len(order)) - starts[rank]
    quota = _HALVING_RANK * most / (_HALVING_RANK + rank)
    kept = order[place_in_count < quota]
    return draws[kept], errors[kept]


def _count_errors(matrix: Floats, labels: Labels, draws: Singles) -> Ints:
    errors = np.zeros(len(draws), np.int64)
    for block, positive in positive_sides(matrix, draws):
        is_wrong = positive != labels.bits[block, None]
        errors += is_wrong.sum(axis=0, dtype=np.int32)
    return errors
