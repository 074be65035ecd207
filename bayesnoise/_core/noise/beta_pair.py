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
    a, b, c, d = pairs
    likely = a * c < b * d
    log_tail = _log_series(*np.where(likely, [b, a, d, c], pairs))
    log_tail[likely] = np.log1p(-np.exp(log_tail[likely]))
    return log_tail


def _log_series(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    log_first = betaln(a + d, b + c) - betaln(a, b) - betaln(c, d)
    total, term, unfinished = np.zeros(len(a)), np.ones(len(a)), np.arange(len(a))
    while len(unfinished):
        size = a + b + c + d
        halfway = term * (a + d) / size * (a + b) / a
        added = term / a + halfway / c
        total[unfinished] += added
        term = halfway * (b + c) / (size + 1) * (c + d) / c
        going = added > 1e-18 * total[unfinished]
        unfinished, term = unfinished[going], term[going]
        a, b, c, d = a[going] + 1, b[going], c[going] + 1, d[going]
    return log_first + np.log(total)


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
