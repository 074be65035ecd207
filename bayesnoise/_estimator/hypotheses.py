"""The estimator's hypothesis classes, sized to the table, and their full Bayes posterior.

Counting all trees of depth d on q questions takes time in proportion to about q^d. So the depth
falls as the table widens. The posterior (equation 15) is fitted at a few values of lambda, and the
one that best predicts each label from the other rows is kept.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnoise._base.types import Floats, LabelsLike, Lambda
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

# The columns share this many cuts, but a wider table has a question for every column.
_CUTS = 100
# For each depth, the most questions at which counting takes about a second or less.
_MOST_QUESTIONS = {4: 20, 3: 150, 2: 2_000, 1: np.inf}

# Half-spaces are sampled, and a short run cannot explore more weights than this.
MOST_WEIGHTS = 150
# A run's cost is about its particles times the rows, which is held near this. On many rows the
# posterior is near normal, and a few particles vote as well as many.
_PARTICLES_TIMES_ROWS = 100_000
_FEWEST_PARTICLES = 10
_MOST_PARTICLES = 32
# A table of at most this many cells can afford twice as many particles.
_FEW_CELLS = 30_000
# The fewest independent runs from which the error of the evidence can be told.
_RUNS = 2


@dataclass(frozen=True, eq=False)
class LazyPosterior:
    """Full Bayes over trees and half-spaces, which is fitted when it is first asked for.

    No score needs it: half-spaces add nothing to the linear ridge, at many times its cost.
    """

    table: Table
    labels: Labels
    lam: Lambda
    seed: int

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at the best lambda."""
        hypotheses = sized_mixture(self.table)
        tally = hypotheses.tally(self.table, labels_of(self.labels), rng=self.seed)
        posterior, _ = tuned_posterior(tally, self.lam)
        return posterior


def sized_trees(table: Table, **options: Any) -> Trees:
    """Return the deepest trees that are quick on this table."""
    questions, _ = choose_questions(table, _CUTS, {})
    depth = max(depth for depth, most in _MOST_QUESTIONS.items() if len(questions) <= most)
    return Trees(depth, cuts=_CUTS, **options)


def sized_mixture(table: Table) -> Mixture:
    """Return trees and half-spaces, or trees alone if the table is too wide for a short run."""
    classes: dict[str, HypothesisClass] = {"trees": sized_trees(table)}
    n_weights = len(Encoding.of(table).terms)
    if n_weights <= MOST_WEIGHTS:
        is_small = n_weights * len(table) <= _FEW_CELLS
        most = 2 * _MOST_PARTICLES if is_small else _MOST_PARTICLES
        affordable = _PARTICLES_TIMES_ROWS // len(table)
        particles = int(np.clip(affordable, _FEWEST_PARTICLES, most))
        classes["half-spaces"] = HalfSpaces(particles=particles, replicates=_RUNS)
    return Mixture(classes)


def is_auto(lam: Lambda) -> bool:
    """Return whether lambda is left for the estimator to choose."""
    return isinstance(lam, str) and lam == "auto"


def lambdas_to_try(lam: Lambda) -> tuple[Lambda, ...]:
    """Return the values of lambda to choose among."""
    return _LAMBDAS if is_auto(lam) else (lam,)


def tuned_posterior(tally: Tally, lam: Lambda) -> tuple[Posterior, Floats]:
    """Return the full Bayes posterior, and each row's vote from the posterior without it."""
    solutions = [solve(tally, FullBayes, candidate) for candidate in lambdas_to_try(lam)]
    left_out = list(leave_one_out_each(solutions, _NATS))
    best = int(np.argmax([result.elpd for result in left_out]))
    return Posterior(solutions[best]), left_out[best].pointwise_vote


def labels_of(labels: Labels) -> LabelsLike:
    """Return labels in the user's coding. If all are equal, a categorical keeps the other class."""
    values = labels.decode(labels.bits)
    has_both_classes = (values != values[0]).any()
    return values if has_both_classes else pd.Categorical(values, labels.classes)
