"""Draws from a posterior as ArviZ data. The names of groups and variables are a stored format.

A draw is made in three exact steps: the error count k from Q, then h from the prior given k, then
theta = logit(eta) from its posterior given k. So the draws are independent, and are dealt into
chains only because ArviZ's summaries expect several.

Every free variable of `bn.pymc.model` is stored under every rule, even where it is constant, since
PyMC would redraw a missing one from its prior.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from bayesnoise._base.arviz import pack
from bayesnoise._base.checks import check_count
from bayesnoise._base.types import Floats, Ints, Seed
from bayesnoise._core.noise.prior import PriorSampler
from bayesnoise._core.tally import Hypothesis, has_rows
from bayesnoise._posterior.export import pointwise, stored
from bayesnoise._posterior.export.pointwise import samples_eta
from bayesnoise._posterior.export.stored import Contents
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.fit import Fit
from bayesnoise._rules.full_bayes import FullBayes

# Draws a hypothesis for each of some error counts.
_HypothesisSampler = Callable[[Ints, np.random.Generator], list[Hypothesis]]


@dataclass(frozen=True, eq=False)
class Draws:
    """Error counts, logit(eta) and, for a class that is a list, positions in it."""

    errors: Ints
    theta: Floats
    h: Ints | None

    def reshape(self, chains: int) -> Draws:
        """Deal the draws out into chains."""
        errors = self.errors.reshape(chains, -1)
        theta = self.theta.reshape(chains, -1)
        h = None if self.h is None else self.h.reshape(chains, -1)
        return Draws(errors, theta, h)


def to_arviz(
    solution: Solution,
    *,
    draws: int,
    chains: int,
    rng: Seed,
    log_likelihood: bool | None,
    posterior_predictive: bool | None,
    prior: bool,
) -> Any:
    """Draw independently from the posterior, and describe the draws."""
    chains = check_count("chains", chains)
    size = chains * check_count("draws", draws)
    contents = Contents.choose(solution, size, log_likelihood, posterior_predictive, prior)
    generator = np.random.default_rng(rng)
    drawn = draw_posterior(solution, size, generator).reshape(chains)
    return pack(describe(solution, drawn, generator, contents, sampler="independent"))


def draw_posterior(solution: Solution, size: int, rng: np.random.Generator) -> Draws:
    """Return exact, independent draws."""
    errors = solution.draw_counts(size, rng)
    h = solution.draw_indices(errors, rng)
    theta = solution.fit.draw_theta(errors, rng)
    return Draws(errors, theta, h)


def describe(
    solution: Solution, drawn: Draws, rng: np.random.Generator, contents: Contents, *, sampler: str
) -> dict[str, xr.Dataset]:
    """Return ArviZ's groups for draws of shape (chains, draws)."""
    fit = solution.fit
    arrays = {"posterior": _parameters(fit, drawn)}
    if samples_eta(fit):
        arrays["log_prior"] = _log_prior(solution, drawn)
    else:
        # What is still unknown once h and eta are settled: h's error rate on new labels.
        correct = fit.spectrum.m - drawn.errors
        arrays["posterior"]["error_rate"] = rng.beta(drawn.errors + 1, correct + 1)

    # The prior and the posterior get streams of their own, so that neither option moves the other.
    for_posterior, for_prior = map(np.random.default_rng, rng.integers(2**63, size=2))
    if contents.log_likelihood:
        arrays["log_likelihood"] = {"y": _log_likelihood(solution, drawn)}
    if contents.posterior_predictive:
        labels = _replicate(solution, drawn, solution.draw_hypotheses, for_posterior)
        arrays["posterior_predictive"] = {"y": labels}
    if contents.prior:
        arrays |= _prior_groups(solution, drawn.errors.size, for_prior)

    facts = {
        "sampler": sampler,
        "rule": fit.name,
        "lam": fit.matching_lambda,
        "support": fit.support,
    }
    return stored.tally_groups(solution.tally, arrays, facts)


