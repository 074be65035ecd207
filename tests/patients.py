"""Small tables for the tests of the estimator."""

import numpy as np
import pandas as pd


def patients(m, seed=0):
    """Return a frame with text and gaps, its clean labels, and those with 10% flipped."""
    rng = np.random.default_rng(seed)
    age, ward = rng.integers(2, 9, m) * 10.0, rng.choice(["east", "north", "west"], m)
    clean = (age > 55) | (ward == "west")
    X = pd.DataFrame({"age": age, "ward": ward, "dose": rng.choice([1, 2, np.nan], m)})
    X.index = [f"p{row}" for row in range(m)]
    noisy = clean ^ (rng.permutation(m) < m / 10)
    return X, np.where(clean, "ill", "well"), np.where(noisy, "ill", "well")


def noisy(m=400, classes=2, width=4):
    """Return a frame, and labels of which 15% were moved to the next class."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(m, width))).add_prefix("x")
    clean = pd.qcut(X["x0"] + X["x1"], classes, labels=False).to_numpy()
    return X, (clean + (rng.random(m) < 0.15)) % classes
