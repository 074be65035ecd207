"""Empirical Bayes as an optimisation in PyMC, beside the analytic answer.

Empirical Bayes does not integrate over eta. It takes the eta that maximises P(S | eta) times
P_lambda(eta), with h summed out, and then uses the posterior of h given that eta (Theorem 4.3).
With theta = logit(eta) the objective is

    F(theta) = log sum over k of w(k) exp(k theta) - (m / lambda) softplus(lambda theta)

An optimiser such as `pm.find_MAP` climbs from where it starts, and F can have several peaks. In the
script, the start decides the answer. `bn.empirical_bayes` always finds the highest peak.
"""

import pymc as pm
import pytensor.tensor as pt
from scipy.optimize import minimize

import bayesnoise as bn


def build_model(tally: bn.Tally, lam: float = 1.0) -> pm.Model:
    """Return a model whose mode is the empirical Bayes estimate of eta."""
    spectrum = tally.spectrum
    with pm.Model() as model:
        # The mode is sought in eta. A density in theta would carry a Jacobian, and move it.
        theta = pm.math.logit(pm.Uniform("eta", 0, 0.5, default_transform=None))
        log_weights = spectrum.log_masses + spectrum.counts * theta
        pm.Potential("F", pt.logsumexp(log_weights) - spectrum.m / lam * pt.softplus(lam * theta))
    return model


def climb(model: pm.Model, starts: list[float]) -> list[float]:
    """Return the peak in eta that is reached from each start."""
    loss = model.compile_fn([-model.logp(), -model.dlogp()])
    options = {"jac": True, "method": "TNC", "bounds": [(1e-9, 0.5)]}
    runs = [minimize(lambda x: loss({"eta": x[0]}), start, **options) for start in starts]
    return [float(run.x[0]) for run in runs]


if __name__ == "__main__":
    tally, starts = bn.tally_errors([5, 30], m=100, log_prior=[-40, 0]), [0.04, 0.35]
    for start, eta in zip(starts, climb(build_model(tally), starts), strict=True):
        print(f"climbing from {start}: eta = {eta:.4f}")
    print(f"bn.empirical_bayes: eta = {bn.empirical_bayes(tally).eta:.4f}")
