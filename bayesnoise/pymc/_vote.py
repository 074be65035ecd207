"""Predictions for new rows from the draws of a PyMC model.

Draws hold no hypotheses. They hold something given which the vote is exact: the clean labels of the
training rows, the parameters of the noise, an error count or a position in a list. The posterior
vote is the mean of those exact votes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from scipy.special import logit

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._core.conditional import Prepared
from bayesnoise._core.tally import Tally, need_rows
from bayesnoise._core.voting import normalised
from bayesnoise._posterior.export.groups import FINGERPRINT
from bayesnoise._posterior.export.pointwise import counts_given_theta
from bayesnoise.pymc._graph import INTERPRETED
from bayesnoise.pymc._stored import as_number, classes_of, read_groups, variables_of
from bayesnoise.pymc._summed_out import EVIDENCE, Evidence

_SAMPLE_DIMS = ("chain", "draw", "sample")
_REMEDY = "Build the model as it was when they were drawn, or sample again."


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
        with no fingerprint are accepted with a warning.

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
    model, groups = pm.modelcontext(model), read_groups("idata", idata)
    name, data = _choose_class(model, name)
    source, draws = data.tag.hypothesis_class, _Draws(groups["posterior"])
    stored = variables_of(groups.get("constant_data", {})).get(data.name)
    if isinstance(source, Tally) and FINGERPRINT in draws.attrs:
        stored = as_number(draws.attrs[FINGERPRINT])
    if stored is not None and np.any(np.asarray(stored) != data.get_value()):
        raise _other_model("their fingerprint is of another class, or of other training rows")

    if isinstance(source, Tally):
        mass = _tally_mass(source, model, draws, X)
    elif model[name] in model.potentials:
        mass = _summed_out_mass(source, model, name, draws, X)
        # Only the evidence shows a change in the labels, which the fingerprint leaves out.
        stored = draws.variables.get(name + EVIDENCE)
    else:
        mass = _clean_labels_mass(source, _free(model, name), draws, X)
    if stored is None:
        warn(
            "These draws carry no fingerprint, so nothing shows that the model has the class and "
            "the training rows that they were drawn with. If it has not, the vote is wrong. Pass "
            "the sampler's whole result, with all its variables, or sample again."
        )
    return normalised(mass)[:, 1]


class _Draws:
    """The variables of a posterior group, with all their draws along the first axis."""

    def __init__(self, group: Any) -> None:
        self.variables, self.attrs = variables_of(group), getattr(group, "attrs", {})

    def get(self, name: str, ndim: int = 0) -> Any:
        """Return the draws of a variable with `ndim` dimensions of its own."""
        if name not in self.variables:
            raise ValueError(
                f"The vote needs draws of {name!r}, but idata has only {some(self.variables)}. "
                "Keep it in var_names when you sample."
            )
        values = self.variables[name]
        if hasattr(values, "dims"):
            values = values.transpose(*_SAMPLE_DIMS, ..., missing_dims="ignore")
        values = np.asarray(values)
        if not values.size or np.isnan(values).any():
            raise ValueError(f"The draws of {name!r} are empty or hold NaN.")
        return values.reshape(-1, *values.shape[values.ndim - ndim :])

    def shares(self, name: str, possible: Any) -> Floats:
        """Return how often a whole number was drawn at each position of the mask `possible`."""
        values = self.get(name)
        if not np.isin(values, np.flatnonzero(possible)).all():
            raise _other_model(f"{name!r} takes a value that is impossible here")
        return np.bincount(values.astype(int), minlength=len(possible)) / len(values)


def _other_model(reason: str) -> ValueError:
    return ValueError(f"The draws are not from this model: {reason}. {_REMEDY}")


def _choose_class(model: Any, name: str | None) -> tuple[str, Any]:
    classes = classes_of(model)
    if not classes:
        raise ValueError(
            "model has no hypothesis class. Build it with bn.pymc.CleanLabels, "
            "bn.pymc.summed_out or bn.pymc.model. If its data were frozen or pruned since, pass "
            "the model from before that."
        )
    if name is None and len(classes) == 1:
        (name,) = classes
    if name not in classes:
        raise ValueError(f"name must be one of the model's classes, {some(classes)}; got {name!r}.")
    return name, classes[name]


def _free(model: Any, name: str) -> Any:
    if model[name] not in model.free_RVs:
        raise ValueError(
            f"{name!r} was fixed by pm.do or pm.observe, so this model has no posterior over "
            "hypotheses. Pass the model that the draws are from."
        )
    return model[name]


def _tally_mass(tally: Tally, model: Any, draws: _Draws, X: TableLike) -> Floats:
    """Vote by the draws of h, or else of its error count, or else of eta."""
    need_rows(tally, "A vote")
    spectrum, listed = tally.spectrum, tally.as_list()
    if draws.attrs.get("m", spectrum.m) != spectrum.m:
        raise _other_model(f"they are of {draws.attrs['m']} rows, and it has {spectrum.m}")
    choice = "errors" if listed is None else "h"
    if choice in model.named_vars:
        _free(model, choice)
    elif choice not in draws.variables:
        theta = logit(draws.get("eta"))
        if "logit_eta" in draws.variables:
            theta = np.where(np.isfinite(theta), theta, draws.get("logit_eta"))
        q: Any = sum(np.exp(part).sum(axis=0) for part in counts_given_theta(spectrum, theta))
        return tally.label_mass(X, spectrum.spread_out(q[None]))[0]
    if listed is not None:
        weights = draws.shares("h", listed.log_prior > -np.inf)
        errors = listed.errors[draws.get("h").astype(int)]
        if "errors" in draws.variables and not np.array_equal(draws.get("errors"), errors):
            raise _other_model("their hypotheses make other numbers of errors here")
        return listed.weighted_mass(X, weights[None])[0]
    q = draws.shares("errors", spectrum.log_mass > -np.inf)
    if draws.attrs.get("rule") == "mdl":  # It keeps one hypothesis of its count.
        bits = tally.labels.encode(tally.best(int(q.argmax()))(X))
        return np.column_stack([~bits, bits]).astype(float)
    return tally.label_mass(X, q[None])[0]


def _clean_labels_mass(prepared: Prepared, labels: Any, draws: _Draws, X: TableLike) -> Floats:
    """Vote by the prior among the hypotheses that give each drawn labelling."""
    drawn, rows = draws.get(labels.name, ndim=1), prepared.read(X)
    if drawn.shape[1] != prepared.m or not np.isin(drawn, (0, 1)).all():
        raise _other_model(f"{labels.name!r} is not a label, 0 or 1, for each of {prepared.m} rows")
    packed = np.packbits(drawn.astype(bool), axis=1)
    _, firsts, repeats = np.unique(packed, axis=0, return_index=True, return_counts=True)
    mass: Any = 0.0
    for first, count in zip(firsts, repeats, strict=True):
        conditional = prepared.condition(np.where(drawn[first, :, None] == (0, 1), 0.0, -np.inf))
        if conditional.log_evidence == -np.inf:
            raise _other_model("no hypothesis gives the rows the labels that were drawn")
        mass += count * conditional.label_mass(rows)
    return mass


def _summed_out_mass(
    prepared: Prepared, model: Any, name: str, draws: _Draws, X: TableLike
) -> Floats:
    """Vote under each draw's log-likelihoods, if they give the evidence that the draw recorded."""
    needed, loglik_of = _loglik_function(model, name)
    values = [draws.get(variable.name, variable.ndim).astype(variable.dtype) for variable in needed]
    points = list(zip(*values, strict=True)) or [()]
    recorded = draws.get(name + EVIDENCE) if name + EVIDENCE in draws.variables else None
    rows, mass = prepared.read(X), np.zeros(())
    for index, point in enumerate(points):
        with np.errstate(all="ignore"):
            conditional = prepared.condition(np.array(loglik_of(*point), order="C"))
        evidence = conditional.log_evidence
        expected = evidence if recorded is None else recorded[index]
        if not np.isfinite(evidence) or not np.isclose(evidence, expected, rtol=1e-6, atol=1e-6):
            raise _other_model("its likelihood has changed, as after pm.set_data or pm.do")
        mass = mass + conditional.label_mass(rows)
    return mass


def _loglik_function(model: Any, name: str) -> tuple[list[Any], Any]:
    """Return the free variables that a potential's `loglik` rests on, and its function of them."""
    nodes = (variable.owner for variable in ancestors([model[name]]) if variable.owner)
    call = next(node for node in nodes if isinstance(getattr(node.op, "function", None), Evidence))
    reached = set(ancestors(call.inputs, blockers=model.basic_RVs))
    inputs = {rv: rv.type() for rv in model.free_RVs if rv in reached}
    observed = {rv: model.rvs_to_values[rv].astype(rv.dtype) for rv in model.observed_RVs}
    loglik = graph_replace(call.inputs[0], inputs | observed, strict=False)
    return list(inputs), pytensor.function(list(inputs.values()), loglik, mode=INTERPRETED)
