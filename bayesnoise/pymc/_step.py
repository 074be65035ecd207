"""What the library's PyMC steps share, across versions of PyMC."""

from __future__ import annotations

from typing import Any

import numpy as np
from pymc.step_methods.compound import BlockedStep, StepMethodState


class ExactStep(BlockedStep):
    """A step with nothing to tune.

    It still reports ``tune``, since PyMC 5 counts the warm-up by that statistic of the first step.
    """

    default_tune_steps = 0
    stats_dtypes_shapes: dict[str, Any] = {"tune": (bool, [])}  # noqa: RUF012
    _state_class = StepMethodState
    tune = True

    def setup_chain(self, rng: np.random.Generator, *lengths: Any, **options: Any) -> None:
        """Start a chain, whose draws come from its own generator alone."""
        self.rng = rng
        self.tune = True

    def set_rng(self, rng: np.random.Generator) -> None:
        """Start a chain, before PyMC 6."""
        self.setup_chain(rng)
