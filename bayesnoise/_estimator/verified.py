"""Checked rows in a fit: making them follow their rows, and what they say about the noise rate.

Cross-validation fits a clone of the estimator to a part of the rows. It cuts `verified` along with
X only if it has an entry for every row, and otherwise hands it over whole. So in a clone:

    form of verified          rows named by pandas            rows without names
    ------------------------  ------------------------------  ------------------------------
    an entry for every row    paired by name                  paired by position
    only the checked rows     other folds' rows are dropped   refused: positions have moved
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesnoise._analyses.noise_rate import NoiseRate
from bayesnoise._base.checks import some
from bayesnoise._base.warnings import warn
from bayesnoise._real_labels.checks import Verified
from bayesnoise._real_labels.one_label.label_noise import LabelNoise


def names_its_rows(verified: Verified | None) -> bool:
    """Return whether `verified` has keys or an index, as a plain vector has not."""
    return isinstance(verified, Mapping | pd.Series | pd.DataFrame)


def for_these_rows(
    verified: Verified | None, index: pd.Index, *, rows_have_names: bool, is_clone: bool
) -> Verified | None:
    """Return `verified` so that it names rows as `index` does, by the table above."""
    if not names_its_rows(verified):
        return verified
    checks: pd.Series | pd.DataFrame = verified
    if isinstance(verified, Mapping):
        checks = pd.Series(list(verified.values()), list(verified), dtype=object)
    elif len(checks) == len(index) and not rows_have_names:
        return _by_position(checks, index)
    if not is_clone or checks.empty:
        return verified
    if not rows_have_names:
        raise ValueError(
            "verified names rows by their positions, but this estimator is a clone, as in "
            "cross-validation, where positions refer to other rows. Give verified as a vector with "
            "an entry for every row and None or NaN where unchecked, or give y as a pandas Series."
        )
    is_here = checks.index.isin(index)
    if not is_here.any():
        warn(
            f"This fit has no checks, because none of the rows that verified names "
            f"({some(checks.index, 3)}) is among its own ({some(index, 3)}). In cross-validation, "
            "the test fold may hold them all. Otherwise, name the rows as the index of y does."
        )
        return None
    return checks[is_here]


def _by_position(checks: pd.Series | pd.DataFrame, positions: pd.Index) -> Verified:
    """Pair an entry for every row with rows that have no names."""
    is_reordered = positions.isin(checks.index).all() and not checks.index.equals(positions)
    if not is_reordered:
        return checks.set_axis(positions)
    # This is how a check of every row comes back from to_check or suspects.
    if not checks.isna().to_numpy().any():
        return checks
    raise ValueError(
        "verified has the rows' positions in another order, so it is unclear whether its index or "
        "its order names the rows. Use .sort_index() for the first, or .to_numpy() for the second."
    )


def with_earlier_offers(noise: LabelNoise, earlier: LabelNoise | None) -> LabelNoise:
    """Remember the rows that `earlier.to_check` offered, if it was about the same labels."""
    if earlier is None:
        return noise
    same_rows = earlier._source.index.equals(noise._source.index)
    same_labels = np.array_equal(earlier._source.guess, noise._source.guess)
    return replace(noise, _offers=earlier._offers) if same_rows and same_labels else noise


def share_wrong(noise: LabelNoise) -> NoiseRate:
    """Return the share of wrong labels: from what the features reveal up to what checks allow.

    The features reveal random flips, which are a part of the wrong labels, so they give a lower
    end. Errors that follow the features look just like right labels, so only checks give an upper.
    """
    revealed = noise.random_rate
    if noise._is_calibrated:
        rate = noise._rate
        # Where the two conflict, the checks are believed: at least half of their interval stays.
        middle = (rate.lower + rate.upper) / 2
        floor = min(revealed.lower, middle)
        if floor <= rate.lower:
            return rate
        return replace(rate, mean=max(rate.mean, floor), lower=floor)

    # Checks that are no sample settle their own rows, and any other label may be wrong.
    labels = noise._source.guess
    is_wrong = noise._checks.wrong(labels)
    least = np.count_nonzero(is_wrong) / len(labels)
    most = 1 - np.count_nonzero(~is_wrong) / len(labels)
    mean = float(np.clip(revealed.mean, least, most))
    lower = float(np.clip(revealed.lower, least, most))
    return replace(revealed, mean=mean, lower=lower, upper=float(most))
