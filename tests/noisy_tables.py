"""Labels with a known truth, and a model's probabilities for them."""

import numpy as np
import pandas as pd
from scipy.special import softmax


def _draw(probabilities, rng):
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(probabilities), 1))).sum(axis=1)


def hard_rows(rows=1000, classes=3, *, sharpness=3.0, bias=0.0, seed=0):
    """A labeller who errs near the boundaries, and a model that has learnt to imitate them."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(rows, classes))
    probabilities = softmax(sharpness * (scores + bias * np.eye(classes)[0]), axis=1)
    return _draw(probabilities, rng), scores.argmax(axis=1), probabilities


def random_flips(confusion, rows=2000, *, seed=0):
    """Classes that hardly overlap, with labels drawn from `confusion`, true by given."""
    rng, confusion = np.random.default_rng(seed), np.asarray(confusion)
    clean = softmax(8 * rng.normal(size=(rows, len(confusion))), axis=1)
    truth = _draw(clean, rng)
    return _draw(confusion[truth], rng), truth, clean @ confusion


def answers(truth, rows):
    return pd.Series(truth[np.asarray(rows)], rows)


def checked(noise, truth, n, seed=0):
    return noise.verify(answers(truth, noise.to_check(n, rng=seed).index))


def covers(rate, value):
    return rate.lower <= value <= rate.upper
