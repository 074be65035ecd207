"""Simulated annotators, with the truth behind them."""

import numpy as np


def independent(accuracy, rows=300, classes=2, per_row=None, seed=0):
    """Return labels by row and annotator, with -1 for a gap, and the truth."""
    rng, shape = np.random.default_rng(seed), (rows, len(accuracy))
    truth = rng.integers(classes, size=rows)
    wrong = (truth[:, None] + rng.integers(1, classes, shape)) % classes
    labels = np.where(rng.random(shape) < accuracy, truth[:, None], wrong)
    if per_row:
        labels[rng.random(shape).argsort(axis=1) >= per_row] = -1
    return labels, truth


def misled(accuracy, share, rows=1000, seed=0):
    """Return independent labels of what the rows seem to be, which is false on a `share`."""
    labels, apparent = independent(accuracy, rows, seed=seed)
    return labels, apparent ^ (np.random.default_rng(seed + 1000).random(rows) < share)


def checked(crowd, truth, n, seed=0):
    rows = crowd.to_check(n, rng=seed).index
    return crowd.verify(dict(zip(rows, truth[rows], strict=True)))


def log_loss(crowd, truth):
    return -np.log(crowd.clean_proba.to_numpy()[np.arange(len(truth)), truth]).mean()


def covered(crowd, accuracy):
    return crowd.annotators["lower"].le(accuracy) & crowd.annotators["upper"].ge(accuracy)
