"""Noisy labels with the prior of Theorem 4.3, which depends on the number of rows m.

    h ~ Categorical(prior)
    P_lambda(eta) proportional to ((1 - eta)^lambda + eta^lambda)^(-m / lambda)
    y_i = h(x_i) XOR Ber(eta)

At lambda = 1 the prior is flat. Above 1 it pulls eta towards 1/2 with the weight of m rows, so the
data never overrule it. Each error then costs a hypothesis less, and the prior on h counts for more.
That is what stops the overfitting, and it is why eta is now a temperature and not the share of
flipped labels. The matching flip rate is sigmoid(lambda logit(eta)).

`noise_prior` samples logit(eta), since for a small lambda eta itself is too close to 0 for a float.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesnoise as bn


def build_model(predictions: np.ndarray, y: np.ndarray, lam: float) -> pm.Model:
    """Return the model for 0/1 labels and predictions, with ``predictions[i, j] = h_j(x_i)``."""
    m, size = predictions.shape
    with pm.Model() as model:
        eta = bn.pymc.noise_prior("eta", m=m, lam=lam)
        pm.Deterministic("flip_rate", pt.sigmoid(lam * model["logit_eta"]))
        h = pm.Categorical("h", p=np.full(size, 1 / size))
        clean = pt.as_tensor(predictions.astype("int8"))[:, pt.clip(h, 0, size - 1)]
        bn.pymc.NoisyBernoulli("y", clean, eta, observed=y.astype(int))
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    x = rng.random(400)
    y = (x > 0.5) ^ (rng.random(400) < 0.1)
    predictions = x[:, None] > np.linspace(0, 1, 401)
    tally = bn.Columns().tally(predictions, y)
    for lam in (1, 20):
        exact = bn.full_bayes(tally, lam=lam)
        with build_model(predictions, y, lam) as model:
            step = bn.pymc.Collapsed([model["h"], model["eta"]], exact)
            draws = pm.sample(step=step, tune=0, chains=4, cores=1, random_seed=0).posterior
        eta, rate = float(draws["eta"].mean()), float(draws["flip_rate"].mean())
        print(f"lambda = {lam}: eta {eta:.3f} (exact {exact.eta:.3f}), flip rate {rate:.3f}")
