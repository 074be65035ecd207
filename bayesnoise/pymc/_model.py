"""The paper's model (equation 12) as a plain `pm.Model`, with h explicit or summed out.

A hypothesis with k errors on the m rows has the likelihood eta^k (1 - eta)^(m - k). The model takes
the fullest of three forms that the tally allows:

- A list with its rows: h is a position in the list, and the labels are observed.
- Otherwise: the free variable is h's position or, for a class that is no list, k itself, with the
  prior mass w(k). The likelihood is a potential.
- On request, h summed out: the potential is the sum over k of w(k) times the likelihood.
"""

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
from bayesnoise._posterior.export.stored import fingerprint
from bayesnoise.pymc._graph import Call
from bayesnoise.pymc._likelihood import NoisyBernoulli
from bayesnoise.pymc._prior import noise_prior, read_prior
from bayesnoise.pymc._stored import add_class

# A larger table is not copied into the model, nor from there into every sampler's result.
MAX_DATA_CELLS = 10**7
# A Categorical holds probabilities, which underflow a little below this log.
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
            _add_summed_likelihood(tally, built, prior)
        else:
            _add_hypothesis_and_likelihood(tally, eta, built, prior)
    return built


def _add_summed_likelihood(tally: Tally, built: Any, prior: NoisePrior) -> None:
    spectrum = tally.spectrum
    # Shifting by the fewest errors keeps the digits of the sum when m is huge.
    fewest = spectrum.counts[0]
    terms = spectrum.log_masses + _times(spectrum.counts - fewest, _logit(built))
    pm.Potential("likelihood", _log_likelihood(fewest, built, prior) + pt.logsumexp(terms))


def _add_hypothesis_and_likelihood(tally: Tally, eta: Any, built: Any, prior: NoisePrior) -> None:
    listed = tally.as_list()
    if listed is None:
        errors = _categorical("errors", tally.spectrum.log_mass)
    else:
        h = _categorical("h", listed.log_prior)
        errors = pm.Deterministic("errors", pt.as_tensor(listed.errors.astype(np.int64))[h])
    if listed is not None and has_rows(tally):
        clean = _clean_labels(listed, h)
        labels = pm.Data("labels", tally.labels.bits.astype(np.int64), dims="row")
        NoisyBernoulli("y", clean, eta, observed=labels, dims="row")
    else:
        pm.Potential("likelihood", _log_likelihood(errors, built, prior))


def _categorical(name: str, log_prior: Floats) -> Any:
    """Add a categorical variable. A potential restores any prior too small for a float."""
    floored = np.where(np.isneginf(log_prior), -np.inf, np.maximum(log_prior, _LEAST_LOG_PRIOR))
    choice = pm.Categorical(name, p=np.exp(floored - log_sum(floored)))
    raised = floored > log_prior
    if raised.any():
        excess = np.subtract(log_prior, floored, out=np.zeros(len(floored)), where=raised)
        pm.Potential(f"{name}_tail", pt.as_tensor(excess)[choice])
    return choice


def _logit(built: Any) -> Any:
    """Return logit(eta): the free variable, which never underflows, unless `pm.do` has set eta."""
    eta = built["eta"]
    theta = built["logit_eta"].astype("float64")
    is_free = pt.eq(eta, pt.sigmoid(theta))
    set_eta = pt.switch(is_free, 0.5, eta)  # The branch not taken must have a finite gradient.
    return pt.switch(is_free, theta, pm.math.logit(set_eta))


def _log_likelihood(errors: Any, built: Any, prior: NoisePrior) -> Any:
    """Return k log(eta) + (m - k) log(1 - eta), through the logit."""
    theta = _logit(built) if prior.known is None else pm.math.logit(built["eta"].astype("float64"))
    of_errors = _times(errors, pt.softplus(-theta))
    of_the_rest = _times(prior.m - errors, pt.softplus(theta))
    return -of_errors - of_the_rest


def _times(count: Any, value: Any) -> Any:
    """Multiply, where a count of 0 cancels the infinite log of a rate of 0 or 1."""
    return count * pt.switch(count > 0, value, 0)


def _clean_labels(tally: ListedTally, h: Any) -> Any:
    """Add the rows as data, and return h(x) on them. Only the drawn hypothesis is ever run."""
    rows = tally.rows

    def predict(index: Any, X: Any = rows) -> Any:
        # Samplers may propose an index outside the list, which the prior then rejects.
        inside = min(max(int(index), 0), len(tally.errors) - 1)
        return tally.labels.encode(tally.hypothesis(inside)(X))

    if isinstance(rows, Tiled) and np.prod(rows.shape) <= MAX_DATA_CELLS:
        return _column_of_predictions(rows, h)
    run_hypothesis = Call(predict, pt.TensorType("int8", (None,)))
    matrix = _numbers(rows) if isinstance(rows, Table) else None
    if matrix is not None:
        return run_hypothesis(h, pm.Data("X", matrix, dims=("row", "feature")))
    positions = pm.Data("rows", np.arange(tally.spectrum.m), dims="row")
    return run_hypothesis(h)[positions]


def _column_of_predictions(rows: Tiled, h: Any) -> Any:
    """Add every hypothesis's predictions as data, and return h's, checked after `pm.set_data`."""
    predictions = rows.block(slice(None), slice(None)).astype(float)
    X = pm.Data("X", predictions, dims=("row", "hypothesis"))
    column = X[:, pt.clip(h, 0, X.shape[1] - 1)]
    has_all = pt.eq(X.shape[1], rows.shape[1])
    is_binary = pt.all(pt.eq(column, 0) | pt.eq(column, 1))
    message = f"X must hold the predictions of all {rows.shape[1]} hypotheses, coded as 0/1."
    return CheckAndRaise(ValueError, message)(column, has_all, is_binary).astype("int8")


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
