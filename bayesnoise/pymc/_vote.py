"""Predictions for new rows from the draws of a PyMC model.

Draws hold no hypotheses. They hold something given which the vote is exact: the clean labels of the
training rows, the parameters of the noise, an error count or a position in a list. The posterior
vote is the mean of those exact votes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import logit

from bayesnoise._base.types import Floats, TableLike
from bayesnoise._core.tally import ListedTally, Tally, need_rows
from bayesnoise._core.voting import normalised
from bayesnoise._posterior.export.pointwise import counts_given_theta
from bayesnoise.pymc._draws import ModelDraws, other_model


def vote(idata: Any, X: TableLike, *, model: Any = None, name: str | None = None) -> Floats:
    """Return the posterior probability that h(x) is 1, the second label, for each new row.

    This is the mean, over the draws, of the exact vote given each draw. So its only error is the
    draws' own Monte Carlo error.

    Parameters
    ----------
    idata : ArviZ data or mapping
        Draws of the model, fresh or from netCDF, or the result of `pm.find_MAP`.
    X : array or frame
        New rows. A frame's columns are matched by name.
    model : pm.Model, optional
        One with `CleanLabels` or `summed_out`, or from `bn.pymc.model`. It may be rebuilt, from
        the same class and training rows. The default is the current model.
    name : str, optional
        Which class votes, if the model has several.

    Returns
    -------
    ndarray of shape (n,)

    Raises
    ------
    ValueError
        If the draws' fingerprint is of another class or other rows, or they lack a variable. Draws
        with no fingerprint are accepted with a warning, and so are draws of `summed_out` that
        missed a heavy mode.

    Notes
    -----
    `CleanLabels` costs one sum over the class for each distinct labelling, and `summed_out` one for
    each draw. For deep trees, thin the draws first: ``idata.sel(draw=slice(None, None, 10))``.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.Stumps().tally([[x] for x in range(20)], [0] * 10 + [1] * 10)
    >>> idata = bn.pymc.sample(tally, draws=100, rng=0)
    >>> bn.pymc.vote(idata, [[-5], [25]], model=bn.pymc.model(tally)).round(2).tolist()
    [0.0, 1.0]
    """
    draws = ModelDraws(idata, model, name)
    if isinstance(draws.source, Tally):
        mass = _tally_mass(draws, X)
    elif draws.is_summed_out:
        rows = draws.source.read(X)
        mass = sum(conditional.label_mass(rows) for conditional in draws.conditionals())
    else:
        mass = _clean_labels_mass(draws, X)
    draws.warn_if_unchecked()
    return normalised(mass)[:, 1]


def _tally_mass(draws: ModelDraws, X: TableLike) -> Any:
    """Vote by the draws of h, or else of its error count, or else of eta."""
    tally = draws.source
    need_rows(tally, "A vote")
    spectrum = tally.spectrum
    if draws.attrs.get("m", spectrum.m) != spectrum.m:
        raise other_model(f"they are of {draws.attrs['m']} rows, and it has {spectrum.m}")

    listed = tally.as_list()
    choice = "errors" if listed is None else "h"
    if choice in draws.model.named_vars:
        draws.need_free(choice)
    elif choice not in draws.variables:
        return _mass_given_eta(draws, X)
    if listed is not None:
        return _mass_given_positions(listed, draws, X)

    q = _shares(draws, "errors", possible=spectrum.log_mass > -np.inf)
    if draws.attrs.get("rule") == "mdl":  # It keeps one hypothesis of its count.
        winner = tally.best(int(q.argmax()))
        bits = tally.labels.encode(winner(X))
        return np.column_stack([~bits, bits]).astype(float)
    return tally.label_mass(X, q[None])[0]


def _mass_given_eta(draws: ModelDraws, X: TableLike) -> Floats:
    """Vote by P(k | eta, S), added over the draws."""
    tally = draws.source
    theta = logit(draws.get("eta"))
    if "logit_eta" in draws.variables:  # It survives where eta has underflowed.
        theta = np.where(np.isfinite(theta), theta, draws.get("logit_eta"))
    q = np.zeros(len(tally.spectrum.counts))
    for log_chances in counts_given_theta(tally.spectrum, theta):
        q += np.exp(log_chances).sum(axis=0)
    return tally.label_mass(X, tally.spectrum.spread_out(q[None]))[0]


def _mass_given_positions(listed: ListedTally, draws: ModelDraws, X: TableLike) -> Floats:
    """Vote by the drawn hypotheses of a list."""
    weights = _shares(draws, "h", possible=listed.log_prior > -np.inf)
    errors = listed.errors[draws.get("h").astype(int)]
    if "errors" in draws.variables and not np.array_equal(draws.get("errors"), errors):
        raise other_model("their hypotheses make other numbers of errors here")
    return listed.weighted_mass(X, weights[None])[0]


def _shares(draws: ModelDraws, name: str, possible: Any) -> Floats:
    """Return how often a whole number was drawn at each position of the mask `possible`."""
    values = draws.get(name)
    if not np.isin(values, np.flatnonzero(possible)).all():
        raise other_model(f"{name!r} takes a value that is impossible here")
    return np.bincount(values.astype(int), minlength=len(possible)) / len(values)


def _clean_labels_mass(draws: ModelDraws, X: TableLike) -> Any:
    """Vote by the prior among the hypotheses that give each drawn labelling."""
    prepared = draws.source
    drawn = draws.clean_labels()
    rows = prepared.read(X)
    packed = np.packbits(drawn, axis=1)
    _, firsts, repeats = np.unique(packed, axis=0, return_index=True, return_counts=True)
    mass = 0.0
    for labels, count in zip(drawn[firsts], repeats, strict=True):
        only_these = np.where(labels[:, None] == (0, 1), 0.0, -np.inf)
        conditional = prepared.condition(only_these)
        if conditional.log_evidence == -np.inf:
            raise other_model("no hypothesis gives the rows the labels that were drawn")
        mass += count * conditional.label_mass(rows)
    return mass
