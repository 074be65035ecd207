"""From a tally and the user's groups to a posterior for each rule."""

from functools import partial
from typing import Any

import numpy as np

from bayesnoise._base.checks import check_lambda, check_support
from bayesnoise._base.numerics import LN2
from bayesnoise._base.types import LabelsLike, Lambda, Support
from bayesnoise._base.warnings import warn
from bayesnoise._classes.by_group import errors_by_group
from bayesnoise._core.noise.density import check_noise
from bayesnoise._core.tally import ListedTally, Tally, check_tally, need_rows
from bayesnoise._inputs.row_groups import read_row_groups
from bayesnoise._posterior.diagnostics import collapse
from bayesnoise._posterior.flip_checks import constant_winner
from bayesnoise._posterior.grouped import GroupedPosterior
from bayesnoise._posterior.tuning import solve
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise._rules.grouped.empirical_bayes import GroupedEmpiricalBayes, KnownRate
from bayesnoise._rules.grouped.errors import GroupErrors
from bayesnoise._rules.grouped.fit import GroupedFit
from bayesnoise._rules.grouped.products import GroupedFullBayes, GroupedMDL, GroupedProfile

_NOT_A_LIST = """\
groups needs a class that is a list: Columns, Predictors, Stumps without bounds, or a Mixture of \
those. For any other exact class, sample the same model in PyMC, with site numbered from 0:

    with pm.Model():
        eta = pm.Uniform("eta", 0, 0.5, shape=site.max() + 1)
        h = bn.pymc.CleanLabels("h", hypotheses, X)
        bn.pymc.NoisyBernoulli("y", h, eta[site], observed=y)
        idata = pm.sample()

The script models/site_rates.py also lets the sites share a prior."""


def grouped_posteriors(
    tally: Tally, groups: LabelsLike, lam: Lambda, noise: Any, support: Support
) -> dict[str, GroupedPosterior]:
    """Return each rule's posterior, which is fitted on first use.

    Empirical Bayes is left out if it has no maximum.
    """
    listed = _as_list(tally)
    m = listed.spectrum.m
    names, group = read_row_groups(groups, m)
    listed.labels.check_order("groups", groups)
    noise = check_noise(noise, check_support(support))
    if isinstance(lam, str) and lam == "auto":
        one_rate = partial(FullBayes, support=support, noise=noise)
        lam = solve(tally, one_rate, lam).fit.lam
    lam = check_lambda(lam, m)
    errors = GroupErrors(errors_by_group(listed, group), np.bincount(group), listed.log_prior)
    possible = np.flatnonzero(listed.log_prior > -np.inf)
    if len(possible) < len(listed.log_prior):
        errors = errors.keep(possible)

    fits: list[GroupedFit] = [GroupedFullBayes(errors, lam, support, noise)]
    if isinstance(noise, float):
        fits.append(KnownRate(errors, lam, support, noise))
    elif (empirical := GroupedEmpiricalBayes(errors, lam, support, noise)).has_maximum:
        fits.append(empirical)
    fits.append(GroupedProfile(errors, lam, support))
    fits.append(GroupedMDL(errors, lam, support))
    return {fit.name: GroupedPosterior(listed, fit, names) for fit in fits}


def warn_about_grouped_fits(posteriors: dict[str, GroupedPosterior]) -> None:
    """Fit every rule, and make those checks of a one-rate fit that hold for any rates."""
    full_bayes = posteriors["full_bayes"]
    tally = full_bayes.tally
    best = tally.spectrum.counts[0] / tally.spectrum.m
    messages = []
    for rule, post in posteriors.items():
        kl = post.kl_bits * LN2
        if rule != "mdl":
            messages.append(collapse(rule, kl, post.train_error, best))
    if not any(messages):
        messages.append(constant_winner(full_bayes._label_mass(tally.rows), tally.labels))
    for text in filter(None, messages):
        warn(text)


def _as_list(tally: Tally) -> ListedTally:
    need_rows(check_tally(tally), "A rate for each group")
    listed = tally.as_list()
    if listed is None:
        raise ValueError(_NOT_A_LIST)
    return listed
