"""A classifier that can be certified: pilot rows fix a prior, and MDL chooses on the others.

A bound on the error of new rows needs a prior that has not seen the rows it is tested on. So:

1. Set a share of the rows aside as the pilot, and fit the whole ensemble to them.
2. Give that one classifier 9/10 of the prior, and all the trees on the pilot's cuts the rest.
3. On the other rows, choose one hypothesis h by MDL (equation 1). It is nearly always the first.
4. Bound its error by the binomial tail at the level delta * prior(h). By the union bound, that
   holds for all hypotheses at once, and so for the chosen one.

The bound for a posterior's vote would be up to twice as large.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnoise._base.checks import check_number
from bayesnoise._base.types import Ints
from bayesnoise._base.warnings import warn
from bayesnoise._classes.matrix.predictors import Predictors
from bayesnoise._classes.mixture import Mixture
from bayesnoise._core.tally import HypothesisClass
from bayesnoise._estimator.ensemble import Ensemble
from bayesnoise._estimator.hypotheses import labels_of, lambdas_to_try, sized_trees
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.training import Settings, TrainingSet
from bayesnoise._posterior.certificate import Certificate, certify_choice
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.mdl import MDL

# The prior odds of the trees and of the pilot's classifier. Choosing the second costs 0.15 bits.
_PRIOR_ODDS = [1, 9]


@dataclass(frozen=True, eq=False)
class Split:
    """The positions of the pilot rows, and of the rows to certify on: one from each other group."""

    pilot: Ints
    rest: Ints

    @classmethod
    def draw(
        cls, share: float, data: TrainingSet, settings: Settings, rng: np.random.Generator
    ) -> Split:
        """Give `share` of the groups to the pilot. Stratifying would tie one part to the other."""
        if len(data.targets.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported with pilot, but y has "
                f"{len(data.targets.classes)} classes. Leave pilot out, or recode y as two labels."
            )
        share = check_number("pilot", share, 0, 1, strict=True)
        groups = data.groups
        n_pilot = round(share * groups.count)
        n_rest = groups.count - n_pilot
        if min(n_pilot, n_rest) < 2:
            units = "rows" if groups.are_single_rows else "groups"
            raise ValueError(
                f"pilot={share:g} splits {groups.count} {units} into {n_pilot} and {n_rest}, but "
                "each part needs two. Change pilot, or bring more."
            )
        group_is_pilot = rng.permutation(groups.count) < n_pilot
        is_pilot = group_is_pilot[groups.codes]
        one_of_each_group = groups.sample(rng)
        rest = one_of_each_group[~is_pilot[one_of_each_group]]
        return cls(np.flatnonzero(is_pilot), settings.choose(rest, rng))


def certifiable_choice(
    data: TrainingSet, split: Split, settings: Settings, rng: np.random.Generator
) -> Posterior:
    """Choose among all trees on the pilot's cuts, and the one classifier fitted to the pilot rows.

    Both classes are counted exactly. The ridges and the user's models act through the second.
    """
    pilot = data.take(split.pilot)
    rest = data.take(split.rest)
    classifier = Ensemble.fit(pilot, settings, rng)
    classes: dict[str, HypothesisClass] = {
        "trees": sized_trees(pilot.table, reference=pilot.table),
        "pilot fit": Predictors({"the classifier fitted to the pilot rows": classifier}),
    }
    tally = Mixture(classes, _PRIOR_ODDS).tally(rest.X, labels_of(rest.targets.binary))
    choices = [Posterior(solve(tally, MDL, lam)) for lam in lambdas_to_try(settings.lam)]
    # The prior pays for the choice of hypothesis, however it is made, so lambda costs nothing more.
    return min(choices, key=lambda choice: certificate(choice).vote)


def certificate(
    choice: Posterior,
    *,
    grouped: bool = False,
    leaks: tuple[Leak, ...] = (),
    delta: float = 0.05,
    least_noise: float | None = None,
) -> Certificate:
    """Certify the chosen hypothesis with all of delta, unless a leak forbids it."""
    if causes := [leak.message for leak in leaks if leak.voids_certificate]:
        raise ValueError(" ".join(["No certificate is valid.", *causes]))
    for leak in leaks:
        warn(leak.message)
    return certify_choice(
        choice._solution.fit, grouped=grouped, delta=delta, least_noise=least_noise
    )
