"""The evidence of a class as a node of a PyTensor graph, with its exact gradient.

    log Z = log sum over h of prior(h) exp(sum over i of loglik[i, h(x_i)])

Its derivative in loglik[i, c] is the posterior probability that h(x_i) = c. So the vote on the
training rows is the gradient, and PyTensor carries it on to the noise model's parameters.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from bayesnoise._base.types import Floats
from bayesnoise._core.conditional import Conditional, Prepared
from bayesnoise.pymc._stored import classes_of

# Draws keep log Z under the name of the class, followed by this.
EVIDENCE = "_log_evidence"


class Evidence:
    """The log evidence as a function of `loglik`. Its gradient reuses the latest sum."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared
        self.shape = (prepared.m, 2)
        self._latest: Conditional | None = None

    def __call__(self, loglik: Floats) -> float:
        return self._given(loglik).log_evidence

    def gradient(self, loglik: Floats) -> Floats:
        """Return each label's posterior probability on each row, or zeros if there is none."""
        conditional = self._given(loglik)
        if not np.isfinite(conditional.log_evidence):
            return np.zeros(self.shape)
        return conditional.label_mass(self.prepared.rows)

    def wrong_shape(self, shape: tuple[int | None, ...]) -> ValueError:
        """Return the error for a `loglik` that does not fit the rows."""
        return ValueError(
            f"loglik must have shape {self.shape}, with a row for each row of X and a column for "
            f"each clean label, but has shape {shape}. Stack the two columns with axis=1."
        )

    def _given(self, loglik: Floats) -> Conditional:
        if loglik.shape != self.shape:
            raise self.wrong_shape(loglik.shape)
        latest = self._latest
        if latest is None or not np.array_equal(latest.loglik, loglik):
            own_copy = np.array(loglik, order="C")  # PyTensor reuses its arrays.
            latest = self.prepared.condition(own_copy)
            self._latest = latest
        return latest


def summed_classes(model: Any) -> list[str]:
    """Return the names of the classes that a model sums out."""
    return [name for name in classes_of(model) if model.named_vars.get(name) in model.potentials]


def evidence_node(graph: Any, like: Any = None) -> Any:
    """Return the node that applies an `Evidence` in a graph: the same as in `like`, if given."""
    nodes = [variable.owner for variable in ancestors([graph]) if variable.owner]
    if like is not None:
        op = evidence_node(like).op
        return next(node for node in nodes if node.op is op)
    return next(node for node in nodes if isinstance(getattr(node.op, "function", None), Evidence))
