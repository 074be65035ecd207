"""Two independent Beta variables U and V, restricted to U + V <= 1.

A pair is an array whose first axis holds (a, b, c, d), for U ~ Beta(a, b) and V ~ Beta(c, d).

Write g(a, b, c, d) for P(U + V <= 1). Raising a and c by one each lowers g by two terms in closed
form, and g tends to 0 as they grow. So g is the sum of all those terms. They are positive, which
keeps the relative accuracy of a probability of 1e-3000, and where E[U] + E[V] >= 1 they fall from
the start. Elsewhere g is 1 minus the same sum for 1 - U and 1 - V.
"""

from typing import Any

import numpy as np
from scipy.special import betaln, expit

from bayesnoise._base.types import Floats

_BLOCK_CELLS = 2**15


def beta_shapes(noise: Any) -> tuple[float, float] | None:
    """Return (a, b) of SciPy's Beta on [0, 1], (1, 1) for no prior, and None for any other."""
    if noise is None:
        return 1.0, 1.0
    if getattr(getattr(noise, "dist", None), "name", None) != "beta":
        return None
    given = dict(zip(("a", "b", "loc", "scale"), noise.args, strict=False)) | noise.kwds
    if any(map(np.ndim, given.values())) or noise.support() != (0, 1):
        return None
    return float(given["a"]), float(given["b"])


def log_chance(pairs: Floats) -> Floats:
    """Return log P(U + V <= 1) for each of the pairs, of shape (4, n)."""
    return _log_chance_and_hazard(pairs)[0]


def moments(pairs: Floats, *, restricted: bool) -> tuple[Floats, Floats]:
    """Return the means and the variances of U and V, each of shape (2, n).

    The first two terms of the series give them in closed form, with no difference of large logs.
    """
    hazard = _log_chance_and_hazard(pairs)[1] if restricted else 0.0
    first, sizes = pairs[[0, 2]], pairs[[0, 2]] + pairs[[1, 3]]
    means = np.clip((first - hazard) / sizes, 0, 1)
    on_the_edge = (first + pairs[[3, 1]]) / pairs.sum(axis=0)  # The means given U + V = 1.
    variances = (means * (1 - means) + hazard * (means - on_the_edge)) / (sizes + 1)
    return means, np.maximum(variances, 0)


def _log_chance_and_hazard(pairs: Floats) -> tuple[Floats, Floats]:
    """Return log g, and the density of logit U + logit V at 0 over g."""
    a, b, c, d = pairs
    likely = a * c < b * d
    log_density = betaln(a + d, b + c) - betaln(a, b) - betaln(c, d)
    series = _series(np.where(likely, [b, a, d, c], pairs))
    log_g, hazard = log_density + np.log(series), 1 / series
    log_g[likely] = np.log1p(-np.exp(log_g[likely]))
    hazard[likely] = np.exp(log_density[likely] - log_g[likely])
    return log_g, hazard


def series_length(pairs: Floats) -> Floats:
    """Return about how many terms `log_chance` sums for each pair."""
    a, b, c, d = pairs
    size = a + b + c + d
    ratio = (a + d) * (b + c) / size**2 * (a + b) * (c + d) / np.maximum(a * c, b * d)
    return np.minimum(40 / np.maximum(1 - ratio, 1e-300), 3 * np.sqrt(size) + 40)


def _series(pairs: Floats) -> Floats:
    total, first_term = np.zeros(pairs.shape[1]), np.ones(pairs.shape[1])
    unfinished, start = np.arange(pairs.shape[1]), 0
    while len(unfinished):
        # Large shapes need many terms, so the blocks grow as far as the cache allows.
        length = max(1, min(start + 8, _BLOCK_CELLS // len(unfinished)))
        steps = np.arange(start, start + length)[:, None]
        a, b, c, d = pairs[:, unfinished]
        a, c = a + steps, c + steps
        size = a + b + c + d
        first_half = (a + d) / size * (a + b) / a
        ratios = first_half * (b + c) / (size + 1) * (c + d) / c
        terms = np.cumprod(np.vstack([first_term, ratios]), axis=0)
        added = terms[:-1] * (1 / a + first_half / c)
        total[unfinished] += added.sum(axis=0)
        going = added[-1] > 1e-18 * total[unfinished]
        unfinished, first_term, start = unfinished[going], terms[-1, going], start + length
    return total


def draw(pairs: Floats, rng: np.random.Generator, *, restricted: bool) -> Floats:
    """Draw (U, V) once for each pair, exactly, with shape (n, 2).

    Where the restriction is unlikely, plain rejection would never end. So both logits are tilted
    by exp(-t x), with t such that the means sum to 1, and the tilt is undone on acceptance.
    """
    a, b, c, d = pairs
    if not restricted:
        return np.column_stack([rng.beta(a, b), rng.beta(c, d)])
    tilt = np.maximum(a * c - b * d, 0) / pairs.sum(0)
    tilted = pairs + np.outer([-1, 1, -1, 1], tilt)
    logits, waiting = np.empty((2, len(a))), np.arange(len(a))
    while len(waiting):
        shapes = tilted[:, waiting]
        # This is log Gamma(shape), in a form that does not underflow for a small shape.
        logs = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
        logits[:, waiting] = logs[::2] - logs[1::2]
        excess = logits[:, waiting].sum(0)
        accepted = (excess <= 0) & (rng.exponential(size=len(waiting)) >= -tilt[waiting] * excess)
        waiting = waiting[~accepted]
    return expit(logits.T)
