"""Jumps between modes for a model with `summed_out`.

NUTS follows the gradient, so it stays in the mode where it starts, and so do the steps that move
one discrete variable at a time. When `pm.sample` chooses its steps, it asks each known step whether
it wants each variable. `WithJumps` then searches for modes (`_modes`). If a chain would find all
that matter from any peak, it wants nothing, and `pm.sample` runs as on any other model. If not, it
takes the variables, and puts a jump (`_jumps`) before the steps that PyMC would have given them.

A sampler that the user chose is never asked. Nor can the model be found if it is a copy, as from
`pm.do`, and not the current one. So `warn_of_missed_modes` checks the draws when they are used.
"""

from __future__ import annotations

import logging
from typing import Any
from weakref import WeakKeyDictionary

import joblib
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pymc.util import get_random_generator
from pytensor.graph.replace import graph_replace

from bayesnoise._base.types import Bools
from bayesnoise._base.warnings import warn
from bayesnoise._core.conditional import Conditional
from bayesnoise.pymc._coded import Coded, encode
from bayesnoise.pymc._density import Density, Point
from bayesnoise.pymc._evidence import evidence_node, summed_classes
from bayesnoise.pymc._graph import INTERPRETED
from bayesnoise.pymc._jumps import Jumps, estimated_masses, warn_of_mirror_modes
from bayesnoise.pymc._modes import Mode, Odds, find_modes
from bayesnoise.pymc._step import ExactStep

# Draws are faulted for missing a mode only if it has at least this share of the posterior.
_HEAVY = 0.2
# NUTS alone is left to a model if it would miss less than this share of the posterior.
_NEGLIGIBLE = 0.01
# NUTS passes between two places whose posteriors of h are within this many nats of symmetric KL
# divergence. A mode's own width adds up to about a nat for each coordinate.
_REACH = 20.0

# Each model with `summed_out`, with a digest of its state at the last search, and the modes found.
_SEARCHES: WeakKeyDictionary[Any, tuple[str, dict[str, list[Mode]]]] = WeakKeyDictionary()

# It speaks beside PyMC's own account of the steps, and is silenced with it.
_log = logging.getLogger("pymc.bayesnoise")


def watch(model: Any) -> None:
    """Remember a model, since PyMC asks a step about a variable without naming its model."""
    _SEARCHES[model] = ("", {})


def modes_of(model: Any) -> dict[str, list[Mode]]:
    """Return the modes around each summed-out class, searching again if the model has changed."""
    data = [variable.get_value() for variable in model.data_vars if hasattr(variable, "get_value")]
    state = joblib.hash([list(model.named_vars), data])
    if _SEARCHES.get(model, ("",))[0] != state:
        modes = {name: find_modes(_density(model, name)) for name in summed_classes(model)}
        _SEARCHES[model] = (state, modes)
    return _SEARCHES[model][1]


def _density(model: Any, name: str, **compile_kwargs: Any) -> Density:
    """Return the density around a summed-out class, by putting its clean labels back."""
    prepared = evidence_node(model[name]).op.function.prepared
    logp = model.logp()
    node = evidence_node(logp, like=model[name])
    (loglik,) = node.inputs

    codes = pt.tensor(f"{name}_labels__", dtype="int64", shape=(prepared.m,))
    given_labels = pt.switch(Coded().backward(codes), loglik[:, 1], loglik[:, 0]).sum()
    logp = graph_replace(logp, {node.out: given_labels})
    loglik_at = model.compile_fn(
        loglik, inputs=model.value_vars, point_fn=False, on_unused_input="ignore", mode=INTERPRETED
    )
    names = [value.name for value in model.value_vars]

    def draw(point: Point, rng: np.random.Generator) -> tuple[Conditional, Bools]:
        values = loglik_at(*(point[name] for name in names))
        conditional = prepared.condition(np.array(values, order="C"))
        if not np.isfinite(conditional.log_evidence):
            raise ValueError("No hypothesis can explain the rows at this point.")
        return conditional, conditional.draw_labels(1, rng)[0]

    point = model.initial_point(0) | {codes.name: encode(np.zeros(prepared.m, bool))}
    return Density(model, logp, codes, draw, point, **compile_kwargs)


