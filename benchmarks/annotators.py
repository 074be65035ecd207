"""`consensus` against the majority vote, crowd-kit's Dawid and Skene, and cleanlab's CROWDLAB.

The 18 sets are the files of annotators/ but for rules_questions, which is shown apart, and those
of real/ that have ``annotators``. Every set gets the default settings. Rows with no known truth are
fitted but not scored, ties share the credit, and probabilities are floored at 1e-6.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from crowdkit.aggregation.classification.dawid_skene import DawidSkene
from harness import parser, peak_megabytes, report, seconds, verdict

import bayesnoise as bn

RULES = "rules_questions"
CHECKS = 100
SEEDS = 3
# An annotator's observed accuracy is too rough a yardstick with fewer scored labels than this.
LEAST_LABELS = 20


class Crowd(NamedTuple):
    """Labels in the long form, each task's truth or -1, and a model's probabilities if any."""

    labels: pd.DataFrame
    truth: np.ndarray
    probabilities: np.ndarray | None = None


def long_form(wide: np.ndarray) -> pd.DataFrame:
    task, worker = np.nonzero(wide >= 0)
    return pd.DataFrame({"task": task, "worker": worker, "label": wide[task, worker]})


def load(folder: Path) -> dict[str, Crowd]:
    sets = {}
    for path in sorted(folder.glob("real/*.npz")) + sorted(folder.glob("annotators/*.npz")):
        file = np.load(path)
        if "annotators" in file:
            labels = long_form(file["annotators"])
        elif "task" in file:
            labels = pd.DataFrame({name: file[name] for name in ("task", "worker", "label")})
        else:
            continue
        sets[path.stem] = Crowd(labels, file["truth"], file.get("probabilities"))
    return sets


def vote_shares(labels: pd.DataFrame) -> pd.DataFrame:
    votes = pd.crosstab(labels["task"], labels["label"]) + 1 / 2
    return votes.div(votes.sum(axis=1), axis=0)


def crowd_kit(labels: pd.DataFrame) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # It uses options that pandas has deprecated.
        return DawidSkene().fit_predict_proba(labels).sort_index().sort_index(axis=1)


def ours(labels: pd.DataFrame, **options: object) -> pd.DataFrame:
    return bn.consensus(labels, rng=0, **options).clean_proba


METHODS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "majority": vote_shares,
    "crowd-kit": crowd_kit,
    "empirical Bayes": partial(ours, rule="empirical_bayes"),
    "plain Bayes": partial(ours, rule="full_bayes"),
    "default": ours,
}


def scores(frame: pd.DataFrame | np.ndarray, truth: np.ndarray) -> dict[str, float]:
    proba = np.asarray(frame)[truth >= 0]
    true = np.eye(proba.shape[1], dtype=bool)[truth[truth >= 0]]
    best = proba == proba.max(axis=1, keepdims=True)
    return {
        "accuracy": np.mean(best[true] / best.sum(axis=1)),
        "log loss": -np.log(np.maximum(proba[true], 1e-6)).mean(),
    }


def show(title: str, table: pd.DataFrame) -> pd.Series:
    """Print a table by set, with the mean of all but the keyword rules, and return that mean."""
    crowds = table.drop(RULES, errors="ignore")
    rows = [*crowds.iterrows(), ("mean", crowds.mean()), *table.drop(crowds.index).iterrows()]
    report(title, ["set", *table], [[name, *map("{:.3f}".format, row)] for name, row in rows])
    return crowds.mean()


def judge(*claims: tuple[str, float, str, float]) -> None:
    rows = []
    for name, value, side, bound in claims:
        met = value >= bound if side == "at least" else value <= bound
        rows.append([name, f"{value:.4f}", f"{side} {bound:.3g}", verdict(met)])
    report("Targets", ["score", "measured", "target", "verdict"], rows)


def accuracy(sets: dict[str, Crowd]) -> None:
    found = {
        (name, method): scores(fit(crowd.labels), crowd.truth)
        for name, crowd in sets.items()
        for method, fit in METHODS.items()
    }
    table = pd.DataFrame.from_dict(found, orient="index")
    right = show("Accuracy", table["accuracy"].unstack(sort=False))
    loss = show("Log loss", table["log loss"].unstack(sort=False))
    judge(
        ("accuracy", right["default"], "at least", 0.795),
        ("log loss", loss["default"], "at most", 0.62),
    )


def intervals(result: bn.Consensus, crowd: Crowd) -> tuple[float, float]:
    """Return the coverage and width of the intervals for the annotators' shares of right labels."""
    scored = crowd.labels[crowd.truth[crowd.labels["task"]] >= 0]
    right = (scored["label"] == crowd.truth[scored["task"]]).groupby(scored["worker"])
    observed = right.mean()[right.size() >= LEAST_LABELS]
    table = result.annotators.loc[observed.index]
    covered = observed.between(table["lower"], table["upper"])
    return covered.mean(), (table["upper"] - table["lower"]).mean()


