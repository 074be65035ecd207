"""A step method that draws h and eta together, exactly.

Given eta, the posterior of h can sit on a few hypotheses, and given h, eta barely moves. So
samplers that update one at a time stick. With eta integrated out, the posterior of the error count
k is known. Drawing k, then h and eta given k, is a Gibbs step on the pair that crosses any valley.

That is valid only in a model whose conditional for h and eta is the exact posterior. So the step
first compares the two log densities at some probe points. With theta = logit(eta), the exact one is

    log prior(h) + k theta - m softplus(theta) + log P_lambda(eta) + constant
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.step_methods.compound import StepMethodState
from pymc.util import get_random_generator
from pytensor.graph.traversal import ancestors
from scipy.special import expit, xlog1py, xlogy

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import softplus
from bayesnoise._base.types import Floats, Ints, Seed
from bayesnoise._core.noise.side import log_jacobian
from bayesnoise._posterior.export.groups import draw_posterior
from bayesnoise._posterior.export.pointwise import samples_eta
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise.pymc._graph import INTERPRETED, uses
from bayesnoise.pymc._prior import read_prior
from bayesnoise.pymc._step import ExactStep

# Exact draws are made this many at a time, since one costs nearly as much as all of them.
_BATCH = 1000
# The probes are the most visited hypotheses among some draws, and a few at any error count.
_PROBE_DRAWS = 4000
_LIKELY_PROBES = 24
_UNLIKELY_PROBES = 6
# Two log densities agree within this many nats or this share, plus so many roundings.
_TOLERANCE = 1e-6
_ROUNDINGS = 30
# The relative error of the exact log density itself.
_EXACT_ERROR = 1e-12
# Beyond this logit, 1 - eta keeps too few digits to be a probe.
_LARGEST_LOGIT = 15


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
        read_prior(fit.spectrum.m, fit.lam, fit.noise, fit.support)  # It refuses the limits of lam.
        model = pm.modelcontext(model)
        free = _free_variables(model, vars, with_eta=samples_eta(fit))

        self.vars = [model.rvs_to_values[variable] for variable in free]
        self.rng = get_random_generator(rng)
        self._solution = posterior._solution
        self._waiting: list[tuple[Any, ...]] = []
        own_name = free[-1].name.rpartition("::")[2]  # Without the prefix of a nested model.
        self._in_logits = own_name.startswith("logit_")
        terms = _own_terms(model, self.vars)
        self._transform = _transform(model, free[-1])
        self._check_conditional(terms, fit)

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Replace the step's variables in `point` by one exact draw."""
        if not self._waiting:
            drawn = draw_posterior(self._solution, _BATCH, self.rng)
            choices = drawn.errors if drawn.h is None else drawn.h
            self._waiting = self._values(choices, drawn.theta)
        return point | self._as_point(self._waiting.pop()), [{"tune": self.tune}]

    def setup_chain(self, rng: np.random.Generator, *lengths: Any, **options: Any) -> None:
        """Start a chain, with none of the draws that were made for another."""
        super().setup_chain(rng)
        self._waiting = []

    def _values(self, choices: Ints, theta: Floats) -> list[tuple[Any, ...]]:
        """Return the values of the step's variables at each draw, as samplers hold them."""
        if len(self.vars) == 1:
            return [(choice,) for choice in choices]
        with np.errstate(invalid="ignore", divide="ignore"):
            levels = self._transform(theta if self._in_logits else expit(theta))
        return list(zip(choices, levels, strict=True))

    def _as_point(self, values: Sequence[Any]) -> dict[str, Any]:
        pairs = zip(self.vars, values, strict=True)
        return {variable.name: np.asarray(value, variable.dtype) for variable, value in pairs}

    def _check_conditional(self, terms: list[Any], fit: FullBayes) -> None:
        """Refuse a model whose log density differs from the exact one by more than a constant."""
        total = sum(term.sum() for term in terms)
        logp = pytensor.function(self.vars, total, mode=INTERPRETED, on_unused_input="ignore")
        choices, theta, exact = self._probes(fit)
        found = np.full(len(exact), -np.inf)
        for probe, values in enumerate(self._values(choices, theta)):
            if np.isfinite(values).all():  # Otherwise the probe is outside the model's support.
                with np.errstate(invalid="ignore", divide="ignore"):
                    found[probe] = logp(*self._as_point(values).values())

        rounding = _ROUNDINGS * np.finfo(pytensor.config.floatX).eps
        relative = _TOLERANCE + rounding
        absolute = _TOLERANCE + (_EXACT_ERROR + rounding) * abs(exact[0])
        if not np.isfinite(found[0]) or not np.allclose(
            found - found[0], exact - exact[0], rtol=relative, atol=absolute
        ):
            raise ValueError(
                "The model's conditional for h and eta is not the given posterior, so the "
                "collapsed step would be wrong. Use the same tally, lam, noise and support for "
                "both, undo any pm.set_data, or let pm.sample choose the steps."
            )

    def _probes(self, fit: FullBayes) -> tuple[Ints, Floats, Floats]:
        """Return points in and outside the posterior's bulk, with the log density at each."""
        tally = self._solution.tally
        rng = np.random.default_rng(0)
        drawn = draw_posterior(self._solution, _PROBE_DRAWS, rng)

        # The most visited hypotheses and both ends of eta, where a constraint would matter most.
        drawn_choices = drawn.errors if drawn.h is None else drawn.h
        _, firsts, visits = np.unique(drawn_choices, return_index=True, return_counts=True)
        most_visited = firsts[np.argsort(-visits)[:_LIKELY_PROBES]]
        likely = [*most_visited, drawn.theta.argmin(), drawn.theta.argmax()]
        unlikely_errors = rng.choice(tally.spectrum.counts, _UNLIKELY_PROBES)
        errors = np.append(drawn.errors[likely], unlikely_errors)
        theta = np.append(drawn.theta[likely], drawn.theta[:_UNLIKELY_PROBES])

        listed = tally.as_list()
        if listed is None:
            choices = errors
            log_prior = tally.spectrum.log_mass[errors]
        else:
            choices = np.append(drawn_choices[likely], listed.sample_indices(unlikely_errors, rng))
            log_prior = listed.log_prior[choices]

        m = tally.spectrum.m
        if not samples_eta(fit):
            log_likelihood = xlogy(errors, fit.noise) + xlog1py(m - errors, -fit.noise)
            return choices, theta, log_prior + log_likelihood
        if self._in_logits or abs(theta[-1]) < _LARGEST_LOGIT:
            theta[-1] *= -1  # A probe above 1/2 tells the two supports apart.
        log_likelihood = errors * theta - m * softplus(theta)
        log_noise_prior = fit.prior.log_density(theta)
        if not self._in_logits:
            log_noise_prior = log_noise_prior - log_jacobian(theta)
        return choices, theta, log_prior + log_likelihood + log_noise_prior


