"""A prevalence from one imperfect test, whose accuracy is known only from validation panels.

    prevalence, sensitivity, specificity ~ Uniform(0, 1)
    positives among known cases ~ Binomial(cases, sensitivity)
    positives among known non-cases ~ Binomial(non-cases, 1 - specificity)
    P(a surveyed test is positive) = prevalence sensitivity + (1 - prevalence) (1 - specificity)

The counts are those of the Santa Clara study of antibodies to SARS-CoV-2, as analysed by Gelman and
Carpenter. Although 1.5% tested positive, the panels leave room for all of those to be false.
"""

import arviz as az
import numpy as np
import pymc as pm

import bayesnoise as bn

# Each pair is the number who tested positive, and the number tested.
SANTA_CLARA = {"survey": (50, 3330), "cases": (103, 122), "non_cases": (2, 401)}


def build_model(
    survey: tuple[int, int], cases: tuple[int, int], non_cases: tuple[int, int]
) -> pm.Model:
    """Return the model. Each argument is the number who tested positive, and the number tested."""
    positives, tested = survey
    results = (np.arange(tested) < positives).astype(int)
    with pm.Model() as model:
        prevalence = pm.Uniform("prevalence")
        sensitivity = pm.Uniform("sensitivity")
        specificity = pm.Uniform("specificity")
        pm.Binomial("cases", cases[1], sensitivity, observed=cases[0])
        pm.Binomial("non_cases", non_cases[1], 1 - specificity, observed=non_cases[0])
        bn.pymc.NoisyBernoulli(
            "survey", prevalence, eta0=1 - specificity, eta1=1 - sensitivity, observed=results
        )
    return model


if __name__ == "__main__":
    with build_model(**SANTA_CLARA):
        idata = pm.sample(1000, tune=500, target_accept=0.95, chains=2, cores=1, random_seed=0)
    for name in ("prevalence", "sensitivity", "specificity"):
        draws = idata.posterior[name].to_numpy().ravel()
        lower, upper = az.hdi(draws, 0.95)
        print(f"{name}: {draws.mean():.1%}, shortest 95% interval {lower:.1%} to {upper:.1%}")
