"""How long `NoisyLabelClassifier().fit` takes, beside its peers on the same threads."""

import os
import subprocess
import sys
import tempfile

import numpy as np
from cleanlab.filter import find_label_issues
from harness import parser, report, seconds, verdict
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import bayesnoise as bn
from bayesnoise._base.threads import thread_count

FIRST_PROGRAM = """
import bayesnoise as bn
from sklearn.datasets import load_breast_cancer
bn.NoisyLabelClassifier().fit(*load_breast_cancer(return_X_y=True))
"""


def embeddings(classes: int, rows: int = 17_600, width: int = 384) -> tuple[np.ndarray, np.ndarray]:
    """Simulate sentence embeddings: unit vectors with a falling spectrum, and 10% flips."""
    rng = np.random.default_rng(0)
    clean = rng.integers(classes, size=rows)
    deviations = (5 + np.arange(width)) ** -0.5
    centres = 0.5 * deviations**2 / deviations[0] * rng.normal(size=(classes, width))
    rotation = np.linalg.qr(rng.normal(size=(width, width)))[0]
    X = (2 * centres[clean] + deviations * rng.normal(size=(rows, width))) @ rotation
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    shifts = rng.integers(1, classes, rows) * (rng.random(rows) < 0.1)
    return X.astype(np.float32), (clean + shifts) % classes


def fit_seconds(X: np.ndarray, y: np.ndarray) -> float:
    return seconds(lambda: bn.NoisyLabelClassifier().fit(X, y), 3)


def beside_a_forest(flip_y: float) -> tuple[float, float]:
    X, y = make_classification(10_000, 20, flip_y=flip_y, random_state=0)
    forest = RandomForestClassifier(100, n_jobs=thread_count(), random_state=0)
    return fit_seconds(X, y), seconds(lambda: forest.fit(X, y), 3, warm=False)


def beside_cleanlab(classes: int) -> tuple[float, float]:
    X, y = embeddings(classes)

    def cleanlab() -> None:
        model = LogisticRegression(max_iter=1000)
        probabilities = cross_val_predict(model, X, y, method="predict_proba")
        find_label_issues(y, probabilities, n_jobs=thread_count())

    return fit_seconds(X, y), seconds(cleanlab, 2)


def beside_a_later_run() -> tuple[float, float]:
    """Time a whole process with an empty Numba cache, and then with the cache that it left."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}

        def run() -> None:
            subprocess.run([sys.executable, "-c", FIRST_PROGRAM], env=environment, check=True)

        return seconds(run, 1, warm=False), seconds(run, 2, warm=False)


if __name__ == "__main__":
    parser(__doc__).parse_args()
    forest = "a 100-tree forest"
    cleanlab = "cleanlab with logistic regression"
    cases = [
        ("10,000 rows by 20, 10% flips", forest, 0.4, beside_a_forest(0.2)),
        ("10,000 rows by 20, 0.5% flips", forest, 0.4, beside_a_forest(0.01)),
        ("17,600 embeddings of 384, 2 classes", cleanlab, 2, beside_cleanlab(2)),
        ("17,600 embeddings of 384, 4 classes", cleanlab, 2, beside_cleanlab(4)),
        ("first process, breast cancer", "a later process", 3, beside_a_later_run()),
    ]
    report(
        f"The estimator's default fit, on {thread_count()} threads",
        ["work", "seconds", "peer", "its seconds", "ratio", "at most", "verdict"],
        [
            [work, ours, peer, theirs, ours / theirs, most, verdict(ours <= most * theirs)]
            for work, peer, most, (ours, theirs) in cases
        ],
    )
