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
from functools import lru_cache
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

# A sum is off if it misses by more than this many nats, and this many roundings for each addition.
_LEAST_GAP = 1e-9
_ROUNDINGS = 4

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


def terms_using(model: Any, variables: list[Any], labels: Any) -> dict[str, Any]:
    """Return the log density of each of `variables` that depends on the labels, by name."""
    terms = model.logp(vars=variables, sum=False) if variables else []
    pairs = zip(variables, terms, strict=True)
    return {variable.name: term for variable, term in pairs if uses([term], [labels])}


def term_vector(terms: list[Any], labels: Any, name: str) -> Any:
    """Return the terms of a log density as one vector, whose length is the same for all labels."""
    vectors = [] if terms else [pt.zeros(1)]
    for term in terms:
        for part in summands(term):
            nodes = [variable.owner for variable in walk([part], _operands) if variable.owner]
            # Random labels would almost never meet a condition on many rows at once.
            if uses(_conditions_on_all(nodes), [labels]):
                raise ValueError(_NOT_A_SUM.format(name=name))
            length_varies = uses(_masks(nodes), [labels])
            vectors.append(part.sum(keepdims=True).ravel() if length_varies else part.ravel())
    vector = pt.concatenate(vectors)
    return vector if vector.dtype.startswith("float") else vector.astype("float64")


def _conditions_on_all(nodes: list[Any]) -> list[Any]:
    """Return the results of `all` and `any` over a whole array."""
    tests = [node.out for node in nodes if isinstance(node.op, math.All | math.Any)]
    return [test for test in tests if test.ndim == 0]


def _masks(nodes: list[Any]) -> list[Any]:
    """Return the arrays whose true entries select from another, as in ``a[mask]`` or `nonzero`."""
    masks = []
    for node in nodes:
        if isinstance(node.op, Nonzero):
            masks += node.inputs
        elif isinstance(node.op, AdvancedSubtensor):
            masks += [index for index in node.inputs if getattr(index, "dtype", None) == "bool"]
    return masks


def _operands(variable: Any) -> list[Any]:
    """Return what a value is computed from, less the conditions that only check it."""
    if variable.owner is None:
        return []
    if isinstance(variable.owner.op, CheckAndRaise):
        return variable.owner.inputs[:1]
    return variable.owner.inputs


def summands(term: Any) -> Iterator[Any]:
    """Split a term of a log density into arrays with the same total, undoing its outer sums."""
    op = getattr(term.owner, "op", None)
    if isinstance(op, math.Sum | ViewOp):
        yield from summands(term.owner.inputs[0])
    elif op == pt.add and term.ndim == 0:
        for part in term.owner.inputs:
            yield from summands(part)
    else:
        yield term


class RowTerms:
    """The log density as a sum over rows, at one value of the other variables.

    Parameters
    ----------
    evaluate : callable
        From labellings, one a line, to the terms of the log density under each.
    current : ndarray of bool
        Clean labels that the model allows.
    probes : ndarray of bool
        Further labellings on which to test the sum.
    name : str
        The name of the clean labels, for messages.

    Attributes
    ----------
    loglik : ndarray of shape (m, 2)
        Each row's log-likelihood under each clean label, up to a constant for the row.
    if_zero, if_one : ndarray
        Each term when all labels are 0, and when all are 1.
    rows : ndarray of int
        The row of each term. It means nothing for a term that is shared or does not vary.
    varies, shared : ndarray of bool
        Whether each term differs between all zeros and all ones, and whether it uses several rows.
    """

    def __init__(
        self, evaluate: Callable[[Bools], Floats], current: Bools, probes: Bools, name: str
    ) -> None:
        m = len(current)
        self._evaluate = evaluate
        self._current = current
        self._name = name

        spelling = _spelling_labels(m)
        labellings = np.vstack([spelling, probes, current])
        values = evaluate(labellings)
        self.if_zero = values[0]
        self.if_one = values[1]
        changed = _differ(values[1 : len(spelling)], self.if_zero)
        self.varies = changed[0]
        digits = changed[1:]
        self.rows = np.minimum(2 ** np.arange(len(digits)) @ digits, m - 1)
        self.shared = _differ(values, self._predict(labellings)).any(axis=0)

        own = self.varies & ~self.shared
        self.loglik = self.by_row(own, self.rows[own])
        self._has_shared = self.shared.any()
        if self._has_shared:
            self._shared_now = values[-1][self.shared]
            self._changes = self._change_each_row()
            self.loglik[np.arange(m), 1 - current] += self._changes

        is_number = self.loglik < np.inf
        if not is_number.all():
            raise ValueError(_NOT_A_NUMBER.format(name=name, row=np.argwhere(~is_number)[0, 0]))
        if self._has_shared:
            for labels, terms in zip(labellings, values, strict=True):
                self._check_shared(labels, terms)

    def by_row(self, chosen: Bools, rows: Ints) -> Floats:
        """Add each of the chosen terms to its row, under each label, with shape (m, 2)."""
        m = len(self._current)
        sums = np.empty((m, 2))
        sums[:, 0] = np.bincount(rows, self.if_zero[chosen], m)
        sums[:, 1] = np.bincount(rows, self.if_one[chosen], m)
        return sums

    def holds_at(self, labels: Bools) -> bool:
        """Return whether each term follows its row here. Refuse shared terms that do not add up."""
        terms = self._evaluate(labels[None])[0]
        if self._has_shared:
            self._check_shared(labels, terms)
        strays = _differ(terms, self._predict(labels)) & ~self.shared
        return not strays.any()

    def _predict(self, labels: Bools) -> Floats:
        """Return the terms, if each depended on its own row alone."""
        return np.where(labels.take(self.rows, axis=-1), self.if_one, self.if_zero)

    def _change_each_row(self) -> Floats:
        """Return the change in the shared terms when one row alone takes its other label."""
        if not np.isfinite(self._shared_now).all():
            raise ValueError(_NO_START.format(name=self._name))
        labels = self._current.copy()
        changes = np.empty(len(labels))
        for row in range(len(labels)):
            labels[row] ^= True
            terms = self._evaluate(labels[None])[0]
            changes[row] = np.sum(terms[self.shared] - self._shared_now)
            labels[row] ^= True
        return changes

    def _check_shared(self, labels: Bools, terms: Floats) -> None:
        """Refuse shared terms whose change is not the sum of the changes from each row."""
        found = np.sum(terms[self.shared] - self._shared_now)
        changes = self._changes[labels != self._current]
        size = np.abs(self._shared_now).sum() + np.abs(changes[np.isfinite(changes)]).sum()
        rounding = _ROUNDINGS * np.finfo(terms.dtype).eps * (len(changes) + 1) * size
        if not np.isclose(found, changes.sum(), rtol=0, atol=_LEAST_GAP + rounding):
            raise ValueError(_NOT_A_SUM.format(name=self._name))


@lru_cache(maxsize=4)
def _spelling_labels(m: int) -> Bools:
    """Return all zeros, all ones, and then each binary digit of the rows' positions."""
    places = np.arange((m - 1).bit_length())[:, None]
    digits = (np.arange(m) >> places) & 1
    return np.vstack([np.zeros(m), np.ones(m), digits]).astype(bool)


def _differ(a: Floats, b: Floats) -> Bools:
    """Compare exactly, with NaN equal to itself."""
    unequal = a != b
    is_nan = np.isnan(b)
    return unequal & ~(is_nan & np.isnan(a)) if is_nan.any() else unequal
