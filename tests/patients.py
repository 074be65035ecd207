"""A small table for the tests of the estimator."""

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
