"""Noisy labels with a fixed prior on the flip rate: the model of equation (12).

    h ~ Categorical(prior)      one of the columns of a matrix of predictions
    eta ~ Beta(a, b)            cut to [0, 1/2]
    y_i = h(x_i) XOR Ber(eta)

Above 1/2, a hypothesis that is nearly always wrong would explain the labels as well as one that is
nearly always right. The prior on eta does not grow with the data, so its effect fades: by Theorem
4.4, any fixed prior overfits in the worst case just as the uniform one does.

PyMC's default steps move h and eta in turn, which works only for a few similar hypotheses. The
collapsed step draws them together.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

import bayesnoise as bn


def build_model(predictions: np.ndarray, y: np.ndarray, a: float = 2, b: float = 8) -> pm.Model:
    """Return the model for 0/1 labels and predictions, with ``predictions[i, j] = h_j(x_i)``."""
    m, size = predictions.shape
    with pm.Model() as model:
        rows = pm.Data("X", predictions.astype(int), dims=("row", "hypothesis"))
        h = pm.Categorical("h", p=np.full(size, 1 / size))
        eta = bn.pymc.noise_prior("eta", m=m, noise=stats.beta(a, b))
        clean = rows[:, pt.clip(h, 0, size - 1)]
        bn.pymc.NoisyBernoulli("y", clean, eta, observed=y.astype(int), dims="row")
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x = rng.random(100)
    predictions, y = x[:, None] > np.linspace(0, 1, 41), (x > 0.5) ^ (rng.random(100) < 0.15)
    exact = bn.full_bayes(bn.Columns().tally(predictions, y), noise=stats.beta(2, 8))
    with build_model(predictions, y) as model:
        step = bn.pymc.Collapsed([model["h"], model["eta"]], exact)
        idata = pm.sample(step=step, tune=0, chains=4, cores=1, random_seed=0)
    print(bn.pymc.audit(idata, exact))
