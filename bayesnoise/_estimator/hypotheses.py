"""The estimator's hypothesis class, sized to the table, and its posterior."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnoise._base.types import Floats, Ints, LabelsLike, Lambda
from bayesnoise._classes.halfspaces import HalfSpaces
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._classes.mixture import Mixture
from bayesnoise._classes.trees import Trees
from bayesnoise._classes.trees.cuts import choose_questions
from bayesnoise._core.tally import HypothesisClass, Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.loo import leave_one_out_each
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.full_bayes import FullBayes

# The trees vote for these four in one pass. The rules' own finer grid takes six times as long.
_LAMBDAS = (1.0, 2.0, 4.0, 8.0)
# Leaving out weights this far down halves that pass, and moves a vote by about 1e-5.
_NATS = 8.0

_CUTS = 100
# The most questions at which each depth stays quick. A wide table has one for every column.
_MOST_QUESTIONS = {4: 20, 3: 150, 2: 2_000, 1: np.inf}
MOST_WEIGHTS, _FEW_CELLS = 150, 30_000
# On many rows the posterior is near normal, and a few particles vote as well as many.
_PARTICLE_ROWS, _FEWEST_PARTICLES = 100_000, 10


def sized_trees(table: Table, **options: Any) -> Trees:
    """Return the deepest trees that are quick on this table."""
    questions = len(choose_questions(table, _CUTS, {})[0])
    depth = max(depth for depth, most in _MOST_QUESTIONS.items() if questions <= most)
    return Trees(depth, cuts=_CUTS, **options)


def sized_mixture(table: Table, encoding: Encoding) -> Mixture:
    """Return trees and half-spaces, or trees alone if the table is too wide for a short run."""
    classes: dict[str, HypothesisClass] = {"trees": sized_trees(table)}
    if (weights := len(encoding.terms)) <= MOST_WEIGHTS:
        most = 64 if weights * len(table) <= _FEW_CELLS else 32
        particles = int(np.clip(_PARTICLE_ROWS // len(table), _FEWEST_PARTICLES, most))
        classes["half-spaces"] = HalfSpaces(particles=particles, replicates=2)
    return Mixture(classes)


def candidates(lam: Lambda) -> tuple[Lambda, ...]:
    """Return the values of lambda to choose among."""
    return _LAMBDAS if isinstance(lam, str) and lam == "auto" else (lam,)


def tuned_posterior(tally: Tally, lam: Lambda) -> tuple[Posterior, Floats]:
    """Return the full Bayes posterior, and each row's vote from the posterior without it."""
    solutions = [solve(tally, FullBayes, candidate) for candidate in candidates(lam)]
    results = list(leave_one_out_each(solutions, _NATS))
    best = int(np.argmax([result.elpd for result in results]))
    return Posterior(solutions[best]), results[best].pointwise_vote


def labels_of(labels: Labels, rows: Ints | slice) -> LabelsLike:
    """Return some rows' labels in the user's coding, with both classes even if they hold one."""
    values = labels.decode(labels.bits[rows])
    return values if (values != values[0]).any() else pd.Categorical(values, labels.classes)
