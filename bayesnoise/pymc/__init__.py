"""The model y = h(x) XOR Ber(eta) in PyMC, samplers for it, and an audit of any sampler.

Ordinary MCMC can miss most of this posterior while R-hat reads 1.00. Since the exact answer is
known, `sample` is right by default, and `audit` says when other draws are not. `NoisyBernoulli`,
`noise_prior` and `Collapsed` are the parts, for models of your own.
"""

from bayesnoise.pymc._audit import Audit, audit
from bayesnoise.pymc._likelihood import NoisyBernoulli
from bayesnoise.pymc._model import model
from bayesnoise.pymc._prior import noise_prior
from bayesnoise.pymc._sample import sample
from bayesnoise.pymc._step import Collapsed

__all__ = ["Audit", "Collapsed", "NoisyBernoulli", "audit", "model", "noise_prior", "sample"]
