"""A logistic regression whose outcome is measured by an imperfect test.

    P(z_i = 1) = sigmoid(intercept + x_i . slopes)
    the test is positive with the chance sensitivity if z_i = 1, and else 1 - specificity

A regression on the test's results shrinks the slopes towards 0. This one estimates the slopes of
the true outcome z. The data alone say little about the test, so its accuracy has the Beta priors
that validation panels give. `misclassified_outcome_bambi.py` is the same model as a formula.
"""

import numpy as np
import pymc as pm

import bayesnoise as bn


def build_model(
    X: np.ndarray, results: np.ndarray, cases: tuple[int, int], non_cases: tuple[int, int]
) -> pm.Model:
    """Return the model for standardised columns and 0/1 results.

    `cases` and `non_cases` are the panels: the number who tested positive, and the number tested.
    """
    with pm.Model() as model:
        intercept = pm.Normal("intercept", 0, 2.5)
        slopes = pm.Normal("slopes", 0, 2.5, shape=X.shape[1])
        sensitivity = pm.Beta("sensitivity", 1 + cases[0], 1 + cases[1] - cases[0])
        specificity = pm.Beta("specificity", 1 + non_cases[1] - non_cases[0], 1 + non_cases[0])
        risk = pm.math.sigmoid(intercept + (X * slopes).sum(axis=1))
        bn.pymc.NoisyBernoulli(
            "results", risk, eta0=1 - specificity, eta1=1 - sensitivity, observed=results
        )
    return model


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1))
    ill = -1 + 1.5 * X[:, 0] + rng.logistic(size=1500) > 0
    results = (rng.random(1500) < np.where(ill, 0.8, 0.1)).astype(int)
    with build_model(X, results, cases=(80, 100), non_cases=(20, 200)):
        idata = pm.sample(500, tune=500, chains=2, cores=1, random_seed=0)
    lower, median, upper = np.quantile(idata.posterior["slopes"], [0.025, 0.5, 0.975])
    print(f"slope: {median:.2f}, 95% interval {lower:.2f} to {upper:.2f}; the truth is 1.5")
