"""Two imperfect tests in two populations, with no gold standard: the model of Hui and Walter.

    prevalence[p] ~ Uniform(0, 1)                          for each population p
    sensitivity[t], specificity[t] ~ Uniform(1/2, 1)       for each test t
    z_i ~ Bernoulli(prevalence[population of i])
    test t is positive with the chance sensitivity[t] if z_i = 1, and else 1 - specificity[t]

One population's table of two results has three free counts, against five unknowns. Two populations
have six against six, provided that their prevalences differ, that each test is as accurate in one
as in the other, and that the tests err independently. The bound of 1/2 says which class is ill.
"""

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable

import bayesnoise as bn


def confusion_matrices(sensitivity: TensorVariable, specificity: TensorVariable) -> TensorVariable:
    """Return P(result | true class), as tests by true classes by results."""
    if_healthy = pm.math.stack([specificity, 1 - specificity], axis=-1)
    if_ill = pm.math.stack([1 - sensitivity, sensitivity], axis=-1)
    return pm.math.stack([if_healthy, if_ill], axis=-2)


def build_model(results: pd.DataFrame, population: np.ndarray) -> pm.Model:
    """Return the model for people by tests, with 0/1 results and NaN for a test not taken."""
    index, names = pd.factorize(np.asarray(population), sort=True)
    if (index < 0).any():
        raise ValueError("Every person needs a population.")
    coords = {"population": names, "test": results.columns, "person": range(len(results))}
    with pm.Model(coords=coords) as model:
        prevalence = pm.Uniform("prevalence", dims="population")
        sensitivity = pm.Uniform("sensitivity", 0.5, 1, dims="test")
        specificity = pm.Uniform("specificity", 0.5, 1, dims="test")
        shares = pm.math.stack([1 - prevalence, prevalence], axis=-1)[index]
        confusion = confusion_matrices(sensitivity, specificity)
        bn.pymc.NoisyRatings(
            "results", shares, confusion, observed=results, dims=("person", "test")
        )
    return model


if __name__ == "__main__":
    truth = {"prevalence": [0.1, 0.5], "sensitivity": [0.97, 0.8], "specificity": [0.9, 0.98]}
    rng = np.random.default_rng(0)
    population = np.arange(1000) % 2
    ill = rng.random(1000) < np.take(truth["prevalence"], population)
    chance = np.where(ill[:, None], truth["sensitivity"], 1 - np.array(truth["specificity"]))
    results = pd.DataFrame(rng.random((1000, 2)) < chance, columns=["rapid", "culture"])
    with build_model(results, np.take(["screened", "symptomatic"], population)):
        idata = pm.sample(500, tune=500, target_accept=0.9, chains=2, cores=1, random_seed=0)
    for name, values in truth.items():
        draws = idata.posterior[name]
        table = draws.quantile([0.025, 0.5, 0.975], ("chain", "draw")).T.to_pandas()
        print(f"\n{name}\n{table.assign(truth=values).round(3)}")
