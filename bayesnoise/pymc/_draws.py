"""A sampler's draws, checked against the model that they are said to come from.

A fingerprint shows that the class and the training rows are the same. With `summed_out`, each draw
also recorded its log evidence, which shows that the labels and the likelihood are.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayesnoise._base.checks import some
from bayesnoise._base.types import Bools
from bayesnoise._base.warnings import warn
from bayesnoise._core.conditional import Conditional
from bayesnoise._core.tally import Tally
from bayesnoise._posterior.export.stored import FINGERPRINT
from bayesnoise.pymc._evidence import EVIDENCE, evidence_node, summed_classes
from bayesnoise.pymc._graph import INTERPRETED
from bayesnoise.pymc._jumping_nuts import warn_of_missed_modes
from bayesnoise.pymc._modes import Odds
from bayesnoise.pymc._stored import as_number, classes_of, read_groups, variables_of

_SAMPLE_DIMS = ("chain", "draw", "sample")
# The relative and absolute gap, in nats, past which an evidence is not the one that was recorded.
_EVIDENCE_GAP = 1e-6
# About this many evenly spaced draws are searched for each heavy mode.
_WATCHED_DRAWS = 50


def other_model(reason: str) -> ValueError:
    """Return the error for draws that do not fit the model."""
    return ValueError(
        f"The draws are not from this model: {reason}. Build the model as it was when they were "
        "drawn, or sample again."
    )


class ModelDraws:
    """The draws of a model around one of its hypothesis classes.

    Attributes
    ----------
    model : pm.Model
    name : str
        The name of the class in the model.
    source : Prepared or Tally
        The class on the training rows. It is a tally in the model of `bn.pymc.model`.
    is_summed_out : bool
    groups, variables, attrs : dict
        ArviZ's groups, and the arrays and attributes of the posterior group.
    """

    def __init__(self, idata: Any, model: Any, name: str | None) -> None:
        self.groups = read_groups("idata", idata)
        self.variables = variables_of(self.groups["posterior"])
        self.attrs = getattr(self.groups["posterior"], "attrs", {})
        self.model = _given_or_current(model)
        self.name = _choose_class(self.model, name)
        self.is_summed_out = self.name in summed_classes(self.model)

        fingerprint = classes_of(self.model)[self.name]
        self.source = fingerprint.tag.hypothesis_class
        stored = variables_of(self.groups.get("constant_data", {})).get(fingerprint.name)
        if isinstance(self.source, Tally) and FINGERPRINT in self.attrs:
            stored = as_number(self.attrs[FINGERPRINT])
        if stored is not None and np.any(np.asarray(stored) != fingerprint.get_value()):
            raise other_model("their fingerprint is of another class, or of other training rows")
        if self.is_summed_out:
            self._is_checked = self.name + EVIDENCE in self.variables
        else:
            self._is_checked = stored is not None

    def warn_if_unchecked(self) -> None:
        """Warn if nothing ties the draws to the model."""
        if not self._is_checked:
            warn(
                "These draws carry no fingerprint, so nothing shows that the model has the class "
                "and the training rows that they were drawn with. If it has not, this result is "
                "wrong. Pass the sampler's whole result, with all its variables, or sample again."
            )

    def need_free(self, name: str) -> None:
        """Refuse a model in which a variable has been fixed."""
        if self.model[name] not in self.model.free_RVs:
            raise ValueError(
                f"{name!r} was fixed by pm.do or pm.observe, so this model has no posterior over "
                "hypotheses. Pass the model that the draws are from."
            )

    def get(self, name: str, ndim: int = 0) -> Any:
        """Return the draws of a variable with `ndim` dimensions, all along one first axis."""
        if name not in self.variables:
            raise ValueError(
                f"This needs draws of {name!r}, but idata has only {some(self.variables)}. Keep it "
                "in var_names when you sample."
            )
        values = self.variables[name]
        if hasattr(values, "dims"):
            values = values.transpose(*_SAMPLE_DIMS, ..., missing_dims="ignore")
        values = np.asarray(values)
        if not values.size or np.isnan(values).any():
            raise ValueError(f"The draws of {name!r} are empty or hold NaN.")
        own_shape = values.shape[values.ndim - ndim :]
        return values.reshape(-1, *own_shape)

    def points(self, variables: list[Any]) -> list[tuple[Any, ...]]:
        """Return the values of some variables at each draw. With none, there is one empty point."""
        columns = [self.get(each.name, each.ndim).astype(each.dtype) for each in variables]
        return list(zip(*columns, strict=True)) or [()]

    def clean_labels(self) -> Bools:
        """Return the draws of a `CleanLabels` variable."""
        self.need_free(self.name)
        drawn = self.get(self.name, ndim=1)
        m = self.source.m
        if drawn.shape[1] != m or not np.isin(drawn, (0, 1)).all():
            raise other_model(f"{self.name!r} is not a label, 0 or 1, for each of {m} rows")
        return drawn.astype(bool)

    def conditionals(self) -> Iterator[Conditional]:
        """Yield the posterior of a summed-out class at each draw."""
        variables, loglik_at = self._loglik_function()
        points = self.points(variables)
        recorded = self.get(self.name + EVIDENCE) if self._is_checked else None
        spacing = len(points) // _WATCHED_DRAWS + 1
        watched = []
        for index, point in enumerate(points):
            with np.errstate(all="ignore"):
                conditional = self.source.condition(np.array(loglik_at(*point), order="C"))
            found = conditional.log_evidence
            expected = found if recorded is None else recorded[index]
            agrees = np.isclose(found, expected, rtol=_EVIDENCE_GAP, atol=_EVIDENCE_GAP)
            if not np.isfinite(found) or not agrees:
                raise other_model("its likelihood has changed, as after pm.set_data or pm.do")
            if index % spacing == 0:
                watched.append(Odds.of(conditional))
            yield conditional
        warn_of_missed_modes(self.model, self.name, watched)

    def _loglik_function(self) -> tuple[list[Any], Any]:
        """Return the free variables that a potential's `loglik` rests on, and its function."""
        model = self.model
        (loglik,) = evidence_node(model[self.name]).inputs
        reached = set(ancestors([loglik], blockers=model.basic_RVs))
        inputs = {rv: rv.type() for rv in model.free_RVs if rv in reached}
        observed = {rv: model.rvs_to_values[rv].astype(rv.dtype) for rv in model.observed_RVs}
        loglik = graph_replace(loglik, inputs | observed, strict=False)
        return list(inputs), pytensor.function(list(inputs.values()), loglik, mode=INTERPRETED)


def _given_or_current(model: Any) -> Any:
    if model is None:
        model = pm.Model.get_context(error_if_none=False)
    if not hasattr(model, "free_RVs"):
        raise TypeError(
            "Draws hold no hypotheses, so this needs the PyMC model that they are from. Pass "
            "model=model, or call it inside `with model:`. For the draws of bn.pymc.sample or "
            "to_arviz, pass model=bn.pymc.model(tally)."
        )
    return model


def _choose_class(model: Any, name: str | None) -> str:
    classes = classes_of(model)
    if not classes:
        raise ValueError(
            "model has no hypothesis class. Build it with bn.pymc.CleanLabels, "
            "bn.pymc.summed_out or bn.pymc.model. If its data were frozen or pruned since, pass "
            "the model from before that. A model that needs no class, as with NoisyRatings, gets "
            "its log-likelihood from PyMC's own pm.compute_log_likelihood."
        )
    if name is None and len(classes) == 1:
        (name,) = classes
    if name is None or name not in classes:
        raise ValueError(f"name must be one of the model's classes, {some(classes)}; got {name!r}.")
    return name
