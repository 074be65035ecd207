"""Two independent Beta variables U and V, restricted to U + V <= 1.

They are the flip rates of the two classes, given a hypothesis. A *pair* is an array whose first
axis holds (a, b, c, d), for U ~ Beta(a, b) and V ~ Beta(c, d).

Write g(a, b, c, d) for P(U + V <= 1), and

    f(a, b, c, d) = B(a + d, b + c) / (B(a, b) B(c, d))

for the density of logit U + logit V at 0, which is the edge U + V = 1. Raising a by one lowers g by
f / a, and raising c by one lowers it by f / c. As both grow, g tends to 0. So g is the sum of all
those steps, taken in turn:

    g = sum over j >= 0 of  f(a + j, b, c + j, d) / (a + j) + f(a + j + 1, b, c + j, d) / (c + j).

The terms are positive, which keeps the relative accuracy of a probability of 1e-3000, and each f is
a simple ratio times the last. Where E[U] + E[V] >= 1, which is a c >= b d, they fall from the
start. Elsewhere g is 1 minus the same sum for 1 - U and 1 - V.

The *hazard* f / g says how hard the restriction presses. It gives the means and variances in closed
form, with no difference of large logs.
"""

from typing import Any

import numpy as np
from scipy.special import betaln, expit

from bayesnoise._base.types import Floats

# The series is summed in blocks of at most this many terms over all pairs, to stay in the cache.
_BLOCK_CELLS = 2**15
# The first block has this many terms for each pair, and the blocks then double.
_FIRST_BLOCK = 8
# A series ends with a term below this share of its sum, which is below rounding.
_LAST_TERM = 1e-18
# That is a fall of about this many nats.
_FALL = 40


def beta_shapes(noise: Any) -> tuple[float, float] | None:
    """Return (a, b) of SciPy's Beta on [0, 1], (1, 1) for no prior, and None for any other."""
    if noise is None:
        return 1.0, 1.0
    family = getattr(noise, "dist", None)
    if getattr(family, "name", None) != "beta":
        return None
    positional = dict(zip(("a", "b", "loc", "scale"), noise.args, strict=False))
    given = positional | noise.kwds
    is_several = any(np.ndim(value) for value in given.values())
    if is_several or noise.support() != (0, 1):
        return None
    return float(given["a"]), float(given["b"])


def log_chance(pairs: Floats) -> Floats:
    """Return log P(U + V <= 1) for each of the pairs, of shape (4, n)."""
    log_g, _ = _log_chance_and_hazard(pairs)
    return log_g


def moments(pairs: Floats, *, restricted: bool) -> tuple[Floats, Floats]:
    """Return the means and the variances of U and V, each of shape (2, n)."""
    a, b, c, d = pairs
    hazard = _log_chance_and_hazard(pairs)[1] if restricted else 0.0
    sizes = np.array([a + b, c + d])
    means = np.clip((np.array([a, c]) - hazard) / sizes, 0, 1)
    means_on_the_edge = np.array([a + d, c + b]) / pairs.sum(axis=0)
    variances = (means * (1 - means) + hazard * (means - means_on_the_edge)) / (sizes + 1)
    return means, np.maximum(variances, 0)


def _log_chance_and_hazard(pairs: Floats) -> tuple[Floats, Floats]:
    """Return log g, and f / g."""
    a, b, c, d = pairs
    log_f = betaln(a + d, b + c) - betaln(a, b) - betaln(c, d)
    likely = a * c < b * d
    # The pair of 1 - U and 1 - V is (b, a, d, c), and has the same f.
    series = _series(np.where(likely, [b, a, d, c], pairs))
    log_g = log_f + np.log(series)
    hazard = 1 / series
    log_g[likely] = np.log1p(-np.exp(log_g[likely]))
    hazard[likely] = np.exp(log_f[likely] - log_g[likely])
    return log_g, hazard


def series_length(pairs: Floats) -> Floats:
    """Return about how many terms `log_chance` sums for each pair."""
    a, b, c, d = pairs
    size = a + b + c + d
    first_ratio = (a + d) * (b + c) / size**2 * (a + b) * (c + d) / np.maximum(a * c, b * d)
    if_geometric = _FALL / np.maximum(1 - first_ratio, 1e-300)
    # Where that ratio is near 1 the terms fall as a normal density does, over sqrt(size) steps.
    if_normal = 3 * np.sqrt(size) + _FALL
    return np.minimum(if_geometric, if_normal)


def _series(pairs: Floats) -> Floats:
    """Return g / f for pairs with a c >= b d."""
    n = pairs.shape[1]
    total = np.zeros(n)
    unfinished = np.arange(n)
    start = 0
    f_at_start = np.ones(n)  # Every f here is relative to that of j = 0.
    while len(unfinished):
        # Large shapes need many terms, so the blocks grow as far as the cache allows.
        length = max(1, min(start + _FIRST_BLOCK, _BLOCK_CELLS // len(unfinished)))
        j = np.arange(start, start + length)[:, None]
        a, b, c, d = pairs[:, unfinished]
        a = a + j
        c = c + j
        size = a + b + c + d
        # The factors by which f changes when a is raised, and when c is raised too.
        raising_a = (a + d) / size * (a + b) / a
        raising_both = raising_a * (b + c) / (size + 1) * (c + d) / c
        f = np.cumprod(np.vstack([f_at_start, raising_both]), axis=0)
        terms = f[:-1] * (1 / a + raising_a / c)
        total[unfinished] += terms.sum(axis=0)

        going = terms[-1] > _LAST_TERM * total[unfinished]
        unfinished = unfinished[going]
        f_at_start = f[-1, going]
        start += length
    return total


def draw(pairs: Floats, rng: np.random.Generator, *, restricted: bool) -> Floats:
    """Draw (U, V) once for each pair, exactly, with shape (n, 2).

    Where the restriction is unlikely, plain rejection would never end. So the density of each logit
    x is tilted by exp(-t x), which turns Beta(a, b) into Beta(a - t, b + t), with t such that the
    means sum to 1. Accepting with probability exp(t (logit U + logit V)) undoes the tilt.
    """
    a, b, c, d = pairs
    if not restricted:
        return np.column_stack([rng.beta(a, b), rng.beta(c, d)])
    tilt = np.maximum(a * c - b * d, 0) / pairs.sum(axis=0)
    tilted = np.array([a - tilt, b + tilt, c - tilt, d + tilt])

    logits = np.empty((2, len(a)))
    waiting = np.arange(len(a))
    while len(waiting):
        # The logit of a Beta variable is the difference of two log-Gamma variables.
        log_gamma = _draw_log_gamma(tilted[:, waiting], rng)
        logits[:, waiting] = log_gamma[::2] - log_gamma[1::2]
        excess = logits[:, waiting].sum(axis=0)  # At most 0 just where U + V <= 1.
        undoes_tilt = rng.exponential(size=len(waiting)) >= -tilt[waiting] * excess
        accepted = (excess <= 0) & undoes_tilt
        waiting = waiting[~accepted]
    return expit(logits.T)


def _draw_log_gamma(shapes: Floats, rng: np.random.Generator) -> Floats:
    """Draw log Gamma(s) as log Gamma(s + 1) + log(uniform) / s, which no small s underflows."""
    return np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