def _own_terms(model: Any, own: Sequence[Any]) -> list[Any]:
    """Return the terms of the log density that involve `own`, if they involve nothing else."""
    terms = [term for term in model.logp(jacobian=False, sum=False) if uses([term], own)]
    others = [value for value in uses(terms, model.value_vars) if value not in own]
    if others:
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
    reached = set(ancestors(given, blockers=model.free_RVs))
    discrete = [rv for rv in model.free_RVs if rv in reached and "float" not in rv.dtype]
    continuous = [rv for rv in model.free_RVs if rv in reached and "float" in rv.dtype]
    free = discrete + continuous
    if len(discrete) != 1 or len(continuous) != int(with_eta) or any(rv.ndim for rv in free):
        and_eta = " and a scalar eta" if with_eta else ""
        raise ValueError(
            f"vars must be one scalar discrete variable{and_eta}, but they rest on the free "
            f"variables {some(rv.name for rv in free)}."
        )
    return free


def _transform(model: Any, variable: Any) -> Any:
    """Return the function from a vector of a variable's values to those that samplers move."""
    transform = model.rvs_to_transforms[variable]
    if transform is None:
        return np.asarray
    values = pytensor.tensor.dvector()
    moved = transform.forward(values, *variable.owner.inputs)
    return pytensor.function([values], moved, mode=INTERPRETED)
