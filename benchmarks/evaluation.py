"""Models and judges scored against noisy labels, beside an audit, PPI++ and judgy.

Each set has a reference label for every row, which plays the part of the person who checks. Each
seed keeps a random 70% of a set's models. We check the rows of to_check. The peers assume random
rows, and get those. All intervals are at 95%, and are judged against the table's own value. The gap
is between the two truly best models. Regret is how far the chosen model is behind the best, in
points of accuracy.
"""

import warnings
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from harness import at_least, at_most, parser, peak_megabytes, report, seconds
from judgy import estimate_success_rate
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate
from scipy.stats import beta, norm
from sklearn import metrics

import bayesnoise as bn

WITH_LABELS = (
    *("framing", "cebab_stars", "llmjudge", "mmlu", "llmbar"),
    *("cifar10n", "xstest", "evouna", "agnews_trained", "sms_trained"),
)
WITHOUT_LABELS = ("cola", "sst2", "pacs", "emotion_detection")
JUDGED = ("xstest", "evouna")
CHECKS = (50, 200)
# For each number of checks: the largest widths of an accuracy and of the gap, and the most regret.
TARGETS = {50: (0.158, 0.095, 0.65), 200: (0.075, 0.050, 0.25)}
PEERS = ("audit", "PPI++")

Interval = tuple[float, float]
Run = dict[str, float]
Trial = Callable[[dict[str, np.ndarray], int, int], Run]


def load(folder: Path, name: str, seed: int) -> dict[str, np.ndarray]:
    with np.load(folder / "evaluation" / f"{name}.npz") as file:
        data = {key: file[key].astype(int) for key in file if key != "probabilities"}
    models = data["predictions"].shape[1]
    kept = max(min(models, 2), round(0.7 * models))
    chosen = np.random.default_rng(seed).permutation(models)[:kept]
    return data | {"predictions": data["predictions"][:, chosen]}


def checked(result: bn.TrueLabels, truth: np.ndarray, checks: int, seed: int) -> bn.Evaluation:
    rows = result.to_check(checks, rng=seed).index
    return result.verify(pd.Series(truth[rows], rows))


def judge(name: str, intervals: list[Interval] | pd.DataFrame, values: np.ndarray) -> Run:
    if isinstance(intervals, pd.DataFrame):
        intervals = intervals[["lower", "upper"]].to_numpy()
    lower, upper = np.transpose(intervals)
    is_inside = (lower - 1e-9 <= values) & (values <= upper + 1e-9)
    return {f"{name} covers": is_inside.mean(), f"{name} width": np.mean(upper - lower)}


def peer_interval(peer: str, true: np.ndarray, proxy: np.ndarray, sample: np.ndarray) -> Interval:
    """Return a peer's interval for the mean of `true`, which it sees only on the sample."""
    seen = true[sample].astype(float)
    floor = -1 if true.min() < 0 else 0
    if peer == "PPI++":
        proxy = proxy.astype(float)
        rest = np.delete(proxy, sample)
        # PPI++ cannot weigh a proxy that never varies.
        power = None if proxy.std() else 0
        ends = ppi_mean_ci(seen, proxy[sample], rest, alpha=0.05, lam=power)
        return tuple(np.clip(np.ravel(ends), floor, 1))
    if floor:
        return norm.interval(0.95, seen.mean(), max(seen.std(), 1e-9) / np.sqrt(len(seen)))
    return beta.interval(0.95, seen.sum() + 0.5, len(seen) - seen.sum() + 0.5)


def judgy_interval(truth: np.ndarray, verdicts: np.ndarray, sample: np.ndarray) -> Interval:
    """Judgy refuses a sample with one class, or a judge no better than chance: [0, 1] then."""
    try:
        rest = np.delete(verdicts, sample)
        return estimate_success_rate(truth[sample], verdicts[sample], rest, 500)[1:]
    except (ValueError, RuntimeError):
        return 0.0, 1.0


