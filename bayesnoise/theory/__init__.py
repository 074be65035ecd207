"""The paper as a laboratory: its limits, its hard problems, learning curves and figures.

The paper is Zhu, Ohannessian and Srebro, "Overfitting and Generalizing with (PAC) Bayesian
Prediction in Noisy Binary Classification". Entropies here are in nats; the paper's are in bits.

Examples
--------
>>> import bayesnoise as bn
>>> world = bn.theory.WorstCase(best=0.1, rest=0.25)
>>> round(world.risk(bn.profile(world.tally(10_000, rng=0))), 3)
0.25
>>> round(bn.theory.limiting_error(0.1, lam=1.0), 3)
0.278
"""

from bayesnoise.bounds._tempering import T, T_inverse, U, U_inverse
from bayesnoise.theory._coverage import Simulation, coverage, simulate
from bayesnoise.theory._curves import learning_curve
from bayesnoise.theory._limits import (
    best_lambda,
    critical_noise,
    limiting_error,
    regime,
    underfitting_error,
)
from bayesnoise.theory._plot_limits import (
    plot_coverage,
    plot_learning_curve,
    plot_limiting_error,
    plot_regimes,
)
from bayesnoise.theory._plot_rules import (
    plot_eta,
    plot_joint_posterior,
    plot_marginal_likelihood,
    plot_noise_prior,
)
from bayesnoise.theory._plot_spectrum import plot_spectrum
from bayesnoise.theory._plot_vote import plot_vote
from bayesnoise.theory._problems import (
    FiniteProblem,
    Problem,
    TwoHypotheses,
    WellSpecified,
    WorstCase,
)

__all__ = [
    "FiniteProblem",
    "Problem",
    "Simulation",
    "T",
    "T_inverse",
    "TwoHypotheses",
    "U",
    "U_inverse",
    "WellSpecified",
    "WorstCase",
    "best_lambda",
    "coverage",
    "critical_noise",
    "learning_curve",
    "limiting_error",
    "plot_coverage",
    "plot_eta",
    "plot_joint_posterior",
    "plot_learning_curve",
    "plot_limiting_error",
    "plot_marginal_likelihood",
    "plot_noise_prior",
    "plot_regimes",
    "plot_spectrum",
    "plot_vote",
    "regime",
    "simulate",
    "underfitting_error",
]
