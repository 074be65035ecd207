"""What `LabelNoise` reports and stores of the flip model, which speaks until there is a sample."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import betaincinv

from bayesnoise._base.types import Floats
from bayesnoise._real_labels.draws import PROB, TAILS
from bayesnoise._real_labels.one_label.anchors import anchor_counts
from bayesnoise._real_labels.one_label.flip_model import FlipRateModel
from bayesnoise._real_labels.one_label.wrong_labels import GivenLabels

# The estimator fits the flip model to scores that are not kept, so the fit itself is stored.
_STORED_ARRAYS = ("rate_draws", "share_draws", "destinations", "anchors")


def draw(
    flips: FlipRateModel, size: int, has_confusion: bool, rng: np.random.Generator
) -> dict[str, Floats]:
    """Return joint draws of ``random_rate`` and, if asked, of the ``confusion`` of random flips."""
    if not has_confusion:
        rates = (flips.rate_draws * flips.share_draws).sum(axis=1)
        return {"random_rate": rng.choice(rates, size)}
    confusion, shares = flips.draw(size, rng)
    return {"random_rate": 1 - np.einsum("dkk,dk->d", confusion, shares), "confusion": confusion}


def allow_for_overlap(source: GivenLabels, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Widen the intervals of the confusion of random flips, as that of their rate is widened.

    They reach the confusion among the anchors, all of which could be flips, and "no flips" where
    the rate's interval does.
    """
    no_flips = np.eye(len(lower))
    sizes = np.bincount(source.guess, minlength=len(lower)) / 2
    counts = anchor_counts(source.probabilities.T, source.guess, sizes)
    others = counts.sum(axis=1, keepdims=True) - counts
    most_flips = betaincinv(counts + 1 / 2, others + 1 / 2, np.where(no_flips, *TAILS))
    ends = [lower, upper, most_flips]
    if source.flips.interval(PROB)[0] == 0:
        ends.append(no_flips)
    return np.min(ends, axis=0), np.max(ends, axis=0)


def stored(flips: FlipRateModel) -> dict[str, Any]:
    """Return the fit by name, without the parameters that only score new rows."""
    arrays = {f"flip_{name}": getattr(flips, name) for name in _STORED_ARRAYS}
    return arrays | {"one_rate": float(flips.one_rate), "levels_off": bool(flips.levels_off)}


def restored(contents: dict[str, Any]) -> FlipRateModel:
    """Return the fit that `stored` described."""
    arrays = {name: contents[f"flip_{name}"] for name in _STORED_ARRAYS}
    return FlipRateModel(
        **arrays, components=(), one_rate=contents["one_rate"], levels_off=contents["levels_off"]
    )
