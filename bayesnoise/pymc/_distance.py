"""How far draws are from a known distribution, and how far chance alone would put them.

For n independent draws from cells of probability p, the total variation is
T = sum of |share - p| / 2. By de Moivre's formula for a binomial's mean deviation,

    E[T] = sum of p (1 - p) Binomial(floor(n p); n - 1, p)

With r = log(1 / alpha) / n, T exceeds that with a chance of at most alpha by more than either of

    sqrt(r / 2)                            (McDiarmid)
    sqrt(2 (v + 2 E[T]) r) + r / 3         (Bousquet, with v the largest variance of any event)

Correlated draws count as their effective number, which makes the bound an approximation.
"""

from __future__ import annotations

from dataclasses import dataclass

import arviz as az
import numpy as np
from scipy.stats import binom

from bayesnoise._base.types import Floats, Ints

# The chance that one comparison fails on correct draws. An audit makes at most four.
FALSE_ALARM = 0.0025
# Mixing is judged on visits to this many of the most visited cells.
_WATCHED_CELLS = 8
# Lighter cells add nothing to the mean, and their binomial terms would underflow.
_NEGLIGIBLE = 1e-200


@dataclass(frozen=True)
class Distance:
    """The comparison of one variable's draws with its exact distribution."""

    total_variation: float
    by_chance: float
    limit: float
    r_hat: float
    ess: float


def measure(cells: Ints, exact: Floats, ordered: Floats | Ints | None = None) -> Distance:
    """Compare `cells`, of shape (chains, draws), with each cell's exact probability.

    `ordered` holds the draws themselves, if their order has a meaning, as an index's has not.
    """
    found = shares(cells, len(exact))
    r_hat, ess = _mixing(cells, found, ordered)
    n = max(round(ess), 1)
    p = np.minimum(exact[exact > _NEGLIGIBLE], 1)
    by_chance = float(np.sum(p * (1 - p) * binom.pmf(np.floor(n * p), n - 1, p)))

    rarity = -np.log(FALSE_ALARM) / n
    variance = min(0.25, 1 - p.max())
    mcdiarmid = np.sqrt(rarity / 2)
    bousquet = np.sqrt(2 * (variance + 2 * by_chance) * rarity) + rarity / 3
    limit = min(by_chance + float(min(mcdiarmid, bousquet)), 1.0)

    total_variation = float(np.abs(found - exact).sum() / 2)
    return Distance(total_variation, by_chance, limit, r_hat, ess)


def shares(cells: Ints, size: int) -> Floats:
    """Return the share of the draws in each of `size` cells."""
    return np.bincount(cells.ravel(), minlength=size) / cells.size


def is_unlikely(found: Floats, exact: Floats, ess: float) -> Floats:
    """Mark the shares that a binomial test rejects, with one false-alarm rate for them all."""
    n = max(round(ess), 1)
    fewer = binom.cdf(np.ceil(n * found), n, exact)
    more = binom.sf(np.floor(n * found) - 1, n, exact)
    return np.minimum(fewer, more) < FALSE_ALARM / (2 * len(exact))


def _mixing(cells: Ints, found: Floats, ordered: Floats | Ints | None) -> tuple[float, float]:
    """Return ArviZ's R-hat and ESS, for the draws and for being in each much-visited cell.

    Chains that visit different cells can still agree on the mean and spread of an index.
    """
    most_visited = np.argsort(-found)[:_WATCHED_CELLS]
    watched = [cell for cell in most_visited if 0 < found[cell] < 1]
    visits = [(cells == cell).astype(float) for cell in watched]
    has_order = ordered is not None and ordered.min() < ordered.max()

    ess = float(cells.size)
    with np.errstate(invalid="ignore", divide="ignore"):
        if visits:
            # The number of independent draws whose shares would have the same total variance.
            variances = found[watched] * (1 - found[watched])
            sizes = np.array([az.ess(visit, method="mean") for visit in visits], dtype=float)
            ess = min(ess, float(variances.sum() / (variances / sizes).sum()))
        if has_order:
            ess = min(ess, float(az.ess(ordered)))

        if len(cells) == 1:
            r_hats = []
        elif has_order:
            r_hats = [az.rhat(ordered)]
        else:
            r_hats = [az.rhat(visit, method="split") for visit in visits]
    largest_r_hat = np.fmax.reduce([np.nan, *map(float, r_hats)])  # NaN only if all are.
    return float(largest_r_hat), ess
