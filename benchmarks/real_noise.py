"""Labels that people, rules and language models really got wrong, beside cleanlab and PPI++.

Each set has a reference label for every row, which plays the part of the person who checks.
label_noise checks the rows of its to_check. Jeffreys' interval and PPI++ assume random rows, and
get those. PPI++ predicts an error by 1 - P(given label). AP is the average precision of the ranking
on the unchecked rows.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.count import estimate_joint
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from harness import at_least, at_most, parser, report, seconds
from ppi_py import ppi_mean_ci
from scipy.special import softmax
from scipy.stats import beta
from sklearn.metrics import average_precision_score

import bayesnoise as bn

SETS = ("agnews", "agnews_world", "music", "cifar10h", "catdog", "hausa", "sms", "llmjudge")
ANNOTATOR_SETS = ("rte", "bluebird", "dog", "web", "trec", "music", "llmjudge")
# No constant of label_noise was chosen on these. The probabilities are other models' vote shares.
HELD_OUT = ("framing", "cebab_stars", "mmlu", "llmbar", "cifar10n", "xstest", "evouna")
# For each number of checks, the largest mean width.
WIDTHS = {50: 0.162, 200: 0.0752}


def without_checks(y: np.ndarray, truth: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    wrong = y != truth
    noise = bn.label_noise(y, probabilities, rng=0)
    quality = get_label_quality_scores(y, probabilities)
    return {
        "true rate": wrong.mean(),
        "random_rate": noise.random_rate.mean,
        "rate, cleanlab": 1 - np.trace(estimate_joint(y, probabilities)),
        "AP": average_precision_score(wrong, noise.flip_probability()),
        "AP, cleanlab": average_precision_score(wrong, -quality),
    }


def with_checks(
    y: np.ndarray, truth: np.ndarray, probabilities: np.ndarray, checks: int, seeds: int
) -> pd.Series:
    wrong = y != truth
    noise = bn.label_noise(y, probabilities, rng=0)
    doubt, runs = 1 - probabilities[np.arange(len(y)), y], []
    for seed in range(seeds):
        rows = noise.to_check(checks, rng=seed).index
        checked = noise.verify(pd.Series(truth[rows], rows))
        sample, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [checks])
        found = wrong[sample].sum()
        intervals = {
            "": (checked.rate.lower, checked.rate.upper),
            ", PPI++": ppi_mean_ci(1.0 * wrong[sample], doubt[sample], doubt[rest], alpha=0.05),
            ", Jeffreys": beta.interval(0.95, found + 0.5, checks - found + 0.5),
        }
        ends = {name: np.clip(np.ravel(interval), 0, 1) for name, interval in intervals.items()}
        run = {f"coverage{name}": low <= wrong.mean() <= high for name, (low, high) in ends.items()}
        run |= {f"width{name}": high - low for name, (low, high) in ends.items()}
        run["rate error"] = abs(checked.rate.mean - wrong.mean())
        unchecked = np.delete(wrong, rows), np.delete(checked.flip_probability(), rows)
        runs.append(run | {"AP": average_precision_score(*unchecked)})
    return pd.DataFrame(runs).mean()


def other_habits(y: np.ndarray, truth: np.ndarray, probabilities: np.ndarray) -> list[dict]:
    """Play users who check the top suspects or report only errors, with and without a sample."""
    wrong = y != truth
    runs = []

    def play(habit: str, start: bn.LabelNoise, rows: pd.Index) -> bn.LabelNoise:
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = start.verify(pd.Series(truth[rows], rows))
        rate = result.rate
        covers = rate.lower <= wrong.mean() <= rate.upper
        run = {"warned": bool(caught), "coverage": covers, "width": rate.upper - rate.lower}
        runs.append(run | {"bias": rate.mean - wrong.mean(), "habit": habit})
        return result

    unoffered = bn.label_noise(y, probabilities, rng=0)
    for seed, checks in enumerate([50, 75, 100, 150, 200]):
        offering = unoffered.verify({})
        fair = offering.to_check(checks, rng=seed).index
        top = unoffered.suspects(checks).index
        reports = {
            "top suspects": (unoffered, top),
            "errors among top suspects": (unoffered, top[wrong[top]]),
            "errors among to_check": (offering, fair[wrong[fair]]),
        }
        for habit, (start, rows) in reports.items():
            result = play(habit, start, rows)
            play(f"{habit}, then to_check(50)", result, result.to_check(50, rng=seed).index)
        result = play("to_check", offering, fair)
        unseen = np.random.default_rng(seed).permutation(np.setdiff1d(np.flatnonzero(wrong), fair))
        play(
            "to_check, then complaints of a tenth of the errors",
            result,
            unseen[: len(unseen) // 10],
        )
        play("to_check, then top suspects", result, result.suspects(100).index)
    return runs


def nearly_clean(y: np.ndarray, truth: np.ndarray, probabilities: np.ndarray) -> tuple:
    """Declare all labels right but a random few of the wrong ones, 0.3% of the rows."""
    errors = np.random.default_rng(0).permutation(np.flatnonzero(y != truth))
    kept = np.isin(np.arange(len(y)), errors[: round(0.003 * len(y))])
    return y, np.where(kept, truth, y), probabilities


def one_annotator(votes: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, ...]:
    """Take one vote of each row as its label, and the other votes' shares as probabilities."""
    chosen = (np.random.default_rng(1).random(votes.shape) * (votes >= 0)).argmax(axis=1)
    y, classes = votes[np.arange(len(votes)), chosen].astype(int), np.arange(truth.max() + 1)
    counts = (votes[:, :, None] == classes).sum(axis=1) - (y[:, None] == classes) + 0.5
    return y, truth, counts / counts.sum(axis=1, keepdims=True)


