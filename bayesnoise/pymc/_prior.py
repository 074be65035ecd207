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

# Chains start at this quantile of so many prior draws, which is well inside any support.
_START_QUANTILE = 0.25
_START_DRAWS = 64
# Forward draws take a seed below this from PyMC's generator: a float holds every such integer.
_SEEDS = 2.0**53
# A central difference steps by this share of |theta|, or of the least size where theta is near 0.
_RELATIVE_STEP = 1e-6
_LEAST_SIZE = 1e-3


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
    start = np.quantile(sampler(_START_DRAWS, np.random.default_rng(0)), _START_QUANTILE)
    ends = [side.sign * end for side in prior.sides for end in side.span]
    low = min(ends)
    high = max(ends)

    def draw(seed: Any, size: Any) -> Floats:
        return sampler(math.prod(size), np.random.default_rng(int(seed))).reshape(size)

    def forward(size: Any) -> Any:
        sizes = pt.zeros(0, dtype="int64") if rv_size_is_none(size) else size
        unknown_shape = (None,) * pt.get_vector_length(sizes)
        output = pt.TensorType(pytensor.config.floatX, unknown_shape)
        return Call(draw, output)(pm.Uniform.dist(0, _SEEDS), sizes)

    def logp(value: Any) -> Any:
        return _log_density(value.astype("float64"), prior, low, high)

    def support_point(rv: Any, size: Any) -> Any:
        return pt.full(() if rv_size_is_none(size) else size, start, dtype=rv.dtype)

    theta = pm.CustomDist(
        f"logit_{name}",
        dist=forward,
        logp=logp,
        support_point=support_point,
        default_transform=_unbounding_transform(low, high),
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


def _unbounding_transform(low: float, high: float) -> Any:
    """Return the transform from an interval to the whole line, or None if it is that already."""
    # Adding 0 turns -0.0 into 0.0.
    bounds = [float(end) + 0.0 if math.isfinite(end) else None for end in (low, high)]
    return None if bounds == [None, None] else Interval(*bounds)


def _log_density(theta: Any, prior: NoisePrior, low: float, high: float) -> Any:
    """Return the normalised log density of theta, which is -inf outside [low, high]."""
    shapes = beta_shapes(prior.noise)
    if shapes is None:
        return _through_scipy(theta, prior) - prior.log_normaliser
    a, b = shapes
    # The Jacobian eta (1 - eta) raises both exponents of the Beta density by one.
    density = -a * pt.softplus(-theta) - b * pt.softplus(theta) - betaln(a, b)
    if prior.lam != 1:
        tempered = prior.m / prior.lam * pt.softplus(prior.lam * theta)
        density += prior.m * pt.softplus(theta) - tempered
    inside = (theta >= low) & (theta <= high)
    return pt.switch(inside, density - prior.log_normaliser, -np.inf)


def _through_scipy(theta: Any, prior: NoisePrior) -> Any:
    """Return the log density under any SciPy distribution, with a numerical gradient."""

    def slope(at: Floats) -> Floats:
        # An inexact gradient can slow NUTS, but cannot bias it.
        step = _RELATIVE_STEP * (np.abs(at) + _LEAST_SIZE)
        below, above = prior.log_density(np.stack([at - step, at + step]))
        with np.errstate(invalid="ignore"):
            return np.nan_to_num((above - below) / (2 * step), posinf=0, neginf=0)

    return Call(prior.log_density, pt.TensorType("float64", theta.type.shape), slope)(theta)
