"""Simulated annotators, with the truth behind them."""

import numpy as np
import pandas as pd


def independent(accuracy, rows=300, classes=2, per_row=None, seed=0, shares=None):
    """Return labels by row and annotator, with -1 for a gap, and the truth."""
    rng = np.random.default_rng(seed)
    shape = (rows, len(accuracy))
    truth = rng.choice(classes, size=rows, p=shares)
    wrong = (truth[:, None] + rng.integers(1, classes, shape)) % classes
    labels = np.where(rng.random(shape) < accuracy, truth[:, None], wrong)
    if per_row:
        labels[rng.random(shape).argsort(axis=1) >= per_row] = -1
    return labels, truth


def misled(accuracy, share, rows=1000, seed=0):
    """Return independent labels of what the rows seem to be, which is false on a `share`."""
    labels, apparent = independent(accuracy, rows, seed=seed)
    return labels, apparent ^ (np.random.default_rng(seed + 1000).random(rows) < share)


def hard_rows(accuracy, rows=1000, seed=0):
    """Return labels that are worse than guesses on a quarter of the rows, and the truth."""
    easy, truth = independent(accuracy, rows, seed=seed)
    rng = np.random.default_rng(seed + 1000)
    hard = truth[:, None] ^ (rng.random(easy.shape) < 0.6)
    return np.where(rng.random((rows, 1)) < 0.25, hard, easy), truth


def long_form(labels):
    task, worker = np.nonzero(labels >= 0)
    return pd.DataFrame({"task": task, "worker": worker, "label": labels[task, worker]})


def checked(crowd, truth, n, seed=0):
    rows = crowd.to_check(n, rng=seed).index
    return crowd.verify(dict(zip(rows, truth[rows], strict=True)))


def error(crowd, truth):
    return np.mean(crowd.labels != truth)


def log_loss(crowd, truth):
    return -np.log(crowd.clean_proba.to_numpy()[np.arange(len(truth)), truth]).mean()


def covered(crowd, accuracy):
    return crowd.annotators["lower"].le(accuracy) & crowd.annotators["upper"].ge(accuracy)
