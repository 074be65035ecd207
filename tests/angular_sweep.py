"""The exact spectrum of half-spaces through the origin in two dimensions."""

import numpy as np


def wedges(X):
    """Return a direction inside each wedge of equal predictions, and the wedge's prior mass."""
    normal = np.arctan2(X[:, 1], X[:, 0])
    edges = np.sort(np.concatenate([normal - np.pi / 2, normal + np.pi / 2]) % (2 * np.pi))
    widths = np.diff(edges, append=edges[0] + 2 * np.pi)
    middles = edges + widths / 2
    return np.column_stack([np.cos(middles), np.sin(middles)]), widths / (2 * np.pi)


def noisy_plane(m, rate, seed):
    """Return rows with unit standard deviations, and the labels of a line with flips."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, 2)) @ [[1.0, 0.4], [0.0, 1.0]]
    return X / X.std(axis=0), (X @ rng.normal(size=2) > 0) ^ (rng.random(m) < rate)
