"""`consensus` against the majority vote and crowd-kit's Dawid and Skene: accuracy, time and memory.

The seven sets are the files of real/ that have ``annotators``. Ties share the credit, and
probabilities are floored at 1e-6. Every set gets the default settings.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from crowdkit.aggregation.classification.dawid_skene import DawidSkene
from harness import parser, peak_megabytes, report, seconds, verdict

import bayesnoise as bn

SETS = ("rte", "bluebird", "dog", "web", "trec", "music", "llmjudge")
CHECKS, SEEDS = 100, 3
Sets = dict[str, tuple[pd.DataFrame, np.ndarray]]


def long_form(wide: np.ndarray) -> pd.DataFrame:
    task, worker = np.nonzero(wide >= 0)
    return pd.DataFrame({"task": task, "worker": worker, "label": wide[task, worker]})


def vote_shares(labels: pd.DataFrame) -> pd.DataFrame:
    votes = pd.crosstab(labels["task"], labels["label"]) + 1 / 2
    return votes.div(votes.sum(axis=1), axis=0)


def crowd_kit(labels: pd.DataFrame) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # It uses options that pandas has deprecated.
        return DawidSkene().fit_predict_proba(labels).sort_index().sort_index(axis=1)


def ours(labels: pd.DataFrame, rule: str) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        return bn.consensus(labels, rule=rule, rng=0).clean_proba


METHODS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "majority": vote_shares,
    "crowd-kit": crowd_kit,
    "empirical Bayes": partial(ours, rule="empirical_bayes"),
    "plain Bayes": partial(ours, rule="full_bayes"),
    "default": partial(ours, rule="tempered"),
}


def scores(frame: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    proba, true = frame.to_numpy(), np.eye(frame.shape[1], dtype=bool)[truth]
    best = proba == proba.max(axis=1, keepdims=True)
    return {
        "Accuracy": np.mean(best[true] / best.sum(axis=1)),
        "Log loss": -np.log(np.maximum(proba[true], 1e-6)).mean(),
        "Brier score": ((proba - true) ** 2).sum(axis=1).mean(),
    }


def show(title: str, table: pd.DataFrame) -> None:
    rows = [*table.iterrows(), ("mean", table.mean())]
    report(title, ["set", *table], [[name, *map("{:.3f}".format, row)] for name, row in rows])


def accuracy(sets: Sets) -> None:
    found = {
        (name, method): scores(fit(labels), truth)
        for name, (labels, truth) in sets.items()
        for method, fit in METHODS.items()
    }
    table = pd.DataFrame.from_dict(found, orient="index")
    for score in table:
        show(score, table[score].unstack(sort=False))
    right, loss, brier = table.xs("default", level=1).mean()
    by_set = table["Accuracy"].unstack()
    deficit = (by_set["majority"] - by_set["default"]).max()
    rows = [
        ["mean accuracy", right, "at least 0.77", verdict(right >= 0.77)],
        ["mean log loss", loss, "at most 0.80", verdict(loss <= 0.8)],
        ["mean Brier score", brier, "at most 0.36", verdict(brier <= 0.36)],
        ["worst loss to the majority", deficit, "at most 0.04", verdict(deficit <= 0.04)],
    ]
    report("The default rule", ["score", "measured", "target", "verdict"], rows)


def coverage(labels: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    """Hold the intervals against the share of right labels, for annotators with 20 or more."""
    right = (labels["label"] == truth[labels["task"]]).groupby(labels["worker"]).mean()

    def covered(table: pd.DataFrame) -> float:
        return right.between(table["lower"], table["upper"])[table["labels"] >= 20].mean()

    crowd, after = bn.consensus(labels, rng=0), []
    for seed in range(SEEDS):
        rows = crowd.to_check(min(CHECKS, len(truth) // 2), rng=seed).index
        after.append(covered(crowd.verify(pd.Series(truth[rows], rows)).annotators))
    return {
        "empirical Bayes": covered(bn.consensus(labels, rule="empirical_bayes").annotators),
        "default": covered(crowd.annotators),
        f"after {CHECKS} checks, or half the rows": np.mean(after),
    }


def speed(sets: Sets) -> None:
    def total(method: str) -> float:
        runs = (partial(METHODS[method], labels) for labels, _ in sets.values())
        return sum(seconds(run, 2, warm=False) for run in runs)

    peer = total("crowd-kit")
    rows = [["crowd-kit", peer, 1.0, "-", "-"]]
    for method, target in [("default", 1), ("empirical Bayes", 5)]:
        time = total(method)
        rows.append(
            [method, time, peer / time, f"at least {target}", verdict(peer >= target * time)]
        )
    report("Time over the seven sets", ["method", "seconds", "speed-up", "target", "verdict"], rows)


def memory() -> None:
    rng, rows, annotators = np.random.default_rng(0), 200_000, 10_000
    task, worker = np.arange(rows).repeat(5), rng.integers(annotators, size=5 * rows)
    truth, skill = rng.integers(3, size=rows), rng.uniform(0.3, 0.9, annotators)
    knows = rng.random(len(task)) < skill[worker]
    label = np.where(knows, truth[task], rng.integers(3, size=len(task)))
    labels = pd.DataFrame({"task": task, "worker": worker, "label": label})
    limit, table = rows * annotators / 4e6, []
    for method in ("default", "empirical Bayes"):
        peak = peak_megabytes(partial(METHODS[method], labels))
        table.append([method, peak, f"under {limit:.0f}", verdict(peak < limit)])
    title = "10^6 labels from 10^4 annotators, whose wide table would take 2,000 MB as bytes"
    report(title, ["rule", "peak MB", "target", "verdict"], table)


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    if data is None:
        print("Skipped the seven sets of annotators: pass --data.")
    else:
        files = {name: np.load(data / "real" / f"{name}.npz") for name in SETS}
        sets = {
            name: (long_form(file["annotators"]), file["truth"]) for name, file in files.items()
        }
        accuracy(sets)
        covers = pd.DataFrame({name: coverage(*each) for name, each in sets.items()}).T
        show("Coverage of the accuracies' 95% intervals", covers)
        speed(sets)
    memory()
