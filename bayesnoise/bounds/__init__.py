"""Bounds on the error of a classifier, from the finite class to the majority vote.

Every bound assumes that the m rows are independent draws from one distribution, and that the class
and its prior were fixed without them. It then holds with probability at least 1 - delta over the
rows. These functions take numbers and cannot check either assumption; `Posterior.certificate`
checks the second.

Arguments broadcast as in NumPy, divergences are in nats, and results lie in [0, 1].

Examples
--------
>>> from bayesnoise import bounds
>>> bounds.maurer(0.1, 5.0, [100, 1_000, 10_000]).round(4).tolist()
[0.2932, 0.1531, 0.1162]
"""

from bayesnoise.bounds._divergence import kl, kl_lower, kl_upper
from bayesnoise.bounds._pac_bayes import catoni, maurer, mcallester, oracle, seeger
from bayesnoise.bounds._union import binomial_tail, finite_class, occam, vc
from bayesnoise.bounds._vote import c_bound, first_order, tandem

__all__ = [
    "binomial_tail",
    "c_bound",
    "catoni",
    "finite_class",
    "first_order",
    "kl",
    "kl_lower",
    "kl_upper",
    "maurer",
    "mcallester",
    "occam",
    "oracle",
    "seeger",
    "tandem",
    "vc",
]
