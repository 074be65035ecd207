"""What every export of a tally's posterior shares, whether it has one flip rate or several.

That is the choice of groups, the replicated labels, the observed labels, and the fingerprint that
ties the draws to their class and rows.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayesnoise._base.arviz import assemble
from bayesnoise._base.checks import check_choice
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._core.tally import Hypothesis, ListedTally, Tally, has_rows, need_rows
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.export import pointwise
from bayesnoise._posterior.solution import Solution

FINGERPRINT = "bayesnoise_fingerprint"
# A group with a value for each draw and row must be asked for past this size, 160 MB of floats.
DEFAULT_CELLS = 2 * 10**7
# Past this size, 4 GB of floats, it is refused.
MAX_CELLS = 5 * 10**8
# Labels are flipped this many at a time, so that the uniform numbers stay in the cache.
_BLOCK_CELLS = 2**16

Arrays = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Contents:
    """Which of the optional groups to make."""

    log_likelihood: bool
    posterior_predictive: bool
    prior: bool

    @classmethod
    def choose(
        cls, solution: Solution, size: int, scores: bool | None, labels: bool | None, prior: bool
    ) -> Contents:
        """Settle the defaults for `size` draws, and refuse what cannot be made."""
        contents = cls.within_limits(solution.tally, size, scores, labels, prior)
        if not solution.loo_refusal or pointwise.reweights_eta(solution.fit):
            return contents
        if scores:
            raise ValueError(f"log_likelihood cannot be made. {solution.loo_refusal}")
        return replace(contents, log_likelihood=False)

    @classmethod
    def within_limits(
        cls, tally: Tally, size: int, scores: bool | None, labels: bool | None, prior: bool
    ) -> Contents:
        """Settle the defaults by the groups' size, and refuse groups that are too large."""
        return cls(
            log_likelihood=_is_wanted("log_likelihood", scores, tally, size),
            posterior_predictive=_is_wanted("posterior_predictive", labels, tally, size),
            prior=check_choice("prior", prior, (False, True)),
        )


def _is_wanted(group: str, asked: bool | None, tally: Tally, size: int) -> bool:
    """Return whether to make a group that has a value for each draw and row."""
    cells = size * tally.spectrum.m
    if asked is None:
        return has_rows(tally) and cells <= DEFAULT_CELLS
    if not check_choice(group, asked, (False, True)):
        return False
    need_rows(tally, group)
    if cells > MAX_CELLS:
        raise ValueError(
            f"{group} would hold {cells:,} values, and the limit is {MAX_CELLS:,}. Take "
            "fewer draws, or use the posterior's own loo and predict_proba."
        )
    return True


def tally_groups(
    tally: Tally,
    arrays: Arrays,
    facts: Mapping[str, Any],
    *,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, ArrayLike] | None = None,
) -> dict[str, xr.Dataset]:
    """Return ArviZ's groups for draws, with the labels, class and rows that they came from.

    The variable ``y`` runs over the rows. The other arguments are those of `assemble`.
    """
    if "log_likelihood" in arrays and "posterior_predictive" in arrays:
        replicated = arrays["posterior_predictive"]["y"]
        scores = arrays["log_likelihood"]["y"]
        pointwise.warn_if_optimistic(replicated, scores, tally.labels.bits)
    if has_rows(tally):
        arrays = arrays | {"observed_data": {"y": tally.labels.bits.astype(np.int8)}}
    attrs = {
        **facts,
        FINGERPRINT: fingerprint(tally),
        "m": tally.spectrum.m,
        "spectrum": "exact" if tally.spectrum.exact else "estimated",
    }
    groups = assemble(arrays, dims={"y": ["row"], **(dims or {})}, coords=coords, attrs=attrs)
    if has_rows(tally):
        groups["observed_data"].attrs["labels"] = [str(label) for label in tally.labels.classes]
    return groups


def fingerprint(tally: Tally) -> str:
    """Return a digest of the class and the training rows, as far as a tally shows them.

    Stored files hold it, so what goes into it must not change.
    """
    spectrum = tally.spectrum
    # Rounding, and adding 0 to lose the sign of a zero, make it the same on every machine.
    log_masses = spectrum.log_masses.round(4) + 0.0
    parts = [spectrum.m, spectrum.counts, log_masses]
    if has_rows(tally):
        parts.append(tally.labels.bits)
    listed = tally.as_list()
    if listed is not None:
        parts.append(listed.errors)
    rows = getattr(tally, "rows", None)
    if isinstance(rows, Table):
        parts.extend(rows.columns)

    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part, dtype="<f8").data)
    return digest.hexdigest()[:32]


def clean_labels(tally: Tally, hypotheses: list[Hypothesis]) -> Bools:
    """Return each hypothesis's labels on the training rows, as hypotheses by rows."""
    return np.array([tally.labels.encode(h(tally.rows)) for h in hypotheses], bool)


def clean_labels_at(tally: ListedTally, positions: Ints) -> Bools:
    """Return `clean_labels` for positions in a list, running each distinct hypothesis once."""
    distinct, which = np.unique(positions, return_inverse=True)
    return clean_labels(tally, tally.hypotheses(distinct))[which]


def flip(labels: Bools, rates: Floats, rng: np.random.Generator) -> Ints:
    """Flip clean labels in place, and return them as 0 and 1.

    `labels` is draws by rows. `rates` has a row for each draw, which holds one flip rate, or one
    for each of the two clean labels.
    """
    step = _BLOCK_CELLS // labels.shape[1] + 1
    for start in range(0, len(labels), step):
        block = labels[start : start + step]
        chance = rates[start : start + step]
        if chance.shape[1] == 2:
            chance = np.where(block, chance[:, [1]], chance[:, [0]])
        block ^= rng.random(block.shape) < chance
    return labels.view(np.int8)
