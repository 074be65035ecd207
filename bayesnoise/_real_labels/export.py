"""The posterior of `label_noise` for ArviZ. Group and variable names are public."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayesnoise._analyses.noise_rate import NoiseRate
from bayesnoise._base.arviz import pack
from bayesnoise._base.version import VERSION
from bayesnoise._real_labels.beliefs import DRAWS, MOST_DRAWN_CLASSES, AfterChecks, BeforeChecks
from bayesnoise._real_labels.flip_model import FlipRateModel

# The draws are independent. They are dealt into chains because ArviZ's summaries expect several.
_CHAINS = 4


def to_arviz(
    classes: NDArray[Any],
    beliefs: BeforeChecks | AfterChecks,
    model: FlipRateModel,
    random_rate: NoiseRate,
) -> Any:
    """Return the groups ``posterior`` and ``observed_data``."""
    rng = np.random.default_rng(beliefs.seed)
    if len(classes) <= MOST_DRAWN_CLASSES:
        flips, shares = model.draw(DRAWS, rng)
        kept = np.einsum("dkk,dk->d", flips, shares)
        draws = {"random_rate": 1 - kept, "confusion": beliefs.confusion_draws()}
    else:
        rates = (model.rate_draws * model.share_draws).sum(axis=1)
        draws = {"random_rate": rng.choice(rates, DRAWS)}
    facts = {
        "inference_library": "bayesnoise",
        "inference_library_version": VERSION,
        "random_rate_interval": [random_rate.lower, random_rate.upper],
    }
    observed = {"y": ("row", beliefs.labels.copy())}
    if isinstance(beliefs, AfterChecks):
        draws["rate"] = beliefs.rate_draws()
        facts["rate_interval"] = [beliefs.rate.lower, beliefs.rate.upper]
        observed["checked_row"] = ("check", beliefs.errors.checks.rows.copy())
        observed["true_label"] = ("check", beliefs.errors.checks.truth.copy())
    if beliefs.caution:
        facts["caution"] = beliefs.caution

    # netCDF stores neither booleans nor Python objects as coordinates.
    names = classes if classes.dtype.kind in "iuf" else classes.astype(str)
    coords = {
        "chain": range(_CHAINS),
        "draw": range(DRAWS // _CHAINS),
        "true": names,
        "given": names,
    }
    posterior = {}
    for name, values in draws.items():
        chains = values.reshape(_CHAINS, -1, *values.shape[1:])
        posterior[name] = (list(coords)[: chains.ndim], chains)
    return pack(
        {"posterior": xr.Dataset(posterior, coords, facts), "observed_data": xr.Dataset(observed)}
    )
