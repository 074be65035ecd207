"""The twelve public tables of the flip benchmark, and others that ship with scikit-learn."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets

MOST_ROWS = 1_500

Problem = tuple[pd.DataFrame, np.ndarray]

# The file, the position of the label, the columns to drop, and how to read it.
_BARE: dict[str, Any] = {"header": None}
_FILES: dict[str, tuple[str, int, list[Any], dict[str, Any]]] = {
    "banknote": ("banknote_authentication.csv", -1, [], _BARE),
    "breast cancer": ("breast-cancer-wisconsin.data", -1, [0], {**_BARE, "na_values": "?"}),
    "haberman": ("haberman.csv", -1, [], _BARE),
    "ionosphere": ("ionosphere.csv", -1, [], _BARE),
    "pima": ("pima-indians-diabetes.csv", -1, [], _BARE),
    "sonar": ("sonar.csv", -1, [], _BARE),
    "mushroom": ("agaricus-lepiota.data", 0, [], {}),
    "house votes": ("house-votes-84.data", 0, [], {}),
    "tic-tac-toe": ("tic-tac-toe.data", -1, [], _BARE),
    "spambase": ("spambase.data", -1, [], {}),
    "monks-3": ("monks-3.test", 0, [], {**_BARE, "comment": "@", "dtype": "category"}),
    "titanic": ("titanic.csv", 0, ["name", "ticket", "cabin"], {}),
}


def public(folder: Path) -> Iterator[tuple[str, Problem]]:
    """Yield each public table by name, with 0/1 labels. `folder` holds them, or has tabular/."""
    folder = folder / "tabular" if (folder / "tabular").is_dir() else folder
    for name, (file, label, unused, options) in _FILES.items():
        frame = pd.read_csv(folder / file, **options)
        y = frame.pop(frame.columns[label])
        yield name, (frame.drop(columns=unused).rename(columns=str), pd.factorize(y, sort=True)[0])


def bundled() -> Iterator[tuple[str, Problem]]:
    """Yield tables that need no download: four real ones and four simulated ones."""
    digits, wine = datasets.load_digits(), datasets.load_wine()
    diabetes = datasets.load_diabetes()
    uniform = np.random.default_rng(0).uniform(-1, 1, (800, 8))
    problems = {
        "diagnostic breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "odd digits": (digits.data, digits.target % 2),
        "wine": (wine.data, wine.target == 1),
        "diabetes": (diabetes.data, diabetes.target > np.median(diabetes.target)),
        "moons": datasets.make_moons(600, noise=0.2, random_state=0),
        "clusters": datasets.make_classification(
            1000, n_informative=5, weights=[0.7], flip_y=0, random_state=0
        ),
        "sphere": datasets.make_hastie_10_2(1000, random_state=0),
        "xor": (uniform, uniform[:, 0] * uniform[:, 1] > 0),
    }
    for name, (X, y) in problems.items():
        yield name, (pd.DataFrame(X).rename(columns=str), pd.factorize(y, sort=True)[0])


def flipped(
    problem: Problem, rate: float, seed: int
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Shuffle, keep at most 1,500 rows and flip exactly `rate`. Return X, clean y and noisy y."""
    (X, y), rng = problem, np.random.default_rng([seed, round(100 * rate)])
    rows = rng.permutation(len(y))[:MOST_ROWS]
    flips = rng.permutation(len(rows)) < round(rate * len(rows))
    return X.iloc[rows].reset_index(drop=True), y[rows], y[rows] ^ flips


def numeric(X: pd.DataFrame) -> np.ndarray:
    """Encode a table for scikit-learn's models: one-hot, medians for gaps, standardised."""
    encoded = pd.get_dummies(X, dtype=float)
    encoded = encoded.fillna(encoded.median())
    return ((encoded - encoded.mean()) / encoded.std().replace(0, 1)).to_numpy()