def _out_of_reach(mode: Mode, places: list[Odds]) -> bool:
    """Return whether NUTS would not get to a mode from any of some places."""
    return all(mode.odds.divergence(place) > _REACH + len(mode.centre) for place in places)


def _needs_jumps(modes: list[Mode]) -> bool:
    """Return whether a chain at any peak would miss some mass. A jittered start may lead to any."""
    masses = estimated_masses(modes)
    missed = [masses @ [_out_of_reach(mode, [start.odds]) for mode in modes] for start in modes]
    return bool(max(missed, default=0) > _NEGLIGIBLE)


class JumpStep(ExactStep):
    """A jump between the modes around one summed-out class."""

    name = "jump"
    stats_dtypes_shapes = ExactStep.stats_dtypes_shapes | {"jumped": (bool, [])}

    def __init__(self, vars: list[Any], jumps: Jumps, **unused: Any) -> None:
        self.vars = vars
        self.rng = get_random_generator(None)
        self._jumps = jumps

    def setup_chain(self, rng: np.random.Generator, *lengths: Any, **options: Any) -> None:
        """Start a chain, in a mode of its own."""
        super().setup_chain(rng)
        self._jumps.start_chain(rng)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Perhaps move `point` to another mode."""
        point, _, jumped = self._jumps.move(point, self.rng)
        return point, [{"tune": self.tune, "jumped": jumped}]


class WithJumps(BlockedStep):
    """What `pm.sample` assigns where its usual steps could miss a mode: jumps, and then those."""

    name = "nuts"  # So it receives the options of NUTS, such as target_accept.

    def __new__(
        cls,
        vars: list[Any],
        *,
        model: Any,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        **nuts_options: Any,
    ) -> Any:
        """Return the compound step."""
        steps = []
        for name, modes in modes_of(model).items():
            if _needs_jumps(modes):
                warn_of_mirror_modes(name, modes)
                jumps = Jumps(_density(model, name, **(compile_kwargs or {})), modes)
                steps.append(JumpStep(vars, jumps, model=model))

        other_methods = [method for method in STEP_METHODS if method is not cls]
        _, usual = assign_step_methods(model, methods=other_methods)
        own = {method: [var for var in taken if var in vars] for method, taken in usual.items()}
        all_steps = instantiate_steppers(
            model,
            steps,
            own,
            step_kwargs={cls.name: nuts_options} if nuts_options else None,
            initial_point=initial_point,
            compile_kwargs=compile_kwargs,
        )
        return CompoundStep(all_steps)

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        """If a model needs jumps, claim its continuous variables, or all if none is continuous."""
        models = [pm.Model.get_context(error_if_none=False), *_SEARCHES]
        model = next((each for each in models if each is not None and var in each.free_RVs), None)
        if model is None or not summed_classes(model):
            return Competence.INCOMPATIBLE
        wanted = model.continuous_value_vars or model.value_vars
        if model.rvs_to_values[var] not in wanted:
            return Competence.INCOMPATIBLE
        if not any(map(_needs_jumps, modes_of(model).values())):
            return Competence.INCOMPATIBLE
        if model.rvs_to_values[var] is wanted[0]:
            _log.info(
                "A chain could stick in one mode of this model, so bayesnoise adds jumps between "
                "modes. They need PyMC's own samplers: leave nuts_sampler out."
            )
        return Competence.IDEAL


# The earliest step wins a tie, and PyMC's own steps are ideal for some discrete variables.
STEP_METHODS.insert(0, WithJumps)


def warn_of_missed_modes(model: Any, name: str, drawn: list[Odds]) -> None:
    """Warn if a heavy mode is far from the posterior of h at every one of some draws."""
    modes = modes_of(model)[name]
    for mode, mass in zip(modes, estimated_masses(modes), strict=True):
        if mass >= _HEAVY and _out_of_reach(mode, drawn):
            warn(
                f"These draws missed a mode of {name!r} that holds about {mass:.0%} of the "
                "posterior, so this result is wrong. Call pm.sample() inside `with model:`, "
                "without step= or nuts_sampler=. It then jumps between the modes."
            )
            return
