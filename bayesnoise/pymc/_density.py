"""A PyMC model's density as a function of theta, with the clean labels given or summed out.

Here theta is one vector of all the model's other variables, in the unconstrained space where its
samplers move. Given theta, the log density is a sum over rows,

    log p(theta, y | h) = constant + sum over i of loglik[i, h_i]

and the class sums h out against that, with evidence Z. So for any labels h that the model allows,

    log p(theta, y) = log p(theta, y | h) - sum over i of loglik[i, h_i] + log Z
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.initial_point import make_initial_point_fn
from pymc.model.core import ValueGradFunction
from pytensor.gradient import NullTypeGradError
from scipy.optimize import approx_fprime

from bayesnoise._base.types import Bools, Floats
from bayesnoise._core.conditional import Conditional
from bayesnoise.pymc._coded import Coded, encode

Point = dict[str, Any]

# Enough draws from a discrete variable's prior to see every value with a chance of 1 in 10.
_PRIOR_DRAWS = 40


@dataclass(frozen=True, eq=False)
class Visit:
    """One value of theta, with log p(theta, y), the posterior of h there and a draw of h(X)."""

    theta: Floats
    log_density: float
    conditional: Conditional
    labels: Bools


class Density:
    """The density of a model around one hypothesis class.

    Parameters
    ----------
    model : pm.Model
    logp : TensorVariable
        log p(theta, y | h), of the model's value variables and `codes`.
    codes : TensorVariable
        The coded clean labels.
    draw : callable
        From a point and a generator to the posterior of h there, and a draw of h(X).
    point : dict
        The model's initial point, with labels that the model allows under ``codes.name``.

    Attributes
    ----------
    start : ndarray
        theta at the initial point. The continuous variables come first.
    continuous : int
        How many entries of theta are continuous.
    """

    def __init__(
        self,
        model: Any,
        logp: Any,
        codes: Any,
        draw: Callable[[Point, np.random.Generator], tuple[Conditional, Bools]],
        point: Point,
        **compile_kwargs: Any,
    ) -> None:
        self._draw = draw
        self._codes_name = codes.name
        self._point = point

        coded = _coded_variables(model)
        continuous = model.continuous_value_vars
        discrete = [
            value for value in model.discrete_value_vars if model.values_to_rvs[value] not in coded
        ]
        self._names = [value.name for value in continuous + discrete]
        self.start = self.theta_of(point)
        self.continuous = sum(point[value.name].size for value in continuous)
        self.discrete_values = self._prior_draws(model, discrete)

        held = list(dict.fromkeys([*model.discrete_value_vars, codes]))
        self._gradient = None
        if continuous:
            # NUTS compiles the same graph, so the compiler's cache serves both.
            extra = {value: point[value.name] for value in held}
            options = {"model": model, "initial_point": point, "ravel_inputs": True}
            with suppress(NotImplementedError, NullTypeGradError):
                self._gradient = ValueGradFunction(
                    [logp], continuous, extra, **options, **compile_kwargs
                )
        if self._gradient is None:
            self._logp = model.compile_fn(
                logp, inputs=continuous + held, on_unused_input="ignore", **compile_kwargs
            )

    def theta_of(self, point: Point) -> Floats:
        """Return the vector of a point's other variables."""
        return np.concatenate([np.zeros(0), *(np.ravel(point[name]) for name in self._names)])

    def moved(self, point: Point, theta: Floats) -> Point:
        """Return `point` with its other variables set to `theta`."""
        result = dict(point)
        first = 0
        for name in self._names:
            old = point[name]
            result[name] = theta[first : first + old.size].reshape(old.shape).astype(old.dtype)
            first += old.size
        return result

    def given_labels(self, theta: Floats, labels: Bools) -> tuple[float, Floats]:
        """Return log p(theta, y | h) and its gradient in the continuous entries of theta."""
        point = self._point | {self._codes_name: encode(labels)}
        if self._gradient is not None:
            return self._with_gradient(point, theta)

        def log_density(values: Floats) -> float:
            return self._value(point, np.append(values, theta[self.continuous :]))

        values = theta[: self.continuous]
        slope = approx_fprime(values, log_density) if self.continuous else values
        return log_density(values), slope

    def visit(
        self, theta: Floats, rng: np.random.Generator, point: Point | None = None
    ) -> Visit | None:
        """Sum h out at `theta`, or return None if the model gives it no density."""
        point = self.moved(self._point | (point or {}), theta)
        try:
            conditional, labels = self._draw(point, rng)
        except ValueError:
            return None
        given = self._value(point | {self._codes_name: encode(labels)}, theta)
        of_labels = np.where(labels, conditional.loglik[:, 1], conditional.loglik[:, 0]).sum()
        log_density = given - of_labels + conditional.log_evidence
        return Visit(theta, log_density, conditional, labels) if np.isfinite(log_density) else None

    def _value(self, point: Point, theta: Floats) -> float:
        if self._gradient is not None:
            return self._with_gradient(point, theta)[0]
        return float(self._logp(self.moved(point, theta)))

    def _with_gradient(self, point: Point, theta: Floats) -> tuple[float, Floats]:
        function: Any = self._gradient
        values = theta[: self.continuous].astype(function.dtype)
        value, slope = function(values, extra_vars=self.moved(point, theta))
        return float(value), np.array(slope, dtype=float)

    def _prior_draws(self, model: Any, discrete: list[Any]) -> list[Floats]:
        """Return values that each discrete entry of theta may take."""
        if not discrete:
            return []
        starts = {model.values_to_rvs[value]: "prior" for value in discrete}
        starts |= {rv: np.zeros(rv.type.shape, int) for rv in _coded_variables(model)}
        draws = [self.start]
        with suppress(NotImplementedError):  # A distribution with no forward draws stays put.
            draw_point = make_initial_point_fn(model=model, overrides=starts)
            draws += [self.theta_of(draw_point(seed)) for seed in range(_PRIOR_DRAWS)]
        return [np.unique(values) for values in np.transpose(draws)[self.continuous :]]


def _coded_variables(model: Any) -> list[Any]:
    return [rv for rv in model.free_RVs if isinstance(model.rvs_to_transforms[rv], Coded)]
