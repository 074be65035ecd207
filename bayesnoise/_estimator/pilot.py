"""A classifier that can be certified: pilot rows fix a prior, and MDL chooses on the others.

The prior gives 9/10 to the classifier fitted to the pilot rows, which is nearly always the choice,
and the rest to all the trees on the pilot's cuts. The error of one hypothesis has the exact
binomial bound, which holds for all hypotheses at once. A vote's would be up to twice as large.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnoise._base.checks import check_number
from bayesnoise._base.types import Ints, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._classes.matrix.predictors import Predictors
from bayesnoise._classes.mixture import Mixture
from bayesnoise._core.tally import HypothesisClass
from bayesnoise._estimator.ensemble import Ensemble, Settings
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.hypotheses import candidates, labels_of, sized_trees
from bayesnoise._estimator.leaks import Leak
from bayesnoise._estimator.validation import Targets
from bayesnoise._inputs.frames import take_rows
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.certificate import Certificate, certify_choice
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.mdl import MDL


@dataclass(frozen=True, eq=False)
class Split:
    """The positions of the pilot rows, and of the rows to certify on: one from each other group."""

    pilot: Ints
    rest: Ints

    @classmethod
    def draw(
        cls, share: float, groups: Groups, settings: Settings, rng: np.random.Generator
    ) -> Split:
        """Give `share` of the groups to the pilot. Stratifying would tie one part to the other."""
        share = check_number("pilot", share, 0, 1, strict=True)
        size = round(share * groups.count)
        if min(size, groups.count - size) < 2:
            units = "rows" if groups.are_single_rows else "groups"
            raise ValueError(
                f"pilot={share:g} splits {groups.count} {units} into {size} and "
                f"{groups.count - size}, but each part needs two. Change pilot, or bring more."
            )
        in_pilot = rng.permutation(groups.count)[groups.codes] < size
        independent = groups.sample(rng)
        rest = settings.choose(independent[~in_pilot[independent]], rng)
        return cls(np.flatnonzero(in_pilot), rest)


def certifiable_posterior(
    X: TableLike,
    table: Table,
    targets: Targets,
    groups: Groups,
    split: Split,
    settings: Settings,
    rng: np.random.Generator,
) -> Posterior:
    """Choose among all trees on the pilot's cuts, and the one classifier fitted to the pilot rows.

    Both classes are counted exactly. Half-spaces and the user's models act through the second.
    """
    pilot, rest = split.pilot, split.rest
    pilot_table, pilot_labels = table.take(pilot), targets.take(pilot)
    fit = Ensemble.fit(
        take_rows(X, pilot), pilot_table, pilot_labels, groups.take(pilot), settings, rng
    )
    classes: dict[str, HypothesisClass] = {
        "trees": sized_trees(pilot_table, reference=pilot_table),
        "pilot fit": Predictors({"the classifier fitted to the pilot rows": fit}),
    }
    tally = Mixture(classes, [1, 9]).tally(take_rows(X, rest), labels_of(targets.binary, rest))
    choices = [Posterior(solve(tally, MDL, lam)) for lam in candidates(settings.lam)]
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
