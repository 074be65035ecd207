"""A classifier that can be certified: pilot rows fix a prior, and MDL chooses on the others.

PAC-Bayes bounds the error of a draw from the posterior, and a majority vote's bound is up to twice
as large. A single hypothesis is its own vote, so it has the smaller bound.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from bayesnoise._base.types import Ints
from bayesnoise._base.warnings import BayesNoiseWarning
from bayesnoise._classes.matrix.predictors import Predictors
from bayesnoise._classes.mixture import Mixture
from bayesnoise._core.tally import HypothesisClass
from bayesnoise._estimator.hypotheses import candidates, labels_of, sized_trees
from bayesnoise._estimator.panel import Panel, Settings
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import read_table
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.mdl import MDL


def split(m: int, share: float, settings: Settings, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw the pilot rows and the rows to tally. Stratifying would tie one to the other."""
    size = round(share * m)
    if min(size, m - size) < 2:
        raise ValueError(
            f"pilot={share:g} splits {m} rows into {size} and {m - size}, but each part needs two. "
            "Change pilot, or bring more rows."
        )
    order = rng.permutation(m)
    return np.sort(order[:size]), settings.choose(order[size:], rng)


def certifiable_posterior(
    X: Any, labels: Labels, pilot: Ints, rest: Ints, settings: Settings, rng: np.random.Generator
) -> Posterior:
    """Choose among all trees on the pilot's cuts, and the one classifier fitted to the pilot rows.

    Both classes are counted exactly. Half-spaces and the user's models act through the second.
    """
    pilot_X = _safe_indexing(X, pilot)
    with warnings.catch_warnings():  # Reading all the rows has already warned about the columns.
        warnings.filterwarnings("ignore", "Ignoring the columns|Column ", BayesNoiseWarning)
        table = read_table(pilot_X)
    panel = Panel.fit(pilot_X, table, Labels(labels.classes, labels.bits[pilot]), settings, rng)
    classes: dict[str, HypothesisClass] = {
        "trees": sized_trees(table, reference=table),
        "pilot fit": Predictors({"the classifier fitted to the pilot rows": panel}),
    }
    tally = Mixture(classes).tally(_safe_indexing(X, rest), labels_of(labels, rest))
    # The classes cannot know that the split keeps the two sets of rows apart.
    tally.spectrum = replace(tally.spectrum, independence="fixed", remedy="")
    choices = [Posterior(solve(tally, MDL, lam)) for lam in candidates(settings.lam)]
    # The bound holds for all posteriors at once, so taking the least is free.
    return min(choices, key=lambda choice: choice.certificate().gibbs)
