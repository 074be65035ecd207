"""Draws from a posterior as ArviZ data. The names of groups and variables are a stored format.

Every free variable of `bn.pymc.model` is stored under every rule, even where it is constant, since
PyMC would redraw a missing one from its prior.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from bayesnoise._base.arviz import pack
from bayesnoise._base.checks import check_choice, check_count
from bayesnoise._base.types import Bools, Floats, Ints, Seed
from bayesnoise._base.version import VERSION
from bayesnoise._core.noise.prior import PriorSampler, effective_lambda
from bayesnoise._core.tally import Hypothesis, Tally, has_rows, need_rows
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.export import pointwise
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.fit import Fit
from bayesnoise._rules.full_bayes import FullBayes

FORMAT_VERSION = 2
FINGERPRINT = "bayesnoise_fingerprint"
# Draws times rows: past the first, such groups must be asked for, and past the second are refused.
DEFAULT_CELLS, MAX_CELLS = 2 * 10**7, 5 * 10**8

_DIMS = ("chain", "draw", "row")
_BLOCK_CELLS = 2**18  # Labels are flipped this many at a time, to stay in the cache.


@dataclass(frozen=True, eq=False)
class Draws:
    """Error counts, logit(eta) and, for a class that is a list, positions in it."""

    errors: Ints
    theta: Floats
    h: Ints | None

    def reshape(self, chains: int) -> Draws:
        """Deal the draws out into chains."""
        h = None if self.h is None else self.h.reshape(chains, -1)
        return Draws(self.errors.reshape(chains, -1), self.theta.reshape(chains, -1), h)


@dataclass(frozen=True)
class Contents:
    """Which of the optional groups to make."""

    log_likelihood: bool
    posterior_predictive: bool
    prior: bool

    @classmethod
    def choose(
        cls, solution: Solution, size: int, scores: bool | None, labels: bool | None, prior: bool
    ) -> Contents:
        """Settle the defaults for `size` draws, and refuse what cannot be made."""
        contents = cls.within_limits(solution.tally, size, scores, labels, prior)
        if solution.loo_refusal and not _reweights_eta(solution.fit):
            if scores:
                raise ValueError(f"log_likelihood cannot be made. {solution.loo_refusal}")
            return replace(contents, log_likelihood=False)
        return contents

    @classmethod
    def within_limits(
        cls, tally: Tally, size: int, scores: bool | None, labels: bool | None, prior: bool
    ) -> Contents:
        """Settle the defaults by the groups' size, and refuse groups that are too large."""
        cells = size * tally.spectrum.m
        for name, wanted in (("log_likelihood", scores), ("posterior_predictive", labels)):
            if wanted is not None and check_choice(name, wanted, (False, True)):
                need_rows(tally, name)
                if cells > MAX_CELLS:
                    raise ValueError(
                        f"{name} would hold {cells:,} values, and the limit is {MAX_CELLS:,}. Take "
                        "fewer draws, or use the posterior's own loo and predict_proba."
                    )
        usual = has_rows(tally) and cells <= DEFAULT_CELLS
        chosen = [usual if wanted is None else bool(wanted) for wanted in (scores, labels)]
        return cls(chosen[0], chosen[1], check_choice("prior", prior, (False, True)))


def to_arviz(
    solution: Solution,
    log_likelihood: bool | None,
    posterior_predictive: bool | None,
    prior: bool,
    *,
    draws: int,
    chains: int,
    rng: Seed,
) -> Any:
    """Draw independently from the posterior, and describe the draws."""
    chains, generator = check_count("chains", chains), np.random.default_rng(rng)
    size = chains * check_count("draws", draws)
    contents = Contents.choose(solution, size, log_likelihood, posterior_predictive, prior)
    drawn = draw_posterior(solution, size, generator).reshape(chains)
    return pack(describe(solution, drawn, generator, contents, sampler="independent"))


def samples_eta(fit: Fit) -> bool:
    """Return whether eta has a density, and sigmoid(lambda theta) is the flip rate of a draw."""
    unknown = isinstance(fit, FullBayes) and fit.prior.known is None
    return unknown and 0 < effective_lambda(fit.lam) < np.inf


def draw_posterior(solution: Solution, size: int, rng: np.random.Generator) -> Draws:
    """Return exact, independent draws."""
    errors = solution.draw_counts(size, rng)
    h = solution.draw_indices(errors, rng)
    return Draws(errors, solution.fit.draw_theta(errors, rng), h)


