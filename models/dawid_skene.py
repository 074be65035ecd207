"""Dawid and Skene's model of several raters, with priors of your own.

    shares ~ Dirichlet(3, ..., 3)
    confusion[j, k] ~ Dirichlet(4.8 on k, and 3.2 spread evenly over the other ratings)
    z_i ~ Categorical(shares)
    each rating of item i by rater j ~ Categorical(confusion[j, z_i])

The prior on a row of a matrix is worth 8 ratings, of which 60% are right. These are the defaults of
the R package rater. Renaming the classes would fit as well, and only that lean to the diagonal
prefers these names, so the chains start at the prior's mean, with ``init="adapt_diag"``.

Give the path of a CSV file with the columns item, rater and rating, or none for simulated ratings.
A rater may skip items, or rate one several times.
"""

import sys

import numpy as np
import pandas as pd
import pymc as pm

import bayesnoise as bn


def build_model(
    table: pd.DataFrame, accuracy: float = 0.6, weight: float = 8.0, share_weight: float = 3.0
) -> pm.Model:
    """Return the model for a table with a line for each rating: item, rater and rating."""
    table = table.dropna(subset="rating")
    codes, classes = pd.factorize(table["rating"], sort=True)
    # A rater's second rating of an item gets a column of its own, with the same matrix.
    table = table.assign(code=codes, repeat=table.groupby(["item", "rater"]).cumcount())
    ratings = table.pivot(index="item", columns=["rater", "repeat"], values="code")
    rater_of_column, raters = pd.factorize(ratings.columns.get_level_values("rater"), sort=True)

    count = len(classes)
    expected = np.where(np.eye(count), accuracy, (1 - accuracy) / (count - 1))
    coords = {"item": ratings.index, "rater": raters, "true": classes, "given": classes}
    with pm.Model(coords=coords) as model:
        shares = pm.Dirichlet("shares", np.full(count, share_weight), dims="true")
        confusion = pm.Dirichlet("confusion", weight * expected, dims=("rater", "true", "given"))
        by_column = confusion[rater_of_column]
        bn.pymc.NoisyRatings("ratings", shares, by_column, observed=ratings)
        clean_proba = bn.pymc.NoisyRatings.clean_proba(shares, by_column, ratings)
        pm.Deterministic("clean_proba", clean_proba, dims=("item", "true"))
    return model


def simulate() -> pd.DataFrame:
    """Return four raters' ratings of 100 items in three classes, with a fifth of them missing."""
    rng = np.random.default_rng(0)
    truth = rng.choice(3, size=(100, 1), p=[0.5, 0.3, 0.2])
    careful = rng.random((100, 4)) < [0.9, 0.8, 0.7, 0.5]
    wide = pd.DataFrame(np.where(careful, truth, rng.integers(3, size=(100, 4))))
    table = wide.reset_index(names="item").melt("item", var_name="rater", value_name="rating")
    return table.sample(frac=0.8, random_state=0)


if __name__ == "__main__":
    with build_model(pd.read_csv(sys.argv[1]) if sys.argv[1:] else simulate()):
        idata = pm.sample(500, tune=500, init="adapt_diag", chains=2, cores=1, random_seed=0)
    means = idata.posterior.mean(("chain", "draw"))
    print("Shares of the classes", means["shares"].to_pandas().round(3), sep="\n")
    clean_proba = means["clean_proba"].to_pandas()
    doubtful = clean_proba.max(axis=1).nsmallest(5).index
    print("\nThe most doubtful items", clean_proba.loc[doubtful].round(2), sep="\n")
