"""PyTensor plumbing: a node that calls Python under the C and the Numba back ends alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch.basic import get_numba_type, numba_funcify

# A few evaluations do not repay a compiler.
INTERPRETED = pytensor.compile.Mode(linker="py", optimizer="fast_compile").including(
    "local_check_parameter_to_ninf_switch"
)


def uses(graphs: Sequence[Any], variables: Sequence[Any]) -> list[Any]:
    """Return those of `variables` on which any of the graphs depends."""
    found = set(ancestors(graphs))
    return [variable for variable in variables if variable in found]


class Call(Op):
    """Apply `function` to arrays.

    If it takes one array, and is elementwise or returns a scalar, `slope` may give its gradient.
    """

    def __init__(
        self, function: Callable[..., Any], output: Any, slope: Callable[..., Any] | None = None
    ) -> None:
        self.function = function
        self.output = output
        self.slope = slope

    def make_node(self, *inputs: Any) -> Any:
        """Declare one output of the type `output`."""
        return Apply(self, [pt.as_tensor_variable(value) for value in inputs], [self.output()])

    def evaluate(self, inputs: Sequence[Any]) -> Any:
        """Return a new array, since PyTensor may overwrite it."""
        return np.array(self.function(*inputs), dtype=self.output.dtype)

    def perform(self, node: Any, inputs: Sequence[Any], storage: list[list[Any]]) -> None:
        """Compute the output."""
        storage[0][0] = self.evaluate(inputs)

    def pullback(self, inputs: Sequence[Any], outputs: Any, cotangents: Sequence[Any]) -> list[Any]:
        """Apply the chain rule."""
        if self.slope is None:
            raise NotImplementedError("This function has no gradient.")
        return [cotangents[0] * Call(self.slope, inputs[0].type)(*inputs)]

    L_op = pullback  # Its name before PyTensor 3.


@numba_funcify.register(Call)
def _call_from_numba(op: Call, **context: Any) -> Any:
    # PyTensor's own fallback does the same, but warns at every compilation.
    returned = get_numba_type(op.output)

    def evaluate(inputs: Sequence[Any]) -> Any:
        return op.evaluate(inputs)

    @numba.njit
    def call(*inputs: Any) -> Any:
        with numba.objmode(result=returned):
            result = evaluate(inputs)
        return result

    return call
