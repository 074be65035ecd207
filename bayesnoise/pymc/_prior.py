"""The prior on the noise level, as a PyMC variable.

The free variable is theta = logit(eta), and eta is computed from it. At lambda = 0.001 the
posterior lies near eta = exp(-2000), which no float holds, while in theta

    log P_lambda = m softplus(theta) - (m / lambda) softplus(lambda theta)

is harmless. Below eta = 1/2, samplers move in log(-theta), where lambda is only a shift.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import Interval
from scipy.special import betaln

from bayesnoise._base.checks import check_count, check_lambda, check_support
from bayesnoise._base.types import Floats, Lambda, Support
from bayesnoise._core.noise.beta_pair import beta_shapes
from bayesnoise._core.noise.density import check_noise
from bayesnoise._core.noise.prior import NoisePrior, PriorSampler, effective_lambda
from bayesnoise.pymc._graph import Call


def noise_prior(
    name: str = "eta",
    *,
    m: int,
    lam: Lambda = 1.0,
    noise: Any = None,
    support: Support = "half",
    dims: Any = None,
    shape: Any = None,
) -> Any:
    """Add the noise level eta, with the prior P_lambda of Theorem 4.3, to the current model.

    P_lambda(eta) is proportional to ((1 - eta)^lambda + eta^lambda)^(-m / lambda). It is uniform
    at lambda = 1. The density is normalised, and forward draws follow it exactly.

    Parameters
    ----------
    name : str
        The name of eta, a `pm.Deterministic`. The free variable is ``f"logit_{name}"``.
    m : int
        The number of training rows.
    lam : float, "sqrt" or callable
        Lambda, above 0 and finite.
    noise : frozen scipy.stats distribution or float, optional
        A fixed density on eta, which multiplies P_lambda. A known rate adds nothing to the model.
    support : {"half", "full"}
        Whether eta lies in [0, 1/2] or in [0, 1].
    dims, shape : optional
        For several independent rates, as in any PyMC distribution.

    Returns
    -------
    TensorVariable
        eta.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesnoise as bn
    >>> with pm.Model() as model:
    ...     eta = bn.pymc.noise_prior("eta", m=3, lam="sqrt")
    ...     y = bn.pymc.NoisyBernoulli("y", p=[0, 0, 1], eta=eta, observed=[0, 1, 1])
    >>> model.free_RVs
    [logit_eta]
    """
    prior = read_prior(check_count("m", m), lam, noise, support)
    if prior.known is not None:
        return pt.constant(prior.known, dtype="float64")
    sampler = PriorSampler(prior)
    typical = np.quantile(sampler(64, np.random.default_rng(0)), 0.25)
    ends = [side.sign * end for side in prior.sides for end in side.span]
    bounds = [float(end) + 0.0 if math.isfinite(end) else None for end in (min(ends), max(ends))]

    def draw(seed: Any, size: Any) -> Floats:
        return sampler(math.prod(size), np.random.default_rng(int(seed))).reshape(size)

    def forward(size: Any) -> Any:
        sizes = pt.zeros(0, dtype="int64") if rv_size_is_none(size) else size
        output = pt.TensorType(pytensor.config.floatX, (None,) * pt.get_vector_length(sizes))
        return Call(draw, output)(pm.Uniform.dist(0, 2.0**53), sizes)

    theta = pm.CustomDist(
        f"logit_{name}",
        dist=forward,
        logp=lambda value: _log_density(value.astype("float64"), prior, min(ends), max(ends)),
        support_point=lambda rv, size: pt.full(
            () if rv_size_is_none(size) else size, typical, dtype=rv.dtype
        ),
        default_transform=None if bounds == [None, None] else Interval(*bounds),
        class_name="LogitNoisePrior",
        dims=dims,
        shape=shape,
    )
    return pm.Deterministic(name, pt.sigmoid(theta.astype("float64")), dims=dims)


def read_prior(m: int, lam: Lambda, noise: Any, support: Support) -> NoisePrior:
    """Check the arguments that describe a prior on eta."""
    support = check_support(support)
    prior = NoisePrior(m, check_lambda(lam, m), check_noise(noise, support), support)
    if prior.known is None and effective_lambda(prior.lam) in (0, np.inf):
        raise ValueError(
            f"A PyMC model needs lam above 0 and finite, got {prior.lam:g}. For the limits, use "
            "bn.full_bayes(tally, lam=lam).to_arviz()."
        )
    return prior


def _log_density(theta: Any, prior: NoisePrior, low: float, high: float) -> Any:
    shapes = beta_shapes(prior.noise)
    if shapes is None:
        return _through_scipy(theta, prior) - prior.log_normaliser
    (a, b), m, lam = shapes, prior.m, prior.lam
    # The Jacobian eta (1 - eta) raises both exponents of the Beta density by one.
    density = -a * pt.softplus(-theta) - b * pt.softplus(theta) - betaln(a, b)
    if lam != 1:
        density += m * pt.softplus(theta) - m / lam * pt.softplus(lam * theta)
    return pt.switch((theta >= low) & (theta <= high), density - prior.log_normaliser, -np.inf)


def _through_scipy(theta: Any, prior: NoisePrior) -> Any:
    def slope(at: Floats) -> Floats:
        # An inexact gradient can slow NUTS, but cannot bias it.
        step = 1e-6 * (np.abs(at) + 1e-3)
        below, above = prior.log_density(np.stack([at - step, at + step]))
        with np.errstate(invalid="ignore"):
            return np.nan_to_num((above - below) / (2 * step), posinf=0, neginf=0)

    return Call(prior.log_density, pt.TensorType("float64", theta.type.shape), slope)(theta)
