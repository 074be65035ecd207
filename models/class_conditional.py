"""A flip rate for each class. Real annotators rarely err as often in one direction as the other.

    h ~ Categorical(prior)
    (eta0, eta1) uniform on the triangle eta0 + eta1 <= 1
    y_i = h(x_i) XOR Ber(eta0 if h(x_i) = 0, else eta1)

Beyond the triangle the labels would be worse than chance, which is the negation of h with other
rates. A flat Dirichlet on three parts is that uniform distribution, with no wall for NUTS to hit.

With one hypothesis, such as an expert's labels, this measures another source's two error rates.
PyMC's default steps cope with a few hypotheses. For more, use the exact `bn.class_conditional`.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayesnoise as bn


def build_model(predictions: np.ndarray, y: np.ndarray) -> pm.Model:
    """Return the model for 0/1 labels and predictions, with ``predictions[i, j] = h_j(x_i)``."""
    size = predictions.shape[1]
    with pm.Model() as model:
        parts = pm.Dirichlet("parts", np.ones(3))
        eta0, eta1 = pm.Deterministic("eta0", parts[0]), pm.Deterministic("eta1", parts[1])
        h = pm.Categorical("h", p=np.full(size, 1 / size)) if size > 1 else 0
        clean = pt.as_tensor(predictions.astype("int8"))[:, pt.clip(h, 0, size - 1)]
        bn.pymc.NoisyBernoulli("y", clean, eta0=eta0, eta1=eta1, observed=y.astype(int))
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(2)
    x = rng.random(300)
    y = (x > 0.5) ^ (rng.random(300) < np.where(x > 0.5, 0.3, 0.05))
    predictions = x[:, None] > np.linspace(0.49, 0.51, 5)
    idata = pm.sample(
        500, tune=500, model=build_model(predictions, y), chains=2, cores=1, random_seed=0
    )
    print("MCMC:", *(f"{float(idata.posterior[name].mean()):.3f}" for name in ("eta0", "eta1")))
    print(bn.class_conditional(bn.Columns().tally(predictions, y)))