def leaderboard(data: dict[str, np.ndarray], checks: int, seed: int) -> Run:
    predictions = data["predictions"]
    truth = data["truth"]
    y = data.get("y")
    right = predictions == truth[:, None]
    accuracy = right.mean(axis=0)
    classes = np.arange(truth.max() + 1)
    shares = np.bincount(truth) / len(truth)
    start = bn.evaluate(predictions, y, target="table", classes=classes, rng=seed)
    scores = checked(start, truth, checks, seed)
    table = scores.table
    run = judge("accuracy", table, accuracy) | judge("prevalence", scores.prevalence, shares)
    run |= judge("unchecked accuracy", start.table, accuracy)
    has_rivals = len(accuracy) > 1
    if has_rivals:
        second, best = np.argsort(accuracy, kind="stable")[-2:]
        gap = scores.difference(best, second)
        run |= judge("gap", [(gap.lower, gap.upper)], accuracy[best] - accuracy[second])
        regret = accuracy[best] - accuracy[table["p_best"].argmax()]
        run["regret"] = 100 * regret
        run["sure"] = float(table["p_best"].max() > 0.95)
        run["sure and right"] = run["sure"] * (regret == 0)
    if y is None:
        return run

    sample = np.random.default_rng(seed).permutation(len(truth))[:checks]
    agrees = predictions == y[:, None]
    for peer in PEERS:
        intervals = [
            peer_interval(peer, *pair, sample) for pair in zip(right.T, agrees.T, strict=True)
        ]
        run |= judge(f"accuracy, {peer}", intervals, accuracy)
        intervals = [peer_interval(peer, truth == k, y == k, sample) for k in classes]
        run |= judge(f"prevalence, {peer}", intervals, shares)
        if has_rivals:
            true, proxy = (1 * each[:, best] - each[:, second] for each in (right, agrees))
            run |= judge(f"gap, {peer}", [peer_interval(peer, true, proxy, sample)], true.mean())
    if has_rivals:
        estimates = [
            ppi_mean_pointestimate(
                1.0 * true[sample], 1.0 * proxy[sample], 1.0 * np.delete(proxy, sample)
            )
            for true, proxy in zip(right.T, agrees.T, strict=True)
        ]
        run["regret, PPI++"] = 100 * (accuracy[best] - accuracy[np.argmax(estimates)])
        run["regret, audit"] = 100 * (accuracy[best] - accuracy[right[sample].sum(0).argmax()])
    if len(classes) == 2:
        run |= judge("prevalence, judgy", [judgy_interval(truth, y, sample)], shares[1])
    return run


def systems(data: dict[str, np.ndarray], checks: int, seed: int) -> Run:
    truth = data["truth"]
    group = data["group"]
    y = data["y"]
    rates = np.bincount(group, truth) / np.bincount(group)
    run: Run = {}
    for name, verdicts in {"one judge": y, "all judges": np.c_[y, data["predictions"]]}.items():
        start = bn.pass_rates(verdicts, groups=group, target="table", rng=seed)
        run |= judge(name, checked(start, truth, checks, seed).table, rates)
    is_sampled = np.random.default_rng(seed).permutation(len(truth)) < checks
    parts = [
        (truth[rows], y[rows], np.flatnonzero(is_sampled[rows]))
        for rows in group == np.unique(group)[:, None]
    ]
    for peer in PEERS:
        run |= judge(peer, [peer_interval(peer, *part) for part in parts], rates)
    return run | judge("judgy", [judgy_interval(*part) for part in parts], rates)


def other_metrics(data: dict[str, np.ndarray], checks: int, seed: int) -> Run:
    """Every named metric on one set of checks. One class at a time, chosen by the seed."""
    predictions = data["predictions"]
    truth = data["truth"]
    classes = np.arange(truth.max() + 1)
    positive = seed % len(classes)
    by_class = [
        metrics.precision_recall_fscore_support(truth, column, labels=classes, zero_division=0)
        for column in predictions.T
    ]
    cases = {"balanced_accuracy": (None, np.mean(by_class, axis=2)[:, 1])}
    for position, name in enumerate(("precision", "recall", "f1")):
        values = np.array(by_class)[:, position]
        cases |= {name: (positive, values[:, positive]), f"{name}_macro": (None, values.mean(1))}

    options = {"target": "table", "classes": classes, "rng": seed}
    start = bn.evaluate(predictions, data["y"], metric="f1_macro", **options)
    options["verified"] = checked(start, truth, checks, seed).checks
    run: Run = {}
    for name, (which, values) in cases.items():
        table = bn.evaluate(predictions, data["y"], metric=name, positive=which, **options).table
        run[name] = judge(name, table, values)[f"{name} covers"]
    return run


def by_set(
    trial: Trial, folder: Path, names: tuple[str, ...], checks: int, seeds: int
) -> pd.DataFrame:
    means = {
        name: pd.DataFrame([trial(load(folder, name, s), checks, s) for s in range(seeds)]).mean()
        for name in names
    }
    return pd.DataFrame(means).T


