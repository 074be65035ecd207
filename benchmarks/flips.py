"""Finding flipped labels beside cleanlab, and clean test error beside scikit-learn's classifiers.

Each table has exactly 0, 10, 20 or 30% of its labels flipped. Flips and the noise rate are judged
on a fit to all its rows, and the clean test error on the last 30% after a fit to the first 70%.
Four more sets have labels that people or rules really got wrong.
"""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.count import estimate_joint
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from datasets import Problem, bundled, flipped, numeric, public
from harness import parser, report, verdict
from joblib import Parallel, delayed
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

import bayesnoise as bn
from bayesnoise._base.threads import thread_count

RATES = (0.0, 0.1, 0.2, 0.3)
FINDERS = ("bayesnoise", "cleanlab 1", "cleanlab 3")
CLASSIFIERS = ("estimator", "forest", "logistic")
REAL_SETS = ("agnews", "hausa", "music", "sms")


def find_flips(X: pd.DataFrame, clean: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    flips = clean != y
    matrix = numeric(X)
    clf = bn.NoisyLabelClassifier(random_state=seed).fit(X, y)
    answers = [(clf.flip_probability_, clf.noise_rate_)]
    learners = [
        LogisticRegression(max_iter=1000),
        CalibratedClassifierCV(SVC(), cv=3, ensemble=False),
        ExtraTreesClassifier(min_samples_leaf=3, random_state=seed),
    ]
    held_out = [cross_val_predict(one, matrix, y, method="predict_proba") for one in learners]
    for probabilities in (held_out[0], np.mean(held_out, axis=0)):
        rate = 1 - np.trace(estimate_joint(y, probabilities))
        answers.append((-get_label_quality_scores(y, probabilities), rate))
    random_rate = clf.label_noise_.random_rate
    flagged = find_label_issues(y, probabilities, n_jobs=1)
    results = {
        "rate flagged by cleanlab 3": abs(flagged.mean() - flips.mean()),
        "Brier": np.mean((clf.flip_probability_ - flips) ** 2),
        "Brier of the true rate": flips.var(),
        "coverage": float(random_rate.lower <= flips.mean() <= random_rate.upper),
        "width": random_rate.upper - random_rate.lower,
    }
    for name, (suspicion, rate) in zip(FINDERS, answers, strict=True):
        results[f"AP {name}"] = average_precision_score(flips, suspicion) if flips.any() else np.nan
        results[f"rate {name}"] = abs(rate - flips.mean())
    return results


def clean_errors(X: pd.DataFrame, clean: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    cut = round(0.7 * len(y))
    matrix = numeric(X)
    clf = bn.NoisyLabelClassifier(random_state=seed).fit(X[:cut], y[:cut])
    peers = RandomForestClassifier(random_state=seed), LogisticRegression(max_iter=1000)
    predictions = [clf.predict(X[cut:])]
    predictions += [peer.fit(matrix[:cut], y[:cut]).predict(matrix[cut:]) for peer in peers]
    return dict(zip(CLASSIFIERS, np.mean(predictions != clean[None, cut:], axis=1), strict=True))


def trial(name: str, problem: Problem, rate: float, seed: int) -> dict[str, object]:
    sample = flipped(problem, rate, seed)
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        errors = clean_errors(*sample, seed) if rate else {}
        return {"table": name, "flips": f"{rate:.0%}", **find_flips(*sample, seed), **errors}


def show(title: str, trials: pd.DataFrame, by: str, columns: Iterable[str]) -> None:
    means = trials.groupby(by, sort=False)[list(columns)].mean()
    means.loc["**mean**"] = means.mean()
    cells = means.map(lambda value: "-" if np.isnan(value) else f"{value:.3f}")
    report(title, [by, *means.columns], cells.itertuples())


def run(title: str, problems: Iterable[tuple[str, Problem]], seeds: int) -> pd.DataFrame:
    jobs = [
        delayed(trial)(name, problem, rate, seed)
        for name, problem in problems
        for rate in RATES
        for seed in range(seeds)
    ]
    trials = pd.DataFrame(Parallel(thread_count())(jobs))
    finding = [f"{measure} {name}" for measure in ("AP", "rate") for name in FINDERS]
    finding.append("rate flagged by cleanlab 3")
    show(f"{title}: average precision, and error of the noise rate", trials, "table", finding)
    honesty = ["rate bayesnoise", "Brier", "Brier of the true rate", "coverage", "width"]
    show(f"{title}: flip probabilities, and random_rate's interval", trials, "flips", honesty)
    noisy = trials.dropna(subset=["forest"])
    show(f"{title}: clean test error", noisy, "flips", CLASSIFIERS)
    show(f"{title}: clean test error at 10 to 30% flips", noisy, "table", CLASSIFIERS)
    return trials


def real_noise(folder: Path) -> pd.DataFrame:
    """Rank the wrong labels. cleanlab gets each set's own logistic regression, out of sample."""
    rows = []
    for name in REAL_SETS:
        data = np.load(folder / "real" / f"{name}.npz")
        y = data["y"]
        wrong = y != data["truth"]
        clf = bn.NoisyLabelClassifier().fit(data["X"], y)
        suspicions = clf.flip_probability_, -get_label_quality_scores(y, data["probabilities"])
        precisions = [average_precision_score(wrong, suspicion) for suspicion in suspicions]
        rows.append([name, *precisions, clf.noise_rate_, wrong.mean()])
    columns = ["AP", "AP cleanlab", "random flips", "wrong labels"]
    results = pd.DataFrame(rows, columns=["set", *columns])
    show("Real noise", results, "set", columns)
    return results


def judge(trials: pd.DataFrame, real: pd.DataFrame) -> None:
    precision = trials["AP bayesnoise"].mean()
    error = trials["rate bayesnoise"].mean()
    rows = [
        ["average precision", precision, "at least 0.83", verdict(precision >= 0.83)],
        ["error of the noise rate", error, "at most 0.025", verdict(error <= 0.025)],
    ]
    for flips in ("20%", "30%"):
        ours, forest = trials.loc[trials["flips"] == flips, ["estimator", "forest"]].mean()
        target = f"below the forest's {forest:.3g}"
        rows.append([f"clean test error at {flips}", ours, target, verdict(ours < forest)])
    ours, theirs = real[["AP", "AP cleanlab"]].mean()
    rows.append(
        ["AP on real noise", ours, f"above cleanlab's {theirs:.3g}", verdict(ours > theirs)]
    )
    report("Targets", ["measure", "estimator", "target", "verdict"], rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5, help="seeds for each table")
    options = arguments.parse_args()
    print(
        "cleanlab 1 uses logistic regression; cleanlab 3 averages it with an SVM and extra trees."
    )
    if options.data is None:
        print("The public sets and their targets need --data. Scikit-learn's tables stand in.")
        run("Other tables", bundled(), options.seeds)
    else:
        judge(run("Public tables", public(options.data), options.seeds), real_noise(options.data))
