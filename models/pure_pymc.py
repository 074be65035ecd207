"""The model of equation (12) in plain PyMC, with no part of bayesnoise.

    h ~ Categorical(uniform)    one of the columns of a matrix of predictions
    P_lambda(eta) proportional to ((1 - eta)^lambda + eta^lambda)^(-m / lambda), on [0, 1/2]
    y_i = h(x_i) XOR Ber(eta)

PyMC gives h a Metropolis step and eta NUTS, which works for the few thresholds of this script.
Among thousands of hypotheses the proposals for h are nearly all rejected, and `bn.pymc.audit` fails
the draws. The potential also hides P_lambda from prior predictive draws, and loses its digits at a
lambda near 0.001. `bn.pymc.model` and `bn.pymc.sample` have none of these faults.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build_model(predictions: np.ndarray, y: np.ndarray, lam: float = 1.0) -> pm.Model:
    """Return the model for 0/1 labels and predictions, with ``predictions[i, j] = h_j(x_i)``."""
    m, size = predictions.shape
    with pm.Model() as model:
        h = pm.Categorical("h", p=np.full(size, 1 / size))
        eta = pm.Uniform("eta", 0, 0.5)
        pm.Potential("P_lambda", -m / lam * pt.logaddexp(lam * pt.log(eta), lam * pt.log1p(-eta)))
        clean = pt.as_tensor(predictions.astype("int8"))[:, h]
        pm.Bernoulli("y", pt.switch(clean, 1 - eta, eta), observed=y.astype(int))
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, thresholds = rng.random(100), np.linspace(0.3, 0.7, 9)
    y = (x > 0.5) ^ (rng.random(100) < 0.15)
    model = build_model(x[:, None] > thresholds, y)
    draws = pm.sample(1000, tune=500, model=model, chains=2, cores=1, random_seed=0).posterior
    print(f"eta: true 0.15, posterior mean {float(draws['eta'].mean()):.3f}")
    print(f"threshold: true 0.5, posterior mean {thresholds[draws['h']].mean():.3f}")
