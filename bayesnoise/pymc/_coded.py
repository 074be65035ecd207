"""The guard that keeps every sampler but the exact step from moving the clean labels.

Only the exact step knows which labellings the class can make, and only it uses their prior. Any
other method would give a wrong answer in silence, so each kind is stopped by what it does:

- A sampler proposes new values. Samplers hold each label as one of two large codes, so a proposal
  is neither code, and decoding it raises.
- SMC rounds the codes from floats, and may fail before it proposes any. Such codes raise at once.
- A method for continuous variables, such as nutpie, asks for a gradient in the codes, which raises.
- An optimiser keeps the first labels for good, and asks for the density without its Jacobian. So
  the labels' own term raises when it is evaluated, unless the Jacobian's term has cancelled it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Constant
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Cast, RoundHalfToEven
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.rewriting.basic import register_canonicalize, register_useless

from bayesnoise._base.types import Bools, Ints

# Far apart, and far from 0 and 1, so that no sampler's step leads from one code to the other.
_CODE_OF_ZERO = 2**20
_CODE_OF_ONE = 2**21

OTHER_SAMPLER = (
    "CleanLabels can be moved only by its own exact step, which pm.sample() assigns when step= "
    "leaves it out. For nutpie, SMC, find_MAP or any other method, use bn.pymc.summed_out in its "
    "place."
)


def encode(labels: Bools) -> Ints:
    """Return the codes of some labels."""
    return np.where(labels, _CODE_OF_ONE, _CODE_OF_ZERO)


def decode(codes: Ints) -> Bools:
    """Return the labels of some codes."""
    return codes == _CODE_OF_ONE


class _CheckCodes(CheckAndRaise):
    """A check that also refuses to be differentiated."""

    def pullback(self, *arguments: Any) -> Any:
        raise ValueError(OTHER_SAMPLER)

    L_op = pullback  # Its name before PyTensor 3.


class _NeedsJacobian(CheckAndRaise):
    """A check that always fails."""


class _Jacobian(CheckAndRaise):
    """A check that always passes, and marks the term that cancels `_NeedsJacobian`."""


class Coded(Transform):
    """From labels to the codes that samplers hold, and back."""

    name = "coded"

    def forward(self, value: Any, *inputs: Any) -> Any:
        """Encode."""
        codes = pt.switch(value, _CODE_OF_ONE, _CODE_OF_ZERO)
        # A constant is a starting point, which PyMC casts to integers. nutpie jitters it first,
        # which on integers would fail with a message of PyTensor's, before the guard is reached.
        return codes.astype("float64" if isinstance(value, Constant) else "int64")

    def backward(self, value: Any, *inputs: Any) -> Any:
        """Decode, and raise on anything that is not a code."""
        is_code = pt.eq(value, _CODE_OF_ZERO) | pt.eq(value, _CODE_OF_ONE)
        checked = _CheckCodes(ValueError, OTHER_SAMPLER)(value, is_code.all())
        return pt.eq(checked, _CODE_OF_ONE).astype("int64")

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Return 0, after decoding, so that every density checks the codes."""
        labels = self.backward(value)
        return _Jacobian(ValueError, OTHER_SAMPLER)(pt.zeros(()), pt.all(labels >= 0))


def held_log_prior(labels: Any) -> Any:
    """Return the labels' term for steps that hold them fixed: 0, once the Jacobian is added."""
    return _NeedsJacobian(ValueError, OTHER_SAMPLER)(pt.zeros(()), pt.all(labels < 0))


@register_useless
@register_canonicalize
@node_rewriter([pt.add])
def _cancel_held_log_prior(graph: Any, node: Any) -> list[Any] | None:
    """Rewrite the sum of `held_log_prior` and the Jacobian's term as the second alone."""
    held, jacobian = node.inputs[0], node.inputs[-1]
    if len(node.inputs) != 2 or not _made_by(held, _NeedsJacobian):
        return None
    if any(_made_by(variable, _Jacobian) for variable in ancestors([jacobian])):
        return [jacobian]
    return None


@register_useless
@register_canonicalize
@node_rewriter([_CheckCodes])
def _refuse_rounded_codes(graph: Any, node: Any) -> list[Any] | None:
    """Rewrite the check as one that fails, if the codes were rounded and then cast."""
    codes = node.inputs[0]
    if _applies(codes, Cast) and _applies(codes.owner.inputs[0], RoundHalfToEven):
        return [CheckAndRaise(ValueError, OTHER_SAMPLER)(codes, pt.all(codes < 0))]
    return None


def _applies(variable: Any, scalar_type: type) -> bool:
    return _made_by(variable, Elemwise) and isinstance(variable.owner.op.scalar_op, scalar_type)


def _made_by(variable: Any, op_type: type) -> bool:
    return variable.owner is not None and isinstance(variable.owner.op, op_type)
