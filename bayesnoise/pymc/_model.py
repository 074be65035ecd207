"""The paper's model (equation 12) as a plain `pm.Model`, with h explicit or summed out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.raise_op import CheckAndRaise

from bayesnoise._analyses.rules import full_bayes
from bayesnoise._base.checks import check_choice
from bayesnoise._base.numerics import log_sum
from bayesnoise._base.types import Floats, Lambda, Support
from bayesnoise._classes.matrix.storage import Tiled
from bayesnoise._core.noise.prior import NoisePrior
from bayesnoise._core.tally import ListedTally, Tally, check_tally, has_rows
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.export.groups import fingerprint
from bayesnoise.pymc._graph import Call
from bayesnoise.pymc._likelihood import NoisyBernoulli
from bayesnoise.pymc._prior import noise_prior, read_prior
from bayesnoise.pymc._stored import add_class

MAX_DATA_CELLS = 10**7

_LEAST_LOG_PRIOR = -600.0


def model(
    tally: Tally,
    *,
    lam: Lambda = 1.0,
    noise: Any = None,
    support: Support = "half",
    marginalize: bool = False,
) -> Any:
    """Return the model h ~ prior, eta ~ P_lambda, y = h(x) XOR Ber(eta) of equation (12).

    Parameters
    ----------
    tally : Tally
    lam, noise, support
        The prior on eta, as in `bn.full_bayes`, with `lam` above 0 and finite.
    marginalize : bool
        Whether to sum h out. That leaves `logit_eta` and one potential, the log of the sum over k
        of w(k) eta^k (1 - eta)^(m - k), whose cost is the number of distinct error counts.

    Returns
    -------
    pm.Model
        Its free variables are `logit_eta`, unless the rate is known, and `h`, a position in the
        tally's list. `eta` and `errors` are computed from them, and `y` is observed, as 0/1.
        Without rows the likelihood is a potential. For a class that is not a list it is one too,
        and `errors` is the free variable in place of `h`.

    Notes
    -----
    Predict new rows with `vote`. PyMC's own predictions take a new ``"X"`` from `pm.set_data`: the
    features for stumps, by position, and the 0/1 predictions for `Columns` and `Predictors`. PyMC
    holds only finite numbers. So for other tables, Dask, or over 10^7 cells, the data are
    ``"rows"`` instead: positions among the training rows.

    `pm.do` can set `eta` in every form. PyMC refuses `pm.observe` on it, but takes `logit_eta`. A
    known rate is the data ``"eta"``, which `pm.set_data` can also change.

    `pm.sample` with its default steps can be badly wrong on this model. Use `sample`.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.Stumps().tally([[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1])
    >>> model = bn.pymc.model(tally)
    >>> model.free_RVs, model.observed_RVs
    ([logit_eta, h], [y])
    """
    spectrum = check_tally(tally).spectrum
    if isinstance(lam, str) and lam == "auto":
        lam = full_bayes(tally, lam=lam, noise=noise, support=support).lam
    prior = read_prior(spectrum.m, lam, noise, support)
    if check_choice("marginalize", marginalize, (False, True)) and prior.known is not None:
        raise ValueError(
            "With a known rate and h summed out, nothing is left to sample. Keep h in the model, "
            "as the default sampler does, or give noise as a distribution."
        )
    with pm.Model(model=None) as built:
        eta = noise_prior(m=prior.m, lam=prior.lam, noise=prior.noise, support=prior.support)
        if prior.known is not None:
            eta = pm.Data("eta", prior.known)
        add_class("h", tally, fingerprint(tally))
        if marginalize:
            # Shifting by the fewest errors keeps the digits of the sum when m is huge.
            fewest, theta = spectrum.counts[0], _logit(built)
            terms = spectrum.log_masses + _times(spectrum.counts - fewest, theta)
            pm.Potential("likelihood", _log_likelihood(fewest, built, prior) + pt.logsumexp(terms))
            return built
        if (listed := tally.as_list()) is not None:
            h = _categorical("h", listed.log_prior)
            errors = pm.Deterministic("errors", pt.as_tensor(listed.errors.astype(np.int64))[h])
            if has_rows(tally):
                clean = _clean_labels(listed, h)
                labels = pm.Data("labels", tally.labels.bits.astype(np.int64), dims="row")
                NoisyBernoulli("y", clean, eta, observed=labels, dims="row")
                return built
        else:
            errors = _categorical("errors", spectrum.log_mass)
        pm.Potential("likelihood", _log_likelihood(errors, built, prior))
    return built


def _categorical(name: str, log_prior: Floats) -> Any:
    """Add a categorical variable. A potential restores any prior too small for a float."""
    floored = np.where(np.isneginf(log_prior), -np.inf, np.maximum(log_prior, _LEAST_LOG_PRIOR))
    choice = pm.Categorical(name, p=np.exp(floored - log_sum(floored)))
    if (raised := floored > log_prior).any():
        excess = np.subtract(log_prior, floored, out=np.zeros(len(floored)), where=raised)
        pm.Potential(f"{name}_tail", pt.as_tensor(excess)[choice])
    return choice


def _logit(built: Any) -> Any:
    """Return logit(eta): the free variable, which never underflows, unless `pm.do` has set eta."""
    eta, theta = built["eta"], built["logit_eta"].astype("float64")
    is_free = pt.eq(eta, pt.sigmoid(theta))
    return pt.switch(is_free, theta, pm.math.logit(pt.switch(is_free, 0.5, eta)))


def _log_likelihood(errors: Any, built: Any, prior: NoisePrior) -> Any:
    theta = _logit(built) if prior.known is None else pm.math.logit(built["eta"].astype("float64"))
    return -_times(errors, pt.softplus(-theta)) - _times(prior.m - errors, pt.softplus(theta))


def _times(count: Any, value: Any) -> Any:
    """Multiply, where a count of 0 cancels the infinite log of a rate of 0 or 1."""
    return count * pt.switch(count > 0, value, 0)


def _clean_labels(tally: ListedTally, h: Any) -> Any:
    """Add the rows as data, and return h(x) on them. Only the drawn hypothesis is ever run."""
    rows, labels = tally.rows, pt.TensorType("int8", (None,))

    def predict(index: Any, X: Any = rows) -> Any:
        # Samplers may propose an index outside the list, which the prior then rejects.
        inside = min(max(int(index), 0), len(tally.errors) - 1)
        return tally.labels.encode(tally.hypothesis(inside)(X))

    if isinstance(rows, Tiled) and np.prod(rows.shape) <= MAX_DATA_CELLS:
        predictions = rows.block(slice(None), slice(None)).astype(float)
        X = pm.Data("X", predictions, dims=("row", "hypothesis"))
        column = X[:, pt.clip(h, 0, X.shape[1] - 1)]
        fits = pt.eq(X.shape[1], rows.shape[1]), pt.all(pt.eq(column, 0) | pt.eq(column, 1))
        message = f"X must hold the predictions of all {rows.shape[1]} hypotheses, coded as 0/1."
        return CheckAndRaise(ValueError, message)(column, *fits).astype("int8")
    if isinstance(rows, Table) and (matrix := _numbers(rows)) is not None:
        return Call(predict, labels)(h, pm.Data("X", matrix, dims=("row", "feature")))
    return Call(predict, labels)(h)[pm.Data("rows", np.arange(tally.spectrum.m), dims="row")]


def _numbers(table: Table) -> Floats | None:
    """Return a table in its original columns, if it is small and all finite numbers."""
    schema = table.schema
    if len(table) * schema.width > MAX_DATA_CELLS:
        return None
    matrix = np.zeros((len(table), schema.width))
    for field, column in zip(schema.fields, table.columns, strict=True):
        if field.kind not in ("number", "flag") or not np.isfinite(column).all():
            return None
        matrix[:, field.position] = column
    return matrix
