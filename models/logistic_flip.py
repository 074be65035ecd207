"""Logistic regression with a flip rate, which tells class overlap from flipped labels.

    P(y = 1 | x) = eta + (1 - 2 eta) sigmoid(b + w . x)

A hard classifier must call every error a flip, so class overlap inflates its eta. Here overlap
makes errors near the boundary, and the sigmoid explains those. Flips also make errors far from it,
where the curve levels off at eta and 1 - eta.

So eta is learned from the rows far from the boundary. With few such rows its posterior stays wide,
and a boundary that is not linear still passes for noise.
"""

import numpy as np
import pymc as pm

import bayesnoise as bn


def build_model(X: np.ndarray, y: np.ndarray, scale: float = 5.0) -> pm.Model:
    """Return the model for standardised features and 0/1 labels. `scale` is the weights' sd."""
    with pm.Model() as model:
        rows = pm.Data("X", X, dims=("row", "feature"))
        labels = pm.Data("labels", y.astype(int), dims="row")
        w, b = pm.Normal("w", 0, scale, dims="feature"), pm.Normal("b", 0, scale)
        eta = bn.pymc.noise_prior("eta", m=len(y))
        clean = pm.math.sigmoid(b + (rows * w).sum(axis=1))
        bn.pymc.NoisyBernoulli("y", clean, eta, observed=labels, dims="row")
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1000, 1))
    overlapping = 3 * X[:, 0] + rng.logistic(size=1000) > 0
    for rate in (0.0, 0.15):
        y = overlapping ^ (rng.random(1000) < rate)
        idata = pm.sample(500, tune=500, model=build_model(X, y), chains=2, cores=1, random_seed=0)
        eta, stumps = float(idata.posterior["eta"].mean()), bn.noise_rate(bn.Stumps().tally(X, y))
        print(f"flipped {rate:.2f}: this model says {eta:.3f}, hard stumps {stumps.mean:.3f}")
