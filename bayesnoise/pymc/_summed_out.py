"""A noise model's likelihood as a PyMC potential, with the hypothesis summed out."""

from __future__ import annotations

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayesnoise._base.types import TableLike
from bayesnoise._core.tally import HypothesisClass
from bayesnoise.pymc._evidence import EVIDENCE, Evidence
from bayesnoise.pymc._graph import Call
from bayesnoise.pymc._jumping_nuts import watch
from bayesnoise.pymc._stored import add_class, prepare_rows


def summed_out(name: str, hypotheses: HypothesisClass, X: TableLike, loglik: Any) -> Any:
    """Add the likelihood of a noise model to the current model, with h summed out exactly.

    The potential is log sum_h prior(h) exp(sum_i loglik[i, h(x_i)]), in nats. No discrete variable
    is left, so NUTS and `pm.sample_smc` apply, and `pm.find_MAP` gives empirical Bayes.

    Parameters
    ----------
    name : str
        The name of the potential. Draws keep its value as ``f"{name}_log_evidence"``.
    hypotheses : HypothesisClass
        Any class that `bn.given` takes.
    X : array or frame
        The training rows. They are fixed, so predict new rows with `vote`.
    loglik : tensor_like of shape (m, 2)
        ``loglik[i, c]`` is log P(what was seen of row i | h(x_i) = c), and -inf rules a label out.

    Returns
    -------
    TensorVariable
        The potential. It has a gradient, but no second derivative.

    Notes
    -----
    `pm.sample` first searches for modes. If a chain could stick in one, chains start in those that
    matter and jump between them, as with `CleanLabels`. That needs PyMC's own NUTS, so it refuses
    ``nuts_sampler="nutpie"`` on such a model. A sampler that you choose with ``step=``, or run
    yourself, gets no jumps, and `vote` and `compute_log_likelihood` warn if it missed a heavy mode.

    Examples
    --------
    >>> import numpy as np
    >>> import pymc as pm
    >>> import bayesnoise as bn
    >>> X, y = [[1.0], [2.0], [3.0], [4.0]], np.array([0, 0, 1, 1])
    >>> with pm.Model() as model:
    ...     eta = pm.Beta("eta", 1, 4)
    ...     loglik = pm.logp(bn.pymc.NoisyBernoulli.dist([0, 1], eta), y[:, None])
    ...     evidence = bn.pymc.summed_out("h", bn.Stumps(), X, loglik)
    >>> model.free_RVs, model.potentials
    ([eta], [h])
    """
    prepared = prepare_rows(hypotheses, X)
    evidence = Evidence(prepared)
    loglik = pt.as_tensor_variable(loglik)
    shape = loglik.type.shape  # It has None for a length that is not yet known.
    if len(shape) != 2 or shape[0] not in (None, prepared.m) or shape[1] not in (None, 2):
        raise evidence.wrong_shape(shape)

    total = Call(evidence, pt.dscalar, slope=evidence.gradient)(loglik.astype("float64"))
    pm.Deterministic(name + EVIDENCE, total)
    add_class(name, prepared, prepared.fingerprint)
    watch(pm.modelcontext(None).root)
    return pm.Potential(name, total)
