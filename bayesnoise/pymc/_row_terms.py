"""Read each row's two log-likelihoods off a PyMC model.

With the other variables held fixed, the exact step needs the model's log density in the form

    constant + sum over rows i of loglik[i, h_i]

PyMC gives it as an array of terms, such as one for each observation. Which row a term belongs to is
found by evaluating the terms, so it does not matter how the model was written. Label each row with
one binary digit of its own position. A term then takes the value that it has when all labels are 1
exactly if that digit of its row is 1, so log2(m) evaluations spell out the row of every term.
Terms that several rows share, such as a dot product, cost one evaluation for each row.

Other variables can change all of this, for example through a random index. So it is worked out
again in every sweep, and tested on random labels and on those that the sweep starts from and draws.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import walk
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import math
from pytensor.tensor.basic import Nonzero
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise.pymc._graph import uses

_NOT_A_SUM = (
    "The model's log density is not a sum over the rows of {name!r}: some term depends on the "
    "clean labels of several rows together, so they cannot be drawn exactly. Let each term of the "
    "likelihood, and of any potential, use the clean label of one row."
)
_NOT_A_NUMBER = (
    "The model's log density is NaN or +inf for a clean label of row {row} of {name!r}. Look for "
    "0 * log(0), and choose between the two labels with pm.math.switch."
)
_NO_START = (
    "A term that several rows of {name!r} share is not finite at the starting labels, so it does "
    "not show which rows to change. Give pm.Potential a vector with a term for each row, and keep "
    "every parameter valid under both labels."
)


def term_vector(terms: list[Any], labels: Any, name: str) -> Any:
    """Return the terms of a log density as one vector, whose length is the same for all labels."""
    parts = []
    for part in (part for term in terms for part in _summands(term)):
        nodes = [found.owner for found in walk([part], _operands) if found.owner]
        # Random labels would almost never meet a condition on many rows at once.
        tests = [node.out for node in nodes if isinstance(node.op, math.All | math.Any)]
        if uses([test for test in tests if test.ndim == 0], [labels]):
            raise ValueError(_NOT_A_SUM.format(name=name))
        selections = (node for node in nodes if isinstance(node.op, AdvancedSubtensor | Nonzero))
        masks = [
            index
            for node in selections
            for index in node.inputs
            if isinstance(node.op, Nonzero) or getattr(index, "dtype", None) == "bool"
        ]
        parts.append(part.sum(keepdims=True) if uses(masks, [labels]) else part)
    return pt.concatenate(parts)


def _operands(variable: Any) -> list[Any]:
    """Return what a value is computed from, less the conditions that only check it."""
    if variable.owner is None:
        return []
    return variable.owner.inputs[: 1 if isinstance(variable.owner.op, CheckAndRaise) else None]


def _summands(term: Any) -> Iterator[Any]:
    """Split a term of a log density into vectors with the same total, undoing its outer sums."""
    op = getattr(term.owner, "op", None)
    if isinstance(op, math.Sum | ViewOp):
        yield from _summands(term.owner.inputs[0])
    elif op == pt.add and term.ndim == 0:
        for part in term.owner.inputs:
            yield from _summands(part)
    else:
        yield term.ravel()


class RowTerms:
    """The log density as a sum over rows, at one value of the other variables.

    Parameters
    ----------
    evaluate : callable
        From the clean labels to the vector of the log density's terms.
    current : ndarray of bool
        Clean labels that the model allows.
    probes : ndarray of bool
        Further labellings, one a row, on which to test the sum.
    name : str
        The name of the clean labels, for messages.

    Attributes
    ----------
    loglik : ndarray of shape (m, 2)
        Each row's log-likelihood under each clean label, up to a constant for the row.
    """

    def __init__(
        self, evaluate: Callable[[Bools], Floats], current: Bools, probes: Bools, name: str
    ) -> None:
        m = len(current)
        self._evaluate, self._name = evaluate, name
        self._zero, self._one = evaluate(np.zeros(m, bool)), evaluate(np.ones(m, bool))
        self._varies = _differ(self._zero, self._one)
        digits = (np.arange(m) >> np.arange((m - 1).bit_length())[:, None]) & 1
        labellings = np.vstack([current, probes, digits.astype(bool)])
        values = np.array([evaluate(labels) for labels in labellings])
        self._rows = self._spell_rows(values[1 + len(probes) :], m)
        self._shared = _differ(values, self._predict(labellings)).any(axis=0)

        self._current, self._base = current, values[0][self._shared]
        self._changes = self._change_each_row() if self._shared.any() else np.zeros(m)
        own = self._varies & ~self._shared
        sums = [np.bincount(self._rows[own], ends[own], m) for ends in (self._zero, self._one)]
        self.loglik = np.column_stack(sums).astype(float)
        self.loglik[np.arange(m), 1 - current] += self._changes
        if not (is_number := self.loglik < np.inf).all():
            raise ValueError(_NOT_A_NUMBER.format(name=name, row=np.argwhere(~is_number)[0, 0]))
        if self._shared.any():
            self._check_shared(np.zeros(m, bool), self._zero)
            self._check_shared(np.ones(m, bool), self._one)
            for labels, terms in zip(labellings, values, strict=True):
                self._check_shared(labels, terms)

    def holds_at(self, labels: Bools) -> bool:
        """Return whether each term follows its row here. Refuse shared terms that do not add up."""
        terms = self._evaluate(labels)
        self._check_shared(labels, terms)
        return not (_differ(terms, self._predict(labels)) & ~self._shared).any()

    def _spell_rows(self, values: Floats, m: int) -> Ints:
        """Return the row of each term, from its values under the binary digits of the positions."""
        rows = 2 ** np.arange(len(values)) @ _differ(values, self._zero)
        return np.minimum(rows, m - 1)

    def _predict(self, labels: Bools) -> Floats:
        """Return the terms, if each depended on its own row alone."""
        return np.where(labels[..., self._rows], self._one, self._zero)

    def _change_each_row(self) -> Floats:
        """Return the change in the shared terms when one row alone takes its other label."""
        if not np.isfinite(self._base).all():
            raise ValueError(_NO_START.format(name=self._name))
        changes, labels = np.empty(len(self._current)), self._current.copy()
        for row in range(len(labels)):
            labels[row] ^= True
            changes[row] = np.sum(self._evaluate(labels)[self._shared] - self._base)
            labels[row] ^= True
        return changes

    def _check_shared(self, labels: Bools, terms: Floats) -> None:
        """Refuse shared terms whose change is not the sum of the changes from each row."""
        found = np.sum(terms[self._shared] - self._base)
        changes = self._changes[labels != self._current]
        size = np.abs(self._base).sum() + np.abs(changes[np.isfinite(changes)]).sum()
        rounding = 4 * np.finfo(terms.dtype).eps * (len(changes) + 1) * size
        if not np.isclose(found, changes.sum(), rtol=0, atol=1e-9 + rounding):
            raise ValueError(_NOT_A_SUM.format(name=self._name))


def _differ(a: Floats, b: Floats) -> Bools:
    """Compare exactly, with NaN equal to itself."""
    return (a != b) & ~(np.isnan(a) & np.isnan(b))