def _parameters(fit: Fit, drawn: Draws) -> dict[str, Any]:
    """Return the variables of the group ``posterior`` or ``prior``."""
    variables: dict[str, Any] = {"eta": expit(drawn.theta), "logit_eta": drawn.theta}
    if samples_eta(fit) and fit.lam != 1:
        variables["flip_rate"] = _flip_rate(fit, drawn)
    variables["errors"] = drawn.errors.astype(np.int64)
    if drawn.h is not None:
        variables["h"] = drawn.h.astype(np.int64)
    return variables


def _flip_rate(fit: Fit, drawn: Draws) -> Floats:
    """Return the chance of a flipped label under each draw."""
    if samples_eta(fit):
        return expit(fit.lam * drawn.theta)
    counts, which = np.unique(drawn.errors, return_inverse=True)
    return fit.rate(counts)[which].reshape(drawn.errors.shape)


def _log_prior(solution: Solution, drawn: Draws) -> dict[str, Floats]:
    """Return the log prior of each draw's eta, and of its h in a list, for ArviZ's sensitivity."""
    assert isinstance(solution.fit, FullBayes)
    log_prior = {"eta": solution.fit.prior.log_density_of_eta(drawn.theta)}
    listed = solution.tally.as_list()
    if listed is not None:
        log_prior["h"] = listed.log_prior[drawn.h]
    # A uniform prior is the same in every draw.
    return {name: pointwise.untied(values) for name, values in log_prior.items()}


def _log_likelihood(solution: Solution, drawn: Draws) -> Floats:
    """Return each row's score under each draw. `pointwise` explains the two cases."""
    if not pointwise.reweights_eta(solution.fit):
        scores = solution.leave_one_out().pointwise_elpd
        return pointwise.in_every_draw(scores, drawn.errors.shape)
    values = pointwise.given_theta(solution.tally, drawn.theta.ravel())
    return pointwise.break_ties(values).reshape(*drawn.errors.shape, -1)


def _replicate(
    solution: Solution, drawn: Draws, sample: _HypothesisSampler, rng: np.random.Generator
) -> Ints:
    """Label the training rows anew with each draw's hypothesis, and flip at its rate."""
    listed = solution.tally.as_list()
    if listed is not None and drawn.h is not None:
        clean = stored.clean_labels_at(listed, drawn.h.ravel())
    else:
        hypotheses = sample(drawn.errors.ravel(), rng)
        clean = stored.clean_labels(solution.tally, hypotheses)
    rates = _flip_rate(solution.fit, drawn).reshape(-1, 1)
    return stored.flip(clean, rates, rng).reshape(*drawn.errors.shape, -1)


def _prior_groups(solution: Solution, size: int, rng: np.random.Generator) -> stored.Arrays:
    """Draw h from its prior; and eta and labels too, if the rule has a prior on eta."""
    tally = solution.tally
    fit = solution.fit
    errors = rng.choice(tally.spectrum.counts, size, p=np.exp(tally.spectrum.log_masses))
    listed = tally.as_list()
    h = None if listed is None else listed.sample_indices(errors, rng)

    if isinstance(fit, FullBayes) and samples_eta(fit):
        theta = PriorSampler(fit.prior)(size, rng)
    elif isinstance(fit, FullBayes) and fit.prior.known is not None:
        theta = fit.draw_theta(errors, rng)
    elif h is None:
        return {"prior": {"errors": errors[None]}}
    else:
        return {"prior": {"errors": errors[None], "h": h[None]}}

    drawn = Draws(errors, theta, h).reshape(chains=1)
    arrays = {"prior": _parameters(fit, drawn)}
    if has_rows(tally) and size * tally.spectrum.m <= stored.DEFAULT_CELLS:
        arrays["prior_predictive"] = {"y": _replicate(solution, drawn, tally.sample, rng)}
    return arrays
