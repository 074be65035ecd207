"""A flip rate for each site, drawn from a population of sites.

    h ~ the prior of a class, such as all stumps
    logit(2 eta_s) ~ Normal(centre, spread)        for each site s
    y_i = h(x_i) XOR Ber(eta_site(i))

A site with few rows borrows its rate from the others, and the labels of a careful site count for
more in choosing h. Rates stay below 1/2, since above it the negation of h explains the same labels.

`CleanLabels` stands for the whole class. `pm.sample` draws it exactly, and gives NUTS the rest.
"""

import numpy as np
import pandas as pd
import pymc as pm

import bayesnoise as bn


def build_model(
    hypotheses: bn.HypothesisClass, X: np.ndarray, y: np.ndarray, site: np.ndarray
) -> pm.Model:
    """Return the model for 0/1 labels. `site` names the site of each row."""
    index, names = pd.factorize(np.asarray(site), sort=True)
    if (index < 0).any():
        raise ValueError("Every row needs a site. Give the unknown ones a name of their own.")
    with pm.Model(coords={"site": names, "row": range(len(y))}) as model:
        centre, spread = pm.Normal("centre", -1, 1.5), pm.HalfNormal("spread", 1.5)
        offset = pm.Normal("offset", dims="site")
        eta = pm.Deterministic("eta", pm.math.sigmoid(centre + spread * offset) / 2, dims="site")
        h = bn.pymc.CleanLabels("h", hypotheses, X, dims="row")
        bn.pymc.NoisyBernoulli("y", h, eta[index], observed=np.asarray(y, int), dims="row")
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rates = np.array([0.02, 0.05, 0.1, 0.2, 0.35])
    X, site = rng.random((1000, 3)), rng.integers(5, size=1000)
    y = (X[:, 0] > 0.5) ^ (rng.random(1000) < rates[site])
    with build_model(bn.Stumps(), X, y, site):
        idata = pm.sample(500, tune=500, target_accept=0.9, chains=2, cores=1, random_seed=0)
        votes = bn.pymc.vote(idata, [[0.4, 0.5, 0.5], [0.6, 0.5, 0.5]])
    found = idata.posterior["eta"].mean(("chain", "draw")).to_numpy()
    print(pd.DataFrame({"true rate": rates, "posterior mean": found.round(3)}))
    print("P(h = 1) on either side of the true threshold:", votes.round(3))
