"""The same model with h summed out, so that NUTS can sample it.

The likelihood depends on h only through its number of errors k. With w(k) the prior mass of the
hypotheses that make k errors, and theta = logit(eta),

    P(S | eta) = (1 - eta)^m sum over k of w(k) exp(k theta)

The sum has at most m + 1 terms, whether the class holds ten hypotheses or 10^17 trees.

Each k adds a bump to the posterior of eta near k / m. If the bumps that matter are far apart, NUTS
stays in one of them and its diagnostics look perfect, so audit the draws.
"""

import pymc as pm
import pytensor.tensor as pt
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn


def build_model(tally: bn.Tally, lam: float = 1.0) -> pm.Model:
    """Return the marginal model of any tally."""
    spectrum = tally.spectrum
    with pm.Model() as model:
        bn.pymc.noise_prior("eta", m=spectrum.m, lam=lam)
        theta = model["logit_eta"]
        summed = pt.logsumexp(spectrum.log_masses + spectrum.counts * theta)
        pm.Potential("likelihood", summed - spectrum.m * pt.softplus(theta))
    return model


if __name__ == "__main__":
    tally = bn.Stumps().tally(*load_breast_cancer(return_X_y=True))
    idata = pm.sample(model=build_model(tally), chains=4, cores=1, random_seed=0)
    print(bn.pymc.audit(idata, bn.full_bayes(tally)))