def describe(
    solution: Solution, drawn: Draws, rng: np.random.Generator, contents: Contents, *, sampler: str
) -> dict[str, xr.Dataset]:
    """Return ArviZ's groups for draws of shape (chains, draws)."""
    tally, fit = solution.tally, solution.fit
    variables = _variables(fit, drawn)
    if not samples_eta(fit):
        # What is still unknown once h and eta are settled: h's error rate on new labels.
        variables["error_rate"] = rng.beta(drawn.errors + 1, fit.spectrum.m - drawn.errors + 1)
    # The prior and the posterior get streams of their own, so that neither option moves the other.
    for_posterior, for_prior = map(np.random.default_rng, rng.integers(2**63, size=2))
    groups = {"posterior": parameters(variables)}
    if has_rows(tally):
        groups["observed_data"] = observed(tally)
    if contents.log_likelihood:
        groups["log_likelihood"] = labelled(_log_likelihood(solution, drawn))
    if contents.posterior_predictive:
        labels = _labels(solution, drawn, for_posterior, solution.draw_hypotheses)
        groups["posterior_predictive"] = labelled(labels)
    if contents.log_likelihood and contents.posterior_predictive:
        replicated, scores = groups["posterior_predictive"]["y"], groups["log_likelihood"]["y"]
        pointwise.warn_if_optimistic(replicated.to_numpy(), scores.to_numpy(), tally.labels.bits)
    if contents.prior:
        groups |= _prior_groups(solution, drawn.errors.size, for_prior)
    facts = {"rule": fit.name, "lam": fit.matching_lambda, "support": fit.support}
    return with_provenance(groups, tally, sampler=sampler, **facts)


def observed(tally: Tally) -> xr.Dataset:
    """Return the labels as 0 and 1, with their names as an attribute."""
    names = [str(label) for label in tally.labels.classes]
    return labelled(tally.labels.bits.astype(np.int8)).assign_attrs(labels=names)


def with_provenance(
    groups: dict[str, xr.Dataset], tally: Tally, **facts: Any
) -> dict[str, xr.Dataset]:
    """Record in every group which library, format, class and rows the draws came from."""
    facts |= {
        "inference_library": "bayesnoise",
        "inference_library_version": VERSION,
        "bayesnoise_format": FORMAT_VERSION,
        FINGERPRINT: fingerprint(tally),
        "m": tally.spectrum.m,
        "spectrum": "exact" if tally.spectrum.exact else "estimated",
    }
    for group in groups.values():
        group.attrs.update(facts)
    return groups


def fingerprint(tally: Tally) -> str:
    """Return a digest of the class and the training rows, as far as a tally shows them."""
    spectrum, rows = tally.spectrum, getattr(tally, "rows", None)
    # Rounding, and adding 0 to lose the sign of a zero, make it the same on every machine.
    parts = [spectrum.m, spectrum.counts, spectrum.log_masses.round(4) + 0.0]
    if has_rows(tally):
        parts.append(tally.labels.bits)
    if (listed := tally.as_list()) is not None:
        parts.append(listed.errors)
    if isinstance(rows, Table):
        parts.extend(rows.columns)
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part, dtype="<f8").data)
    return digest.hexdigest()[:32]


def plain_attributes(group: xr.Dataset) -> xr.Dataset:
    """Turn the attributes that netCDF refuses, such as None, booleans and dicts, into text."""

    def plain(value: Any) -> Any:
        stored = isinstance(value, Real | list | np.ndarray) and not isinstance(value, bool)
        return value if stored else str(value)

    return group.assign_attrs({name: plain(value) for name, value in group.attrs.items()})


def _variables(fit: Fit, drawn: Draws) -> dict[str, Any]:
    variables: dict[str, Any] = {"eta": expit(drawn.theta), "logit_eta": drawn.theta}
    if samples_eta(fit) and fit.lam != 1:
        variables["flip_rate"] = _flip_rate(fit, drawn)
    variables["errors"] = drawn.errors.astype(np.int64)
    return variables if drawn.h is None else variables | {"h": drawn.h.astype(np.int64)}


def _flip_rate(fit: Fit, drawn: Draws) -> Floats:
    if samples_eta(fit):
        return expit(fit.lam * drawn.theta)
    counts, which = np.unique(drawn.errors, return_inverse=True)
    return fit.rate(counts)[which].reshape(drawn.errors.shape)


def labelled(values: Any) -> xr.Dataset:
    """Return a group whose one variable, y, runs over the rows."""
    dims = _DIMS[-values.ndim :]
    return xr.Dataset({"y": (dims, values)}, _indices(dims, values.shape))


