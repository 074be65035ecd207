"""Four posteriors and MCMC, side by side on the breast-cancer data with 10% of its labels flipped.

Run it with ``make demo``, or as ``python examples/compare_posteriors.py [figure.png]``.
"""

import logging
import sys
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn


def main(figure_path: Path) -> None:
    data = load_breast_cancer(as_frame=True)
    rows = len(data.target)
    flipped = np.random.default_rng(0).permutation(rows) < round(0.1 * rows)
    y = data.target_names[data.target.to_numpy() ^ flipped]

    tally = bn.Stumps().tally(data.data, y)
    print(f"{len(tally.errors):,} stumps on {rows} rows, {flipped.sum()} of them mislabelled.\n")
    print(bn.noise_rate(tally))
    print("This counts the best stump's own mistakes too, so it lies above the 10% flipped.")

    figure, panels = plt.subplots(1, 2, figsize=(10, 3.9), layout="constrained")
    titles = {1.0: r"$\lambda = 1$: plain Bayes", "sqrt": r"$\lambda = \sqrt{m}$: a cautious prior"}
    for (lam, title), panel in zip(titles.items(), panels, strict=True):
        both = bn.compare(tally, lam=lam)
        print(f"\n{'=' * 100}\n{both}")
        if lam != 1:
            print("\nAt this lambda, eta is a temperature and no longer the noise rate.")

        idata = bn.pymc.sample(tally, lam=lam, rng=0, progressbar=False)
        print("\nFull Bayes again, by MCMC in PyMC")
        print(az.summary(idata, var_names=["eta", "errors"]).to_string())
        print(f"\n{bn.pymc.audit(idata, both['full_bayes'])}")

        both.plot(ax=panel)
        add_draws(panel, idata.posterior["errors"].to_numpy().ravel())
        panel.set(title=title, xlim=(None, min(panel.get_xlim()[1], 220)))

    figure.suptitle(
        f"Posteriors over {len(tally.errors):,} stumps: breast cancer, 10% flipped labels"
    )
    figure_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(figure_path, dpi=130)
    print(f"\nSaved {figure_path}")


def add_draws(panel: plt.Axes, errors: np.ndarray) -> None:
    """Draw the MCMC histogram behind the exact curves, in their bins."""
    centres = panel.lines[0].get_xdata()
    width = centres[1] - centres[0]
    counts, _ = np.histogram(errors, np.append(centres, centres[-1] + width) - width / 2)
    panel.bar(centres, counts / len(errors), 0.85 * width, color="#D5E6F2", label="MCMC draws")
    panel.legend(frameon=False)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.WARNING)
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output/compare_posteriors.png"))
