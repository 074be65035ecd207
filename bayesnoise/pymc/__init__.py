"""The model y = h(x) XOR Ber(eta) in PyMC, samplers for it, and an audit of any sampler.

Ordinary MCMC can miss most of this posterior while R-hat reads 1.00. Since the exact answer is
known, `sample` is right by default, and `audit` says when other draws are not. In a noise model of
your own, `CleanLabels` or `summed_out` stands for a whole hypothesis class. Then `vote` predicts,
and `compute_log_likelihood` lets ArviZ compare it with other noise models.
"""

from bayesnoise.pymc._audit import Audit, audit
from bayesnoise.pymc._clean_labels import CleanLabels
from bayesnoise.pymc._collapsed import Collapsed
from bayesnoise.pymc._likelihood import NoisyBernoulli
from bayesnoise.pymc._log_likelihood import compute_log_likelihood
from bayesnoise.pymc._model import model
from bayesnoise.pymc._prior import noise_prior
from bayesnoise.pymc._ratings import NoisyRatings
from bayesnoise.pymc._sample import sample
from bayesnoise.pymc._summed_out import summed_out
from bayesnoise.pymc._vote import vote

__all__ = [
    "Audit",
    "CleanLabels",
    "Collapsed",
    "NoisyBernoulli",
    "NoisyRatings",
    "audit",
    "compute_log_likelihood",
    "model",
    "noise_prior",
    "sample",
    "summed_out",
    "vote",
]