def after_checks(before: bn.Consensus, crowd: Crowd, seed: int) -> dict[str, float]:
    known = np.flatnonzero(crowd.truth >= 0)
    rows = np.random.default_rng(seed).choice(known, min(CHECKS, len(known) // 2), replace=False)
    after = before.verify(pd.Series(crowd.truth[rows], rows))
    unchecked = crowd.truth.copy()
    unchecked[rows] = -1
    proba = after.clean_proba.to_numpy()
    shares = np.bincount(crowd.truth[known], minlength=proba.shape[1]) / len(known)
    coverage, width = intervals(after, crowd)
    return {
        **scores(proba, unchecked),
        "prevalence error": np.abs(proba[known].mean(axis=0) - shares).sum() / 2,
        "coverage": coverage,
        "width": width,
    }


def checks(sets: dict[str, Crowd]) -> None:
    found = {}
    for name, crowd in sets.items():
        before = bn.consensus(crowd.labels, rng=0)
        coverage, width = intervals(before, crowd)
        after = pd.DataFrame(after_checks(before, crowd, seed) for seed in range(SEEDS))
        found[name] = {"coverage before": coverage, "width before": width, **after.mean()}
    mean = show(f"Before and after {CHECKS} random checks", pd.DataFrame(found).T)
    judge(
        ("coverage before checks", mean["coverage before"], "at least", 0.88),
        ("coverage after", mean["coverage"], "at least", 0.92),
        ("accuracy after", mean["accuracy"], "at least", 0.808),
        ("log loss after", mean["log loss"], "at most", 0.52),
        ("prevalence error after", mean["prevalence error"], "at most", 0.05),
    )


def judges(folder: Path) -> None:
    """Take the first few models of each file of evaluation/ as annotators of 3,000 rows."""
    table = []
    for count in (3, 5, 12):
        found = []
        for path in sorted(folder.glob("evaluation/*.npz")):
            file = np.load(path)
            wide = file["predictions"][:3000, :count].astype(int)
            if wide.shape[1] < count:
                continue
            crowd = Crowd(long_form(wide), file["truth"][:3000])
            result = bn.consensus(crowd.labels, rng=0)
            answers = (vote_shares(crowd.labels), crowd_kit(crowd.labels), result.clean_proba)
            run = [score for each in answers for score in scores(each, crowd.truth).values()]
            run.append(intervals(result, crowd)[0])
            run.append(np.mean([after_checks(result, crowd, s)["coverage"] for s in range(SEEDS)]))
            found.append(run)
        table.append([count, len(found), *np.mean(found, axis=0)])
    header = ["models", "sets", "majority", "its log loss", "crowd-kit", "its log loss", "default"]
    header += ["its log loss", "coverage", f"after {CHECKS} checks"]
    report("Models as annotators", header, table)


def crowdlab(labels: pd.DataFrame, probabilities: np.ndarray) -> np.ndarray:
    wide = labels.pivot(index="task", columns="worker", values="label")
    with warnings.catch_warnings(action="ignore"):
        found = get_label_quality_multiannotator(wide, probabilities, verbose=False)
    chosen = found["label_quality"]["consensus_label"].to_numpy(int)
    return np.eye(probabilities.shape[1])[chosen]


def thinned(crowd: Crowd, per_row: int, seed: int) -> dict[str, float]:
    labels = crowd.labels.sample(frac=1, random_state=seed).groupby("task").head(per_row)
    answers = {
        "model": crowd.probabilities,
        "annotators": ours(labels),
        "both": ours(labels, probabilities=crowd.probabilities),
    }
    if per_row > 1:  # CROWDLAB needs rows with two labels.
        answers["CROWDLAB"] = crowdlab(labels, crowd.probabilities)
    return {name: scores(proba, crowd.truth)["accuracy"] for name, proba in answers.items()}


def features(sets: dict[str, Crowd]) -> None:
    found = {
        f"{name}, {per_row}": pd.DataFrame(
            thinned(sets[name], per_row, seed) for seed in range(SEEDS)
        ).mean()
        for name in ("music", "labelme")
        for per_row in (1, 2, 3)
    }
    table = pd.DataFrame(found).T[["model", "annotators", "both", "CROWDLAB"]]
    show(
        "Accuracy with a model's probabilities, and one label a row",
        table.iloc[::3, :].dropna(axis=1),
    )
    mean = show("The same with two or three labels a row", table.dropna())
    judge(("accuracy with both", mean["both"], "at least", mean["CROWDLAB"]))


def simulate(
    rng: np.random.Generator, rows: int, skill: np.ndarray, classes: int, per_row: int
) -> Crowd:
    """Return the labels of annotators who err independently, each right with its `skill`."""
    task = np.arange(rows).repeat(per_row)
    # A random start and consecutive annotators give each row distinct ones.
    worker = (rng.integers(len(skill), size=(rows, 1)) + np.arange(per_row)).ravel() % len(skill)
    truth = rng.integers(classes, size=rows)
    wrong = (truth[task] + rng.integers(1, classes, size=len(task))) % classes
    label = np.where(rng.random(len(task)) < skill[worker], truth[task], wrong)
    return Crowd(pd.DataFrame({"task": task, "worker": worker, "label": label}), truth)


def independent() -> None:
    table = []
    for annotators, classes, per_row in [(3, 2, 3), (5, 2, 5), (30, 4, 4)]:
        for rows, runs in [(300, 40), (3000, 20), (100_000, 5)]:
            found = []
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                skill = rng.uniform(0.65, 0.9, annotators)
                labels, truth, _ = simulate(rng, rows, skill, classes, per_row)
                result = bn.consensus(labels, rng=0)
                lower, upper = result.annotators[["lower", "upper"]].to_numpy().T
                run = {"coverage": np.mean((lower <= skill) & (skill <= upper))}
                run["width"] = np.mean(upper - lower)
                if rows < 100_000 and seed < 5:  # Plain Bayes is slow.
                    plain = scores(ours(labels, rule="full_bayes"), truth)["accuracy"]
                    run["gain"] = scores(result.clean_proba, truth)["accuracy"] - plain
                found.append(run)
            means = pd.DataFrame(found, columns=["coverage", "width", "gain"]).mean()
            table.append([f"{per_row} of {annotators}", classes, rows, *means])
    header = ["annotators a row", "classes", "rows", "coverage", "width", "gain on plain Bayes"]
    report("Simulated independent annotators", header, table)


def speed() -> None:
    table = []
    for classes in (2, 5):
        skill = np.linspace(0.6, 0.9, 10)
        labels, truth, _ = simulate(np.random.default_rng(0), 20_000, skill, classes, 10)
        wide = labels.pivot(index="task", columns="worker", values="label").to_numpy()

        def fit(rule: str = "tempered", wide: np.ndarray = wide) -> bn.Consensus:
            return bn.consensus(wide, rule=rule, rng=0)

        def check(result: bn.Consensus = fit(), truth: np.ndarray = truth) -> bn.Consensus:  # noqa: B008
            rows = result.to_check(50, rng=0).index
            return result.verify(pd.Series(truth[rows], rows))

        em = seconds(lambda: fit("empirical_bayes").labels, 3)
        rated_em = seconds(lambda: fit("empirical_bayes").annotators, 3)
        for name, step in [("default fit", fit), ("to_check and verify", check)]:
            labelled = seconds(lambda step=step: step().labels, 3) / em
            rated = seconds(lambda step=step: step().annotators, 3)
            ratios = [labelled, rated / rated_em, rated / em]
            table.append([classes, name, em, *ratios, verdict(max(ratios[:2]) <= 15)])
    header = ["classes", "step", "seconds of EM", "labels", "with intervals"]
    header += ["with intervals, against EM's labels", "the first two at most 15"]
    report("20,000 rows by 10 annotators, in multiples of EM's time", header, table)


def speed_on_sets(sets: dict[str, Crowd]) -> None:
    totals = {
        method: sum(seconds(partial(METHODS[method], crowd.labels), 1) for crowd in sets.values())
        for method in ("crowd-kit", "default", "empirical Bayes")
    }
    rows = [[method, total, totals["crowd-kit"] / total] for method, total in totals.items()]
    report("Time over all the sets", ["method", "seconds", "speed-up"], rows)


def memory() -> None:
    rng = np.random.default_rng(0)
    labels, truth, _ = simulate(rng, 200_000, rng.uniform(0.5, 0.95, 10_000), 3, 5)

    def work(rule: str) -> None:
        result = bn.consensus(labels, rule=rule, rng=0)
        rows = result.to_check(50, rng=0).index
        str(result.verify(pd.Series(truth[rows], rows)))

    table = []
    for rule in ("tempered", "empirical_bayes"):
        start = time.process_time()
        peak = peak_megabytes(partial(work, rule))
        table.append([rule, time.process_time() - start, peak, verdict(peak < 430)])
    title = "10^6 labels from 10^4 annotators: a fit, 50 checks and the display"
    report(title, ["rule", "CPU seconds", "peak MB", "under 430 MB"], table)


ON_DATA = {"accuracy": accuracy, "checks": checks, "features": features, "peer": speed_on_sets}
SIMULATED = {"independent": independent, "speed": speed, "memory": memory}

if __name__ == "__main__":
    arguments = parser(__doc__)
    parts = [*ON_DATA, "judges", *SIMULATED]
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    for part in options.only:
        if part in SIMULATED:
            SIMULATED[part]()
        elif options.data is None:
            print(f"Skipped {part}: pass --data.")
        elif part == "judges":
            judges(options.data)
        else:
            ON_DATA[part](load(options.data))
