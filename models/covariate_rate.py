"""A flip rate that depends on a covariate z, such as the time spent on a label.

    h ~ the prior of a class, such as all stumps
    logit(2 eta_i) = intercept + slope z_i
    y_i = h(x_i) XOR Ber(eta_i)

Rows with a low rate count for more in choosing h. Rates stay below 1/2, since above it the negation
of h explains the same labels.

`summed_out` takes each row's log-likelihood under each clean label, and leaves no discrete
variable. So `pm.sample` gives full Bayes, and `pm.find_MAP` empirical Bayes, from one model.
"""

import numpy as np
import pymc as pm

import bayesnoise as bn


def build_model(
    hypotheses: bn.HypothesisClass, X: np.ndarray, y: np.ndarray, z: np.ndarray
) -> pm.Model:
    """Return the model for 0/1 labels and a standardised covariate."""
    y, z = np.asarray(y, int), np.asarray(z, float)
    with pm.Model() as model:
        intercept, slope = pm.Normal("intercept", -1, 1.5), pm.Normal("slope", 0, 1.5)
        eta = pm.math.sigmoid(intercept + slope * z) / 2
        loglik = pm.logp(bn.pymc.NoisyBernoulli.dist([0, 1], eta[:, None]), y[:, None])
        bn.pymc.summed_out("h", hypotheses, X, loglik)
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, z = rng.random((1000, 3)), rng.normal(size=1000)
    y = (X[:, 0] > 0.5) ^ (rng.random(1000) < 0.5 / (1 + np.exp(1 - 1.5 * z)))
    with build_model(bn.Stumps(), X, y, z):
        draws = pm.sample(500, tune=500, chains=2, cores=1, random_seed=0).posterior
    for name, truth in {"intercept": -1, "slope": 1.5}.items():
        found = f"{float(draws[name].mean()):.2f} +- {float(draws[name].std()):.2f}"
        print(f"{name}: true {truth}, posterior {found}")