def show(title: str, table: pd.DataFrame, prefix: str = "") -> None:
    table = table.loc[:, table.columns.str.startswith(prefix)]
    rows = [*table.itertuples(), ("**mean**", *table.mean())]
    cells = [[name, *("" if v != v else f"{v:.3f}" for v in row)] for name, *row in rows]
    report(title, ["set", *table], cells)


def accuracy_targets(folder: Path, checks: int, seeds: int) -> list[list[object]]:
    table = by_set(leaderboard, folder, WITH_LABELS, checks, seeds)
    for prefix in ("accuracy", "gap", "prevalence", "regret", "sure", "unchecked"):
        show(f"{prefix.capitalize()}: {checks} checks, {seeds} seeds", table, prefix)
    unlabelled = by_set(leaderboard, folder, WITHOUT_LABELS, checks, seeds)
    show(f"Without y: {checks} checks", unlabelled)
    rates = by_set(systems, folder, JUDGED, checks, seeds)
    show(f"Each system's pass rate: {checks} checks", rates)
    mean = table.mean()
    width, gap_width, regret = TARGETS[checks]
    return [
        *(
            at_least(f"{name} covers", mean[f"{name} covers"], 0.92)
            for name in ("accuracy", "gap", "prevalence")
        ),
        *(
            at_least(f"pass rates cover, {name}", rates[f"{name} covers"].mean(), 0.92)
            for name in ("one judge", "all judges")
        ),
        at_least("accuracy covers, worst set", table["accuracy covers"].min(), 0.85),
        at_most("accuracy's width", mean["accuracy width"], width),
        at_most("the gap's width", mean["gap width"], gap_width),
        at_most("regret", mean["regret"], regret),
        at_least("P(best) above 0.95 is right", mean["sure and right"] / mean["sure"], 0.93),
        at_least("accuracy covers without y", unlabelled["accuracy covers"].mean(), 0.90),
    ]


def metric_targets(folder: Path, checks: int, seeds: int) -> list[list[object]]:
    table = by_set(other_metrics, folder, WITH_LABELS, checks, seeds)
    show(f"Coverage of the other metrics: {checks} checks", table)
    return [
        at_least("the worst metric covers", table.mean().min(), 0.90),
        at_least("the worst metric covers, worst set", table.min().min(), 0.80),
    ]


def simulated(rows: int, classes: int, models: int = 30) -> tuple[np.ndarray, ...]:
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=rows)
    knows = rng.random((rows, models + 1)) < np.linspace(0.5, 0.85, models + 1)
    labels = np.where(knows, truth[:, None], rng.integers(classes, size=knows.shape))
    return labels[:, :-1], labels[:, -1], truth


def speed(classes: int) -> list[list[object]]:
    def our_round(rows: int) -> Callable[[], pd.DataFrame]:
        predictions, y, truth = simulated(rows, classes)
        scores = bn.evaluate(predictions, y, rng=0)
        return lambda: checked(scores, truth, 200, 0).table

    def with_ppi() -> None:
        right = 1.0 * (predictions[:200] == truth[:200, None]).T
        agrees = 1.0 * (predictions == y[:, None]).T
        for true, proxy in zip(right, agrees, strict=True):
            ppi_mean_ci(true, proxy[:200], proxy[200:], alpha=0.05)
        for first, second in combinations(range(len(right)), 2):
            proxy = agrees[first] - agrees[second]
            ppi_mean_ci(right[first] - right[second], proxy[:200], proxy[200:], alpha=0.05)

    predictions, y, truth = simulated(10_000, classes)
    small = our_round(10_000)
    large = our_round(100_000)
    ours = seconds(small)
    name = f"{classes} classes"
    return [
        at_most(f"{name}: a round ({ours:.2f} s) over PPI++", ours / seconds(with_ppi), 1),
        at_most(f"{name}: time at ten times the rows", seconds(large, 2) / ours, 10),
        at_most(f"{name}: memory, likewise", peak_megabytes(large) / peak_megabytes(small), 10),
    ]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=30)
    parts = ("accuracy", "metrics", "speed")
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # The peers', on samples of one class.
    header = ["measure", "value", "target", "verdict"]
    for part, measure in {"accuracy": accuracy_targets, "metrics": metric_targets}.items():
        for checks in CHECKS if options.data and part in options.parts else ():
            report(
                f"Targets: {checks} checks", header, measure(options.data, checks, options.seeds)
            )
    if "speed" in options.parts:
        report("10,000 rows by 30 models", header, [row for k in (2, 4, 10) for row in speed(k)])
