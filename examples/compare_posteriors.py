"""Where the rules part, where they agree, and MCMC held against the exact answer.

Run it with ``make demo``, or as ``python examples/compare_posteriors.py [figure.png]``.
"""

import logging
import sys
import warnings
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn

THRESHOLDS = (np.arange(40) + 0.5) / 40
TRUTH = 28
# Enough to measure a coverage to within about one percentage point.
SAMPLES = 2000


def draw_rows(m: int, rng: np.random.Generator) -> np.ndarray:
    """Draw m values of the feature, and return each threshold's prediction for each."""
    return rng.random((m, 1)) > THRESHOLDS


def whole_set_coverage(m: int, samples: int) -> dict[str, float]:
    """Count how often `credible_set`, which takes in every tie at its edge, holds the truth."""
    rng = np.random.default_rng(0)
    hits = {bn.empirical_bayes: 0, bn.full_bayes: 0}
    for _ in range(samples):
        predictions = draw_rows(m, rng)
        truth = rng.integers(len(THRESHOLDS))
        y = predictions[:, truth] ^ (rng.random(m) < rng.uniform(0, 0.5))
        tally = bn.tally_errors((predictions != y[:, None]).sum(axis=0), m)
        for rule in hits:
            # On five rows, the rules often warn that the data say next to nothing.
            with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
                hits[rule] += truth in rule(tally).credible_set(0.9).index
    return {rule.__name__: count / samples for rule, count in hits.items()}


def few_rows(figure_path: Path) -> None:
    """Show one unlucky sample, and how often such luck matters."""
    x = np.array([0.05, 0.16, 0.27, 0.36, 0.44, 0.52, 0.58, 0.76, 0.86, 0.95])
    flipped = x == 0.58
    y = (x > THRESHOLDS[TRUTH]) ^ flipped
    tally = bn.Columns().tally(x[:, None] > THRESHOLDS, y)
    both = bn.compare(tally)
    print(
        "1. Ten rows and 40 thresholds. One label is flipped, so a wrong threshold fits them all.\n"
    )
    print(both.table[["eta", "effective_hypotheses"]].round(3).to_string())
    print("\nProbability of the true threshold:")
    for rule, post in both.items():
        print(f"  {rule:<16} {post.probabilities[TRUTH]:.3f}")

    table = bn.theory.coverage(
        bn.Columns(),
        [5, 10, 20, 50, 200],
        rows=draw_rows,
        rules=["full_bayes", "empirical_bayes"],
        replicates=SAMPLES,
        rng=0,
    )
    print(f"\nHow often a 90% set holds the true threshold, over {SAMPLES:,} samples of m rows:")
    print(table.pivot(index="rule", columns="m", values="coverage").round(2).to_string())
    print(
        "\nThresholds that tie at a set's edge count in part there, so that each set has exactly"
        "\n90% of the probability. credible_set takes them all in, and so covers more. On 5 rows:"
    )
    for rule, share in whole_set_coverage(5, SAMPLES).items():
        print(f"  {rule:<16} {share:.2f}")

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11.5, 3.6), layout="constrained")
    draw_thresholds(left, both, x, y)
    bn.theory.plot_eta(tally, ax=middle).set_title("It is sure that no label flipped")
    bn.theory.plot_coverage(table, ax=right).set_title("On few rows, it is overconfident")
    right.set_xlabel("rows $m$ (ties at a set's edge count in part)")
    figure_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(figure_path, dpi=120)
    print(f"\nSaved {figure_path}")


def draw_thresholds(ax: plt.Axes, both: bn.Comparison, x: np.ndarray, y: np.ndarray) -> None:
    """Draw two posteriors over the threshold, above the rows' labels."""
    full = both["full_bayes"].probabilities
    empirical = both["empirical_bayes"].probabilities
    edges = np.linspace(0, 1, len(THRESHOLDS) + 1)
    ax.stairs(full, edges, fill=True, color="#0072B2", alpha=0.6, label="full Bayes")
    ax.stairs(empirical, edges, color="#D55E00", lw=2, linestyle="--", label="empirical Bayes")
    ax.axvline(THRESHOLDS[TRUTH], ymin=0.1, color="#222222", linewidth=1, label="true threshold")
    for position, label in zip(x, y, strict=True):
        ax.text(position, -0.035, int(label), ha="center", va="center")
    ax.set(xlim=(0, 1), ylim=(-0.065, 0.55), ylabel="posterior probability")
    ax.set(xlabel="threshold, and the ten labels", title="Empirical Bayes rules out the truth")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="upper left", handlelength=1.4, fontsize="small")


def real_data() -> None:
    """Compare the rules on 569 rows, and audit two samplers."""
    data = load_breast_cancer(as_frame=True)
    rows = len(data.target)
    flipped = np.random.default_rng(0).permutation(rows) < round(0.1 * rows)
    tally = bn.Stumps().tally(data.data, data.target_names[data.target.to_numpy() ^ flipped])
    both = bn.compare(tally)
    print(
        f"\n\n2. Breast cancer: {rows} rows, {flipped.sum()} flips, {len(tally.errors):,} stumps."
    )
    print(f"With this many rows eta is well known, and the averaging rules agree.\n\n{both}")

    idata = bn.pymc.sample(tally, rng=0)
    print("\n\n3. PyMC. The default sampler draws from the exact posterior itself.\n")
    print(az.summary(idata, var_names=["eta", "errors"]).to_string())
    idata = bn.pymc.sample(tally, method="nuts", rng=0, cores=1, progressbar=False)
    print("\nNUTS finds eta on its own, so its audit is independent evidence.\n")
    print(bn.pymc.audit(idata, both["full_bayes"]))


if __name__ == "__main__":
    logging.disable(logging.INFO)
    few_rows(Path(sys.argv[1] if len(sys.argv) > 1 else "output/compare_posteriors.png"))
    real_data()
