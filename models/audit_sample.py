"""An audit sample: a few rows whose clean label is known.

    h ~ the prior of a class, such as all stumps
    eta ~ Uniform(0, 1/2)
    y_i = h(x_i) XOR Ber(eta)
    h(x_i) = truth_i                               for each audited row i

A trusted label is one with a flip rate of 0, and it rules out every hypothesis that disagrees. So
where the other labels are very noisy, a few such rows can be worth hundreds of them.

If no hypothesis is left, `pm.sample` says so. Use a larger class then, or give the audit a small
flip rate of its own, `slip`.
"""

import numpy as np
import pymc as pm

import bayesnoise as bn


def build_model(
    hypotheses: bn.HypothesisClass,
    X: np.ndarray,
    y: np.ndarray,
    audit: dict[int, int],
    slip: float = 0.0,
) -> pm.Model:
    """Return the model for 0/1 labels. `audit` maps a row's position to its clean label."""
    rows, truth = np.array(list(audit.items()), int).T
    with pm.Model() as model:
        h, eta = bn.pymc.CleanLabels("h", hypotheses, X), pm.Uniform("eta", 0, 0.5)
        bn.pymc.NoisyBernoulli("y", h, eta, observed=np.asarray(y, int))
        bn.pymc.NoisyBernoulli("audit", h[rows], slip, observed=truth)
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, new = rng.random((2, 200, 10))
    clean, new_clean = X[:, 0] > 0.5, new[:, 0] > 0.5
    y = clean ^ (rng.random(200) < 0.4)
    with build_model(bn.Stumps(), X, y, dict(enumerate(clean[:15]))):
        idata = pm.sample(500, tune=500, chains=2, cores=1, random_seed=0)
        votes = {"with 15 audited rows": bn.pymc.vote(idata, new)}
    votes["without"] = bn.full_bayes(bn.Stumps().tally(X, y)).vote(new)
    print(f"flipped {np.mean(y != clean):.2f}, eta {float(idata.posterior['eta'].mean()):.2f}")
    for name, vote in votes.items():
        print(f"clean error of a drawn stump {name}: {np.mean(abs(vote - new_clean)):.2f}")
