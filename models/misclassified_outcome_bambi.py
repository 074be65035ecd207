"""The regression of `misclassified_outcome.py` as a formula, through Bambi.

`NoisyBernoulli` becomes a custom family. The formula describes p, the chance of the true outcome.
The test's two error rates are further parameters, with priors from the validation panels:

    eta0 = 1 - specificity        the rate of false positives
    eta1 = 1 - sensitivity        the rate of false negatives

Bambi is not a dependency of bayesnoise. Install it with ``pip install bambi``.
"""

import bambi as bmb
import numpy as np
import pandas as pd

import bayesnoise as bn


def build_model(
    formula: str, data: pd.DataFrame, cases: tuple[int, int], non_cases: tuple[int, int]
) -> bmb.Model:
    """Return the model for a 0/1 response.

    `cases` and `non_cases` are the panels: the number who tested positive, and the number tested.
    """
    likelihood = bmb.Likelihood(
        "NoisyBernoulli", params=["p", "eta0", "eta1"], parent="p", dist=bn.pymc.NoisyBernoulli
    )
    links = {"p": "logit", "eta0": "logit", "eta1": "logit"}
    priors = {
        "Intercept": bmb.Prior("Normal", mu=0, sigma=2.5),
        "common": bmb.Prior("Normal", mu=0, sigma=2.5),
        "eta0": bmb.Prior("Beta", alpha=1 + non_cases[0], beta=1 + non_cases[1] - non_cases[0]),
        "eta1": bmb.Prior("Beta", alpha=1 + cases[1] - cases[0], beta=1 + cases[0]),
    }
    family = bmb.Family("misclassified", likelihood, links)
    return bmb.Model(formula, data, family=family, priors=priors)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"exposure": rng.normal(size=1500)})
    ill = -1 + 1.5 * data["exposure"] + rng.logistic(size=1500) > 0
    data["positive"] = (rng.random(1500) < np.where(ill, 0.8, 0.1)).astype(int)
    model = build_model("positive ~ exposure", data, cases=(80, 100), non_cases=(20, 200))
    idata = model.fit(500, tune=500, chains=2, cores=1, random_seed=0)
    lower, median, upper = np.quantile(idata.posterior["exposure"], [0.025, 0.5, 0.975])
    print(f"slope: {median:.2f}, 95% interval {lower:.2f} to {upper:.2f}; the truth is 1.5")
