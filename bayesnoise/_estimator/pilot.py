"""A posterior that can be certified: pilot rows fix its prior, and it is tallied on the others."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from bayesnoise._base.types import Ints
from bayesnoise._classes.matrix.predictors import Predictors
from bayesnoise._classes.mixture import Mixture
from bayesnoise._estimator.hypotheses import labels_of, sized_trees, tuned_posterior
from bayesnoise._estimator.panel import Panel, Settings
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import read_table
from bayesnoise._posterior.posterior import Posterior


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
    """Weigh all trees on the pilot's cuts against the one classifier that the pilot rows give.

    Both classes are counted exactly. Half-spaces and the user's models act through the second.
    """
    pilot_X = _safe_indexing(X, pilot)
    table = read_table(pilot_X)
    panel = Panel.fit(pilot_X, table, Labels(labels.classes, labels.bits[pilot]), settings, rng)
    prior = Mixture(
        {
            "trees": sized_trees(table, reference=table),
            "pilot fit": Predictors({"the classifier fitted to the pilot rows": panel}),
        }
    )
    tally = prior.tally(_safe_indexing(X, rest), labels_of(labels, rest))
    return tuned_posterior(tally, settings.lam)[0]