def parameters(variables: dict[str, Any]) -> xr.Dataset:
    """Return a group of scalars over (chain, draw)."""
    # ArviZ's trace and rank plots raise on a constant integer, and not on a constant float.
    named = {
        name: (_DIMS[:2], values if values.min() < values.max() else values.astype(float))
        for name, values in variables.items()
    }
    return xr.Dataset(named, _indices(_DIMS[:2], variables["errors"].shape))


def _indices(dims: tuple[str, ...], shape: tuple[int, ...]) -> dict[str, Any]:
    return dict(zip(dims, map(np.arange, shape), strict=True))


def _reweights_eta(fit: Fit) -> bool:
    return samples_eta(fit) and fit.lam == 1


def _log_likelihood(solution: Solution, drawn: Draws) -> Floats:
    if _reweights_eta(solution.fit):
        values = pointwise.given_theta(solution.tally, drawn.theta.ravel())
    else:
        scores = solution.leave_one_out().pointwise_elpd
        # ArviZ raises on a probability of 0, so that becomes the least float.
        scores = np.where(np.isneginf(scores), np.log(np.finfo(float).tiny), scores)
        values = np.tile(scores, (drawn.errors.size, 1))
    return pointwise.break_ties(values).reshape(*drawn.errors.shape, -1)


def clean_labels(tally: Tally, hypotheses: list[Hypothesis]) -> Bools:
    """Return each hypothesis's labels on the training rows, as hypotheses by rows."""
    return np.array([tally.labels.encode(h(tally.rows)) for h in hypotheses], bool)


def _labels(solution: Solution, drawn: Draws, rng: np.random.Generator, sample: Any) -> Any:
    """Label the training rows anew with each draw's hypothesis, and flip at its rate."""
    tally, errors = solution.tally, drawn.errors.ravel()
    if (listed := tally.as_list()) is not None and drawn.h is not None:
        indices, which = np.unique(drawn.h.ravel(), return_inverse=True)
        hypotheses = listed.hypotheses(indices)
    else:
        hypotheses, which = sample(errors, rng), np.arange(len(errors))
    labels = clean_labels(tally, hypotheses)[which]
    rates = _flip_rate(solution.fit, drawn).ravel()
    step = _BLOCK_CELLS // labels.shape[1] + 1
    for start in range(0, len(labels), step):
        part = slice(start, start + step)
        labels[part] ^= _flips(rates[part], labels.shape[1], rng)
    return labels.view(np.int8).reshape(*drawn.errors.shape, -1)


def _flips(rates: Floats, m: int, rng: np.random.Generator) -> Bools:
    """Return m independent Bernoulli draws at each rate.

    The first byte of a uniform number nearly always settles whether it is below the rate. So the
    rest of it is drawn only where that byte ties.
    """
    size = len(rates) * m
    words = rng.integers(2**64, size=size // 8 + 1, dtype=np.uint64)
    first = words.view(np.uint8)[:size].reshape(-1, m)
    level = np.minimum(256 * rates, 255).astype(np.uint8)
    flips, tied = first < level[:, None], np.flatnonzero(first == level[:, None])
    flips.ravel()[tied] = rng.random(len(tied)) < (256 * rates - level)[tied // m]
    return flips


def _prior_groups(solution: Solution, size: int, rng: np.random.Generator) -> dict[str, xr.Dataset]:
    """Draw h from its prior; and eta and labels too, if the rule has a prior on eta."""
    tally, fit = solution.tally, solution.fit
    errors, h = _draw_from_prior(tally, size, rng)
    if not isinstance(fit, FullBayes) or not (samples_eta(fit) or fit.prior.known is not None):
        variables = {"errors": errors[None]} | ({} if h is None else {"h": h[None]})
        return {"prior": parameters(variables)}
    theta = PriorSampler(fit.prior)(size, rng) if samples_eta(fit) else fit.draw_theta(errors, rng)
    drawn = Draws(errors, theta, h).reshape(1)
    groups = {"prior": parameters(_variables(fit, drawn))}
    if has_rows(tally) and size * fit.spectrum.m <= DEFAULT_CELLS:
        groups["prior_predictive"] = labelled(_labels(solution, drawn, rng, tally.sample))
    return groups


def _draw_from_prior(tally: Tally, size: int, rng: np.random.Generator) -> tuple[Ints, Ints | None]:
    errors = rng.choice(tally.spectrum.counts, size, p=np.exp(tally.spectrum.log_masses))
    listed = tally.as_list()
    return errors, None if listed is None else listed.sample_indices(errors, rng)
