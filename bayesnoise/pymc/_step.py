"""A step method that draws h and eta together, exactly.

Given eta, the posterior of h can sit on a few hypotheses, and given h, eta barely moves. So
samplers that update one at a time stick. With eta integrated out, the posterior of the error count
k is known. Drawing k, then h and eta given k, is a Gibbs step on the pair that crosses any valley.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import get_random_generator
from pytensor.graph.traversal import ancestors
from scipy.special import expit, xlog1py, xlogy

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import softplus
from bayesnoise._base.types import Floats, Ints, Seed
from bayesnoise._core.noise.side import log_jacobian
from bayesnoise._posterior.export.groups import draw_posterior, samples_eta
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise.pymc._graph import INTERPRETED, uses
from bayesnoise.pymc._prior import read_prior

_BATCH, _LIKELY_PROBES, _UNLIKELY_PROBES = 1000, 24, 6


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
        self.rng, self.tune = rng, True

    def set_rng(self, rng: np.random.Generator) -> None:
        """Start a chain, before PyMC 6."""
        self.setup_chain(rng)


@dataclass(kw_only=True)
class _State(StepMethodState):
    """The generator, and the draws already made from it, so that a chain can be resumed."""

    _waiting: Any


class Collapsed(ExactStep):
    """A PyMC step that draws the hypothesis and eta jointly from the exact posterior (eq. 15).

    PyMC assigns NUTS to a model's other continuous variables as usual. The step is valid only if
    the model's conditional for its variables is `posterior`. It raises a ValueError if that
    conditional involves another variable, or differs from `posterior` at some 30 probe points: the
    likeliest hypotheses, both ends of eta and a few others.

    Parameters
    ----------
    vars : list of model variables
        The discrete variable: h's position in a class that is a list, and else its error count.
        And, unless the rate is known, eta. A free variable whose name starts with ``logit_`` is
        taken for logit(eta).
    posterior : Posterior
        From `bn.full_bayes`, with the model's own priors.
    model : pm.Model, optional
    rng : int or Generator, optional
        `pm.sample` replaces it with one for each chain.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesnoise as bn
    >>> tally = bn.tally_errors([10, 11, 14], m=100)
    >>> with bn.pymc.model(tally) as model:
    ...     step = bn.pymc.Collapsed([model["h"], model["eta"]], bn.full_bayes(tally))
    >>> [variable.name for variable in step.vars]
    ['h', 'logit_eta_interval__']
    """

    name = "collapsed"
    _state_class = _State

    def __init__(
        self, vars: Sequence[Any], posterior: Posterior, *, model: Any = None, rng: Seed = None
    ) -> None:
        fit = posterior._solution.fit if isinstance(posterior, Posterior) else None
        if not isinstance(fit, FullBayes):
            raise TypeError("posterior must be the result of bn.full_bayes.")
        model, self._solution = pm.modelcontext(model), posterior._solution
        read_prior(fit.spectrum.m, fit.lam, fit.noise, fit.support)
        free = _free_variables(model, vars, with_eta=samples_eta(fit))
        self.vars = [model.rvs_to_values[variable] for variable in free]
        self._in_logits = free[-1].name.rpartition("::")[2].startswith("logit_")
        terms = _own_terms(model, self.vars)
        self._transform = _transform(model, free[-1])
        self.rng = get_random_generator(rng)
        self._waiting: list[tuple[Any, ...]] = []
        self._check_conditional(terms, fit)

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Replace the step's variables in `point` by one exact draw."""
        if not self._waiting:
            drawn = draw_posterior(self._solution, _BATCH, self.rng)
            columns = self._columns(drawn.errors if drawn.h is None else drawn.h, drawn.theta)
            self._waiting = list(zip(*columns, strict=True))
        return point | dict(self._named(self._waiting.pop())), [{"tune": self.tune}]

    def setup_chain(self, rng: np.random.Generator, *lengths: Any, **options: Any) -> None:
        """Start a chain, with none of the draws that were made for another."""
        super().setup_chain(rng)
        self._waiting = []

    def _named(self, values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        for variable, value in zip(self.vars, values, strict=True):
            yield variable.name, np.asarray(value, dtype=variable.dtype)

    def _columns(self, choices: Ints, theta: Floats) -> list[Any]:
        with np.errstate(invalid="ignore", divide="ignore"):
            level = self._transform(theta if self._in_logits else expit(theta))
        return [choices, level][: len(self.vars)]

    def _check_conditional(self, terms: list[Any], fit: FullBayes) -> None:
        logp = pytensor.function(
            self.vars, sum(term.sum() for term in terms), mode=INTERPRETED, on_unused_input="ignore"
        )
        choices, theta, exact = self._probes(fit)
        found = np.full(len(exact), -np.inf)
        for j, values in enumerate(zip(*self._columns(choices, theta), strict=True)):
            if np.isfinite(values).all():
                with np.errstate(invalid="ignore", divide="ignore"):
                    found[j] = logp(*(value for _, value in self._named(values)))
        rounding = np.finfo(pytensor.config.floatX).eps
        slack = 1e-6 + (1e-12 + 30 * rounding) * abs(exact[0])
        if not np.isfinite(found[0]) or not np.allclose(
            found - found[0], exact - exact[0], rtol=1e-6 + 30 * rounding, atol=slack
        ):
            raise ValueError(
                "The model's conditional for h and eta is not the given posterior, so the "
                "collapsed step would be wrong. Use the same tally, lam, noise and support for "
                "both, undo any pm.set_data, or let pm.sample choose the steps."
            )

    def _probes(self, fit: FullBayes) -> tuple[Ints, Floats, Floats]:
        """Return points in and outside the posterior's bulk, with the log density at each."""
        tally, rng = self._solution.tally, np.random.default_rng(0)
        drawn, m = draw_posterior(self._solution, 4 * _BATCH, rng), tally.spectrum.m
        likely = drawn.errors if drawn.h is None else drawn.h
        _, first, visits = np.unique(likely, return_index=True, return_counts=True)
        # The most visited hypotheses and both ends of eta, where a constraint would matter most.
        picks = [
            *first[np.argsort(-visits)[:_LIKELY_PROBES]],
            drawn.theta.argmin(),
            drawn.theta.argmax(),
        ]
        unlikely = rng.choice(tally.spectrum.counts, _UNLIKELY_PROBES)
        errors = np.append(drawn.errors[picks], unlikely)
        theta = np.append(drawn.theta[picks], drawn.theta[:_UNLIKELY_PROBES])
        if (listed := tally.as_list()) is not None:
            choices = np.append(likely[picks], listed.sample_indices(unlikely, rng))
            log_prior = listed.log_prior[choices]
        else:
            choices, log_prior = errors, tally.spectrum.log_mass[errors]
        if not samples_eta(fit):
            return (
                choices,
                theta,
                log_prior + xlogy(errors, fit.noise) + xlog1py(m - errors, -fit.noise),
            )
        if self._in_logits or abs(theta[-1]) < 15:
            theta[-1] *= -1  # This tells the two supports apart.
        noise = fit.prior.log_density(theta) - (0 if self._in_logits else log_jacobian(theta))
        return choices, theta, log_prior + errors * theta - m * softplus(theta) + noise


def _own_terms(model: Any, own: Sequence[Any]) -> list[Any]:
    """Return the terms of the log density that involve `own`, if they involve nothing else."""
    terms = [term for term in model.logp(jacobian=False, sum=False) if uses([term], own)]
    if others := [value for value in uses(terms, model.value_vars) if value not in own]:
        raise ValueError(
            "The collapsed step is not valid in this model: the conditional of h and eta depends "
            f"on {some(model.values_to_rvs[value].name for value in others)}. Let pm.sample "
            "choose the steps, or sum h out."
        )
    return terms


def _free_variables(model: Any, given: Any, *, with_eta: bool) -> list[Any]:
    """Return the discrete variable and then eta's, looking through any Deterministic."""
    given = list(given) if isinstance(given, list | tuple) else [given]
    given = [model.values_to_rvs.get(variable, variable) for variable in given]
    found = set(ancestors(given, blockers=model.free_RVs))
    free = sorted((v for v in model.free_RVs if v in found), key=lambda v: "float" in v.dtype)
    if [("float" in v.dtype, v.ndim) for v in free] != [(False, 0), (True, 0)][: 1 + with_eta]:
        raise ValueError(
            f"vars must be one scalar discrete variable{' and a scalar eta' * with_eta}, but "
            f"they rest on the free variables {some(v.name for v in free)}."
        )
    return free


def _transform(model: Any, variable: Any) -> Any:
    """Return the function from a vector of a variable's values to those that samplers move."""
    if (transform := model.rvs_to_transforms[variable]) is None:
        return np.asarray
    values = pytensor.tensor.dvector()
    moved = transform.forward(values, *variable.owner.inputs)
    return pytensor.function([values], moved, mode=INTERPRETED)
