"""The evidence of a class as a PyMC potential, with its exact gradient.

    log Z = log sum over h of prior(h) exp(sum over i of loglik[i, h(x_i)])

Its derivative in loglik[i, c] is the posterior probability that h(x_i) = c. So the vote on the
training rows is the gradient, and PyTensor carries it on to the noise model's parameters.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesnoise._base.types import Floats, TableLike
from bayesnoise._core.conditional import Conditional, Prepared
from bayesnoise._core.tally import HypothesisClass
from bayesnoise.pymc._graph import Call
from bayesnoise.pymc._stored import add_class, prepare_rows

EVIDENCE = "_log_evidence"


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
    evidence, loglik = Evidence(prepare_rows(hypotheses, X)), pt.as_tensor_variable(loglik)
    if loglik.ndim != 2 or any(
        size not in (None, wanted)
        for size, wanted in zip(loglik.type.shape, evidence.shape, strict=True)
    ):
        raise evidence.wrong_shape(loglik.type.shape)
    total = Call(evidence, pt.dscalar, slope=evidence.gradient)(loglik.astype("float64"))
    pm.Deterministic(name + EVIDENCE, total)
    add_class(name, evidence.prepared, evidence.prepared.fingerprint)
    return pm.Potential(name, total)


class Evidence:
    """The log evidence as a function of `loglik`. Its gradient reuses the latest sum."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self.shape = prepared, (prepared.m, 2)
        self._latest: Conditional | None = None

    def __call__(self, loglik: Floats) -> float:
        return self._given(loglik).log_evidence

    def gradient(self, loglik: Floats) -> Floats:
        """Return each label's posterior probability on each row, or zeros if there is none."""
        conditional = self._given(loglik)
        if not np.isfinite(conditional.log_evidence):
            return np.zeros(self.shape)
        return conditional.label_mass(self.prepared.rows)

    def wrong_shape(self, shape: tuple[int | None, ...]) -> ValueError:
        """Return the error for a `loglik` that does not fit the rows."""
        return ValueError(
            f"loglik must have shape {self.shape}, with a row for each row of X and a column for "
            f"each clean label, but has shape {shape}. Stack the two columns with axis=1."
        )

    def _given(self, loglik: Floats) -> Conditional:
        if loglik.shape != self.shape:
            raise self.wrong_shape(loglik.shape)
        latest = self._latest
        if latest is None or not np.array_equal(latest.loglik, loglik):
            # PyTensor reuses its arrays.
            latest = self._latest = self.prepared.condition(np.array(loglik, order="C"))
        return latest
