"""How far draws are from a known distribution, and how far chance alone would put them.

For n independent draws the total variation T has a mean in closed form, by de Moivre's formula for
a binomial's mean deviation. McDiarmid's and Bousquet's inequalities bound how far T exceeds it.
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
_WATCHED_CELLS = 8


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
    n, p = max(round(ess), 1), np.minimum(exact[exact > 1e-200], 1)
    whole = np.floor(n * p)
    mean = float(np.sum(p * (1 - p) * binom.pmf(whole, n - 1, p)))
    rarity, variance = -np.log(FALSE_ALARM) / n, min(0.25, 1 - p.max())
    excess = min(np.sqrt(rarity / 2), np.sqrt(2 * (variance + 2 * mean) * rarity) + rarity / 3)
    distance = float(np.abs(found - exact).sum() / 2)
    return Distance(distance, mean, min(mean + float(excess), 1.0), r_hat, ess)


def shares(cells: Ints, size: int) -> Floats:
    """Return the share of the draws in each of `size` cells."""
    return np.bincount(cells.ravel(), minlength=size) / cells.size


def is_unlikely(found: Floats, exact: Floats, ess: float) -> Floats:
    """Mark the shares that a binomial test rejects, with one false-alarm rate for them all."""
    n = max(round(ess), 1)
    fewer, more = (
        binom.cdf(np.ceil(n * found), n, exact),
        binom.sf(np.floor(n * found) - 1, n, exact),
    )
    return np.minimum(fewer, more) < FALSE_ALARM / (2 * len(exact))


def _mixing(cells: Ints, found: Floats, ordered: Floats | Ints | None) -> tuple[float, float]:
    """Return ArviZ's R-hat and ESS, for the draws and for being in each much-visited cell.

    Chains that visit different cells can still agree on the mean and spread of an index.
    """
    watched = [c for c in np.argsort(-found)[:_WATCHED_CELLS] if 0 < found[c] < 1]
    visits = [(cells == c).astype(float) for c in watched]
    r_hats, ess = [], float(cells.size)
    with np.errstate(invalid="ignore", divide="ignore"):
        if visits:
            variances = found[watched] * (1 - found[watched])
            sizes = np.array([az.ess(visit, method="mean") for visit in visits], dtype=float)
            ess = min(ess, float(variances.sum() / (variances / sizes).sum()))
        varies = ordered is not None and ordered.min() < ordered.max()
        if varies:
            ess = min(ess, float(az.ess(ordered)))
        if len(cells) > 1:
            r_hats = [az.rhat(ordered)] if varies else [az.rhat(v, method="split") for v in visits]
    return float(np.fmax.reduce([np.nan, *map(float, r_hats)])), ess
