"""Each row's log-likelihood with h summed out, for ArviZ's leave-one-out.

ArviZ leaves row i out by reweighting the draws by 1 / p(y_i | draw). If a draw holds h, that fails:
the hypotheses that would win without the row were never drawn. So h is summed out exactly, and only
the noise model's parameters theta are reweighted. Taking row i's factor out of the evidence gives

    1 / p(y_i | other rows, theta) = sum over c of vote[i, c] exp(-loglik[i, c])

where vote[i, c] = P(h(x_i) = c | all rows, theta). So one vote scores all the rows.

That needs the vote for the unlikelier label to many digits, and fails if a row rules a label out.
Such decisive rows are scored from the evidence with and without them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import logsumexp

from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.conditional import Conditional
from bayesnoise._core.tally import Tally
from bayesnoise._posterior.export.pointwise import break_ties
from bayesnoise.pymc._clean_labels import clean_labels_of
from bayesnoise.pymc._draws import ModelDraws
from bayesnoise.pymc._graph import INTERPRETED
from bayesnoise.pymc._row_data import RowData

# A vote is known to about exp(-36), so past this gap between a row's labels, in nats, the formula
# would lose its fifth digit.
_DECISIVE = 23.0
# Decisive rows whose labels all follow from the others, within this many nats, are scored at once.
_IMPLIED = 1e-5


def compute_log_likelihood(idata: Any, *, model: Any = None, name: str | None = None) -> Any:
    """Add each row's log-likelihood, with h summed out, for `az.loo` and `az.compare`.

    For each draw of the noise model's parameters theta, it stores, in nats,

        log p(y_i | other rows, theta) = -log sum_c vote[i, c] exp(-loglik[i, c])

    where ``vote[i, c]`` is the exact posterior probability that h(x_i) = c, and y_i is everything
    that was observed of row i. Use it in place of `pm.compute_log_likelihood`, which conditions on
    h and can be far too optimistic.

    Parameters
    ----------
    idata : ArviZ data
        Draws of a model with `CleanLabels` or `summed_out`, fresh or from netCDF.
    model : pm.Model, optional
        That model, which may be rebuilt. The default is the current model.
    name : str, optional
        Which class's rows to score, if the model has several.

    Returns
    -------
    xarray.DataTree, or arviz.InferenceData before ArviZ 1
        `idata` itself. Its group ``log_likelihood`` is replaced by one variable, over chains, draws
        and rows. That has the observed variable's name if just one uses the clean labels, and else
        the class's. A group ``log_prior`` is added if there is none, for ArviZ's prior sensitivity.
        It has every free variable but the clean labels.

    Notes
    -----
    Leaving a row out removes all its labels, and keeps its features. Data that do not use the clean
    labels always stay in. Models are comparable only if they explain the same labels.

    Each draw costs one sum over the class and one vote. For deep trees, thin the draws first.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesnoise as bn
    >>> X, y = [[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1]
    >>> with pm.Model() as model:
    ...     h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
    ...     labels = bn.pymc.NoisyBernoulli("y", h, 0.1, observed=y)
    ...     idata = pm.sample(100, chains=1, random_seed=0, progressbar=False)
    >>> idata = bn.pymc.compute_log_likelihood(idata, model=model)
    >>> idata.log_likelihood["y"].mean(["chain", "draw"]).values.round(2).tolist()
    [-0.12, -0.66, -0.66, -0.12]
    """
    draws = ModelDraws(idata, model, name)
    if isinstance(draws.source, Tally):
        raise ValueError(
            "This model is from bn.pymc.model, whose draws need no second step. Use "
            "bn.pymc.sample(tally, log_likelihood=True), or a posterior's to_arviz()."
        )
    posterior = draws.groups["posterior"]
    if not {"chain", "draw"} <= set(getattr(posterior, "dims", ())):
        raise TypeError("idata must be ArviZ data with chains and draws, as pm.sample returns.")

    if draws.is_summed_out:
        variable = draws.name
        nothing = np.zeros((draws.source.m, 2))
        parts: Iterator[Any] = ((each, each.loglik, nothing) for each in draws.conditionals())
    else:
        data = RowData(draws)
        variable = data.name
        parts = data.conditionals()
    with np.errstate(all="ignore"):
        scores = np.array([_leave_each_out(*part) for part in parts])
    draws.warn_if_unchecked()

    idata["log_likelihood"] = _dataset(scores, variable, draws)
    labels = clean_labels_of(draws.model)
    parameters = [rv.name for rv in draws.model.free_RVs if rv not in labels]
    is_complete = all(rv.name in draws.variables for rv in draws.model.free_RVs)
    if parameters and is_complete and "log_prior" not in draws.groups:
        log_prior = pm.stats.compute_log_prior(
            idata,
            var_names=parameters,
            extend_inferencedata=False,
            model=draws.model,
            progressbar=False,
            compile_kwargs={"mode": INTERPRETED},
        )
        idata["log_prior"] = log_prior.map(_untied)
    return idata


def _untied(log_prior: xr.DataArray) -> xr.DataArray:
    """Spread the entries that are constant, as under a uniform prior, since ArviZ fails on them."""
    draws = log_prior.sizes["chain"] * log_prior.sizes["draw"]
    by_draw = log_prior.to_numpy().reshape(draws, -1).astype(float)
    return log_prior.copy(data=break_ties(by_draw).reshape(log_prior.shape))


def _leave_each_out(conditional: Conditional, seen: Floats, latent: Floats) -> Floats:
    """Return log p(y_i | other rows, theta). Of `loglik`, y gives `seen`, and `latent` stays in."""
    vote = conditional.label_mass(conditional.prepared.rows)
    scores = -logsumexp(np.log(vote.clip(0)) - seen, axis=1)
    decisive = np.flatnonzero(np.abs(seen[:, 1] - seen[:, 0]) > _DECISIVE)
    if len(decisive):
        scores[decisive] = _leave_out_directly(conditional, seen, latent, decisive)
    return scores


def _leave_out_directly(
    conditional: Conditional, seen: Floats, latent: Floats, rows: Ints
) -> Floats:
    """Score each of `rows` by a ratio of evidences, halving them until the rest implies a half."""
    loglik = conditional.loglik.copy()
    loglik[rows] = latent[rows]
    together = conditional.log_evidence - conditional.prepared.condition(loglik).log_evidence
    if len(rows) == 1:
        return np.array([together])
    if_implied = seen[rows].max(axis=1)
    if together > if_implied.sum() - _IMPLIED:
        return if_implied
    scores = np.empty(len(rows))
    scores[0::2] = _leave_out_directly(conditional, seen, latent, rows[0::2])
    scores[1::2] = _leave_out_directly(conditional, seen, latent, rows[1::2])
    return scores


def _dataset(scores: Floats, variable: str, draws: ModelDraws) -> xr.Dataset:
    """Arrange the scores by chain, draw and row. With no parameters, one line serves every draw."""
    posterior = draws.groups["posterior"]
    shape = (posterior.sizes["chain"], posterior.sizes["draw"], draws.source.m)
    every_draw = np.broadcast_to(scores, (shape[0] * shape[1], shape[2])).copy()
    values = break_ties(every_draw).reshape(shape)

    (row_dim,) = draws.model.named_vars_to_dims.get(draws.name, [None])
    row_names = draws.model.coords.get(row_dim)
    row_dim = row_dim or "row"
    coords = {dim: posterior[dim].to_numpy() for dim in ("chain", "draw")}
    coords[row_dim] = np.arange(shape[2]) if row_names is None else list(row_names)
    return xr.Dataset({variable: (("chain", "draw", row_dim), values)}, coords=coords)