def other_labels(folder: Path, seeds: int) -> None:
    files = {name: np.load(folder / "real" / f"{name}.npz") for name in ANNOTATOR_SETS}
    sets = {name: one_annotator(file["annotators"], file["truth"]) for name, file in files.items()}
    results = {name: with_checks(*data, 50, seeds) for name, data in sets.items()}
    show(f"One annotator a row, against the others: 50 checks, {seeds} seeds", results)


def held_out(folder: Path, seeds: int) -> None:
    files = {name: np.load(folder / "evaluation" / f"{name}.npz") for name in HELD_OUT}
    sets = {
        name: (file["y"].astype(int), file["truth"], file["probabilities"].astype(float))
        for name, file in files.items()
    }
    show("Held out: no checks", {name: without_checks(*data) for name, data in sets.items()})
    results = {name: with_checks(*data, 50, seeds) for name, data in sets.items()}
    show(f"Held out: 50 checks, {seeds} seeds", results)


def show(title: str, results: dict[str, dict[str, float] | pd.Series]) -> pd.DataFrame:
    table = pd.DataFrame(results).T
    rows = [*table.itertuples(), ("**mean**", *table.mean())]
    report(title, ["set", *table], [[name, *(f"{v:.3f}" for v in row)] for name, *row in rows])
    return table


def accuracy(folder: Path, seeds: int) -> list[list[object]]:
    files = {name: np.load(folder / "real" / f"{name}.npz") for name in SETS}
    sets = {
        name: (file["y"].astype(int), file["truth"], file["probabilities"].astype(float))
        for name, file in files.items()
    }
    table = show("No checks", {name: without_checks(*data) for name, data in sets.items()})
    targets = [at_least("AP, no checks", table["AP"].mean(), 0.688)]
    for checks, width in WIDTHS.items():
        results = {name: with_checks(*data, checks, seeds) for name, data in sets.items()}
        table = show(f"{checks} checks, {seeds} seeds", results)
        targets += [
            at_least(f"coverage, {checks} checks", table["coverage"].mean(), 0.93),
            at_least(f"least coverage of a set, {checks} checks", table["coverage"].min(), 0.85),
            at_most(f"width, {checks} checks", table["width"].mean(), width),
        ]
        results = {n: with_checks(*nearly_clean(*data), checks, seeds) for n, data in sets.items()}
        rare = show(f"0.3% wrong: {checks} checks, {seeds} seeds", results)
        targets.append(at_least(f"coverage at 0.3%, {checks} checks", rare["coverage"].mean(), 0.9))
    runs = pd.DataFrame([run for data in sets.values() for run in other_habits(*data)])
    habits = runs.groupby("habit", sort=False).mean()
    report("Other habits, with 50 to 200 checks", ["checked", *habits], habits.itertuples())
    return [*targets, at_least(f"AP, {checks} checks", table["AP"].mean(), 0.713)]


def speed(rows: int = 10**6, classes: int = 10) -> list[object]:
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=rows)
    clean = softmax(3 * (3 * np.eye(classes)[truth] + rng.normal(size=(rows, classes))), axis=1)
    y = np.where(rng.random(rows) < 0.1, rng.integers(classes, size=rows), truth)
    probabilities = 0.9 * clean + 0.1 / classes
    noise = bn.label_noise(y, probabilities, rng=0)
    checked = noise.to_check(200, rng=0).index
    answers = pd.Series(truth[checked], checked)
    times = {
        "cleanlab's find_label_issues": seconds(lambda: find_label_issues(y, probabilities), 2),
        "label_noise": seconds(lambda: bn.label_noise(y, probabilities, rng=0), 2, warm=False),
        "to_check(200)": seconds(lambda: noise.to_check(200, rng=0), 2, warm=False),
        "verify, and its rate": seconds(lambda: noise.verify(answers).rate, 2, warm=False),
    }
    report(f"{rows:,} rows by {classes} classes", ["call", "seconds"], times.items())
    ratio = times["label_noise"] / times["cleanlab's find_label_issues"]
    return at_most("time, as a ratio to cleanlab's", ratio, 1)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=50)
    options = arguments.parse_args()
    targets = []
    if options.data:
        targets = accuracy(options.data, options.seeds)
        other_labels(options.data, options.seeds)
        held_out(options.data, options.seeds)
    else:
        print("Skipped the real labels: they need --data.")
    report("Targets", ["measure", "value", "target", "verdict"], [*targets, speed()])
