"""The likelihood y = h(x) XOR Ber(eta) as a PyMC distribution."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import convert_observed_data, normalize_rng_param, rvs_in_graph
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.random.utils import normalize_size_param

from bayesnoise._base.checks import some
from bayesnoise.pymc._graph import INTERPRETED


def _chance_of_one(p: Any, eta0: Any, eta1: Any) -> Any:
    return p * (1 - eta1) + (1 - p) * eta0


class NoisyBernoulliRV(SymbolicRandomVariable):
    """The random graph behind `NoisyBernoulli`."""

    name = "noisy_bernoulli"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("NoisyBernoulli", "\\operatorname{NoisyBernoulli}")

    @classmethod
    def rv_op(cls, p: Any, eta0: Any, eta1: Any, *, size: Any = None, rng: Any = None) -> Any:
        """Build the variable. Its inner graph has inputs of its own, as the rates may be one."""
        given = [pt.as_tensor(value) for value in (p, eta0, eta1)]
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        inner = [value.type() for value in given]
        drawn = pm.Bernoulli.dist(_chance_of_one(*inner), size=size, rng=rng)
        return cls(inputs=[rng, size, *inner], outputs=drawn.owner.outputs)(rng, size, *given)


class NoisyBernoulli(Discrete):
    """A binary label that was flipped at random: y = h(x) XOR Ber(eta), as in equation (12).

    P(y = 1) = p (1 - eta1) + (1 - p) eta0, where p is the chance that the clean label is 1.

    Parameters
    ----------
    p : tensor_like
        The clean label h(x) as 0/1 integers or booleans, or its probability of being 1.
    eta : tensor_like, optional
        The flip rate of both classes.
    eta0, eta1 : tensor_like, optional
        In place of `eta`: the rates at which a clean 0 becomes 1, and a clean 1 becomes 0.

    See Also
    --------
    NoisyRatings : For several tests or raters of one subject, whose true class is unknown.

    Notes
    -----
    Entries are independent given `p`. So broadcasting a probability over two tests gives each test
    a truth of its own, and the wrong error rates. `NoisyRatings` gives them one truth to share, and
    so does broadcasting the 0/1 values of `CleanLabels`.

    ``observed`` must hold 0, 1 or gaps. Probabilities are refused.

    With integer or boolean `p`, and rates that are sigmoids, the log-probability stays finite
    even where a rate underflows to 0.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesnoise as bn
    >>> with pm.Model():
    ...     eta = pm.Uniform("eta", 0, 0.5)
    ...     y = bn.pymc.NoisyBernoulli("y", p=[0, 0, 1], eta=eta, observed=[0, 1, 1])
    >>> label = bn.pymc.NoisyBernoulli.dist(p=[0, 1, 0.5], eta0=0.1, eta1=0.3)
    >>> pm.math.exp(pm.logp(label, 1)).eval().round(2).tolist()
    [0.1, 0.7, 0.4]
    """

    rv_type = NoisyBernoulliRV
    rv_op = NoisyBernoulliRV.rv_op

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> Any:
        """Add the variable to the current model."""
        if observed is not None:
            _check_observed(observed)
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls, p: Any, eta: Any = None, *, eta0: Any = None, eta1: Any = None, **kwargs: Any
    ) -> Any:
        """Return the distribution on its own, outside any model."""
        if eta is not None and eta0 is None and eta1 is None:
            eta0 = eta1 = _probability("eta", eta).astype("float64")
        elif eta is None and eta0 is not None and eta1 is not None:
            eta0 = _probability("eta0", eta0).astype("float64")
            eta1 = _probability("eta1", eta1).astype("float64")
        else:
            raise ValueError("Give either eta, or both eta0 and eta1 for a rate in each class.")
        return super().dist([_probability("p", p), eta0, eta1], **kwargs)

    def support_point(rv: Any, size: Any, p: Any, eta0: Any, eta1: Any) -> Any:
        """Return the likelier label."""
        likelier = (_chance_of_one(p, eta0, eta1) >= 0.5).astype(rv.dtype)
        return likelier if rv_size_is_none(size) else pt.full(size, likelier)

    def logp(value: Any, p: Any, eta0: Any, eta1: Any) -> Any:
        """Return log P(y = value), in nats."""
        if p.dtype.startswith("float"):
            chance_of_one = _chance_of_one(p, eta0, eta1)
            chance_of_zero = _chance_of_one(1 - p, eta1, eta0)
            result = pt.log(pt.switch(value, chance_of_one, chance_of_zero))
        else:
            flip0, keep0 = _logs(eta0)
            flip1, keep1 = _logs(eta1)
            if_clean_is_zero = pt.switch(value, flip0, keep0)
            if_clean_is_one = pt.switch(value, keep1, flip1)
            result = pt.switch(p, if_clean_is_one, if_clean_is_zero)
        result = pt.switch(pt.eq(value, 0) | pt.eq(value, 1), result, -np.inf)
        inside = [(x >= 0) & (x <= 1) for x in (p, eta0, eta1)]
        return check_parameters(result, *inside, msg="0 <= p, eta <= 1")


def _check_observed(observed: Any) -> None:
    """Refuse anything but 0, 1 and gaps, before PyMC casts it to integers."""
    data = convert_observed_data(observed)
    if isinstance(data, Variable):
        if rvs_in_graph(data):
            return  # PyMC refuses it, with its own message.
        data = data.eval(mode=INTERPRETED)
    values = np.ma.masked_invalid(data).compressed()
    others = np.unique(values[(values != 0) & (values != 1)])
    if len(others):
        raise ValueError(
            f"observed must hold labels, 0 or 1, but has {some(others, 3)}. Probabilities would be "
            "cut to 0. Pass the labels themselves, or give bn.pymc.summed_out each row's "
            "log-likelihood under each clean label."
        )


def _logs(eta: Any) -> tuple[Any, Any]:
    """Return log(eta) and log(1 - eta), from the logit if eta is a sigmoid that may underflow."""
    op = getattr(eta.owner, "op", None)
    if op == pt.sigmoid:
        (theta,) = eta.owner.inputs
        return -pt.softplus(-theta), -pt.softplus(theta)
    if isinstance(op, ViewOp):  # What pm.Deterministic adds.
        return _logs(eta.owner.inputs[0])
    return pt.log(eta), pt.log1p(-eta)


def _probability(name: str, value: Any) -> Any:
    """Return an argument as a tensor of numbers, refusing constants outside [0, 1]."""
    tensor = pt.as_tensor_variable(value)
    if isinstance(tensor, Constant) and not np.all((tensor.data >= 0) & (tensor.data <= 1)):
        raise ValueError(
            f"{name} must lie in [0, 1], but runs from {tensor.data.min()} to {tensor.data.max()}. "
            "Code labels as 0/1, and give rates as fractions."
        )
    return tensor.astype("int8") if tensor.dtype == "bool" else tensor
