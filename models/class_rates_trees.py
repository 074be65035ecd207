"""A flip rate for each class, over all trees up to some depth.

    h ~ the prior of `bn.Trees`
    (eta0, eta1) uniform on the triangle eta0 + eta1 <= 1
    y_i = h(x_i) XOR Ber(eta0 if h(x_i) = 0, else eta1)

This is the model of `bn.class_conditional`, which needs a class that is a list. Trees are too many
to list, so `summed_out` sums over them exactly at each pair of rates, and NUTS samples the rates.
Any other class that `bn.given` takes will do as well.

Beyond the triangle the labels would be worse than chance, which is the negation of h with other
rates. A flat Dirichlet on three parts is that uniform distribution, with no wall for NUTS to hit.
"""

import numpy as np
import pymc as pm

import bayesnoise as bn


def build_model(trees: bn.HypothesisClass, X: np.ndarray, y: np.ndarray) -> pm.Model:
    """Return the model for 0/1 labels."""
    with pm.Model() as model:
        parts = pm.Dirichlet("parts", np.ones(3))
        eta0, eta1 = pm.Deterministic("eta0", parts[0]), pm.Deterministic("eta1", parts[1])
        label = bn.pymc.NoisyBernoulli.dist([0, 1], eta0=eta0, eta1=eta1)
        bn.pymc.summed_out("h", trees, X, pm.logp(label, np.asarray(y, int)[:, None]))
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, new = rng.random((2, 500, 8)) < 0.5
    clean, new_clean = (np.where(rows[:, 0], rows[:, 1], rows[:, 2]) for rows in (X, new))
    y = clean ^ (rng.random(500) < np.where(clean, 0.4, 0.05))
    with build_model(bn.Trees(3), X, y):
        idata = pm.sample(500, tune=500, chains=2, cores=1, random_seed=0)
        votes = bn.pymc.vote(idata, new)
    for name, truth in {"eta0": 0.05, "eta1": 0.4}.items():
        print(f"{name}: true {truth}, posterior mean {float(idata.posterior[name].mean()):.3f}")
    print(f"clean error on new rows: {np.mean((votes > 0.5) != new_clean):.3f}")
