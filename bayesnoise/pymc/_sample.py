"""Three samplers for the full Bayes posterior, with ArviZ's standard groups.

PyMC samples the paper's model (`_model`). Whatever it summed out is then drawn exactly given its
draws, and the result gets the same groups as `Posterior.to_arviz`, beside the sampler's own.
"""

from __future__ import annotations

import warnings
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from scipy.special import logit

from bayesnoise._analyses.rules import full_bayes
from bayesnoise._base.arviz import pack, plain_attributes, unpack
from bayesnoise._base.checks import check_choice, check_count, some
from bayesnoise._base.types import Floats, Lambda, Seed, Support
from bayesnoise._core.tally import Tally
from bayesnoise._posterior.export.groups import Draws, describe
from bayesnoise._posterior.export.pointwise import counts_given_theta, samples_eta
from bayesnoise._posterior.export.stored import Contents
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.solution import check_draws
from bayesnoise.pymc._collapsed import Collapsed
from bayesnoise.pymc._model import model as build_model

Groups = dict[str, xr.Dataset]

# PyMC's own seeds lie below this.
_SEEDS = 2**30


def sample(
    tally: Tally,
    *,
    lam: Lambda = 1.0,
    noise: Any = None,
    support: Support = "half",
    method: Literal["collapsed", "nuts", "smc"] = "collapsed",
    model: Any = None,
    draws: int = 1000,
    chains: int = 4,
    rng: Seed = None,
    log_likelihood: bool | None = None,
    posterior_predictive: bool | None = None,
    prior: bool = False,
    **kwargs: Any,
) -> Any:
    """Sample the full Bayes posterior of h and eta (equation 15) with PyMC.

    Parameters
    ----------
    tally : Tally
    lam, noise, support
        The prior on eta, as in `bn.full_bayes`.
    method : {"collapsed", "nuts", "smc"}
        "collapsed" runs the `Collapsed` step, which is right however far apart the modes are.
        The others sample eta with h summed out, and then draw h given each eta. NUTS can miss a
        mode altogether and SMC can misweigh one, so `audit` their draws.
    model : pm.Model, optional
        For "collapsed": ``bn.pymc.model(tally, ...)`` with your own variables added. Those get
        PyMC's usual steps, and the conditional of h and eta must not depend on them.
    draws, chains : int
        The number of draws in each chain, and of chains: at most 10^7 draws in all.
    rng : int or Generator, optional
    log_likelihood, posterior_predictive, prior : bool, optional
        Which groups to add, as in `Posterior.to_arviz`.
    **kwargs
        Passed to `pm.sample`, or to `pm.sample_smc`.

    Returns
    -------
    xarray.DataTree, or arviz.InferenceData before ArviZ 1
        The groups of `Posterior.to_arviz`, and the sampler's statistics.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.tally_errors([10, 11, 14], m=100)
    >>> idata = bn.pymc.sample(tally, draws=200, rng=0)
    >>> idata.posterior["h"].shape
    (4, 200)
    """
    check_choice("method", method, ("collapsed", "nuts", "smc"))
    if model is not None and method != "collapsed":
        raise ValueError(f"model= needs method='collapsed'. For {method!r}, use PyMC directly.")
    if rng is not None and "random_seed" in kwargs:
        raise ValueError("Give rng or random_seed, not both.")
    if not kwargs.get("return_inferencedata", True):
        raise ValueError("return_inferencedata must be True: the result is ArviZ data.")
    generator = np.random.default_rng(kwargs.pop("random_seed", rng))
    draws = check_count("draws", draws)
    chains = check_count("chains", chains)
    size = check_draws(draws * chains)
    if method == "smc" and draws < 2:
        raise ValueError("draws is the number of particles for 'smc', and must be at least 2.")
    posterior = full_bayes(tally, lam=lam, noise=noise, support=support)
    contents = Contents.choose(
        posterior._solution, size, log_likelihood, posterior_predictive, prior
    )
    seed = int(generator.integers(_SEEDS))
    kwargs |= {"draws": draws, "chains": chains, "random_seed": seed}

    is_our_model = model is None
    if is_our_model:
        settings = {"lam": posterior.lam, "noise": noise, "support": support}
        model = build_model(tally, marginalize=method != "collapsed", **settings)
    # R-hat is 0/0 for a chain that rightly never moves.
    with model, np.errstate(invalid="ignore"):
        if method == "collapsed":
            groups = _collapsed(model, posterior, kwargs)
        elif method == "nuts":
            groups = unpack(pm.sample(**kwargs))
        else:
            groups = _smc(kwargs)
    if is_our_model:
        groups.pop("constant_data", None)  # It would copy the whole table.

    drawn = _complete(groups["posterior"], posterior, generator)
    described = describe(posterior._solution, drawn, generator, contents, sampler=method)
    for name, ours in described.items():
        groups[name] = _merge(ours, groups.get(name, xr.Dataset()))
    return pack({name: plain_attributes(group) for name, group in groups.items()})


def _merge(ours: xr.Dataset, theirs: xr.Dataset) -> xr.Dataset:
    """Add to our version of a group whatever else PyMC's version holds."""
    our_variables = ours.variables.keys() - ours.dims
    others = theirs.drop_vars(our_variables, errors="ignore")
    return ours.assign(others.data_vars).assign_attrs(theirs.attrs | ours.attrs)


def _collapsed(model: Any, posterior: Posterior, kwargs: dict[str, Any]) -> Groups:
    """Run `pm.sample` with the exact step for h and eta."""
    choice = "errors" if posterior.tally.as_list() is None else "h"
    if choice not in model.named_vars:
        raise ValueError(f"model has no variable {choice!r}. Start from bn.pymc.model(tally).")
    variables = [model[name] for name in (choice, "eta") if name in model.named_vars]
    step = Collapsed(variables, posterior)
    if "var_names" in kwargs:
        needed = [model.values_to_rvs[value].name for value in step.vars]
        kwargs["var_names"] = list(dict.fromkeys([*kwargs["var_names"], *needed]))
    given = kwargs.pop("step", None) or []
    steps = [step, *(given if isinstance(given, list | tuple) else [given])]
    if len(model.free_RVs) > len(step.vars):
        return unpack(pm.sample(step=steps, **kwargs))

    options = kwargs.keys() & {"target_accept", "nuts"}
    if options:
        raise ValueError(f"{some(options)} is an option of NUTS. Pass method='nuts' to use it.")
    # Independent draws need no tuning, and take less time than a compiler or a second process.
    quick = {"tune": 0, "cores": 1, "progressbar": False, "compute_convergence_checks": False}
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        return unpack(pm.sample(step=steps, **quick | kwargs))


def _smc(kwargs: dict[str, Any]) -> Groups:
    """Run `pm.sample_smc`, and arrange its statistics by chain and stage."""
    chains = kwargs["chains"]
    with warnings.catch_warnings():
        # PyMC 5 hands ArviZ its few stages as if they were draws.
        warnings.filterwarnings("ignore", "More chains", UserWarning)
        groups = unpack(pm.sample_smc(**kwargs))
    # Chains take different numbers of stages. PyMC keeps Python lists, which netCDF refuses.
    statistics = xr.Dataset(coords={"chain": np.arange(chains)}, attrs=groups["sample_stats"].attrs)
    for name, values in groups["sample_stats"].items():
        runs = [np.hstack(list(run)) for run in values.to_numpy().reshape(chains, -1)]
        padded = np.full((chains, max(map(len, runs))), np.nan)
        for row, run in zip(padded, runs, strict=True):
            row[-len(run) :] = run
        statistics[name] = (("chain", "stage"), padded)
    return groups | {"sample_stats": statistics}


def _complete(found: xr.Dataset, posterior: Posterior, rng: np.random.Generator) -> Draws:
    """Return the sampler's draws, with whatever it summed out drawn exactly given them."""
    tally = posterior.tally
    fit = posterior._solution.fit
    shape = (found.sizes["chain"], found.sizes["draw"])
    if not samples_eta(fit):
        theta = np.full(shape, fit.logit_eta)
    elif "logit_eta" in found:
        theta = found["logit_eta"].to_numpy().astype(float)
    elif "eta" in found:
        theta = logit(found["eta"].to_numpy().astype(float))
    else:
        raise ValueError(f"var_names must include 'logit_eta', but has {some(found)}.")

    listed = tally.as_list()
    if listed is None:
        errors = found["errors"].to_numpy() if "errors" in found else _counts(tally, theta, rng)
        return Draws(errors, theta, None)
    if "h" in found:
        h = found["h"].to_numpy()
    else:
        errors = _counts(tally, theta, rng)
        h = listed.sample_indices(errors.ravel(), rng).reshape(shape)
    return Draws(listed.errors[h], theta, h)


def _counts(tally: Tally, theta: Floats, rng: np.random.Generator) -> Any:
    """Draw k with probability proportional to w(k) exp(k theta), for each theta."""
    drawn = []
    for log_chances in counts_given_theta(tally.spectrum, theta.ravel()):
        below = np.exp(log_chances).cumsum(axis=1)
        levels = rng.random((len(below), 1)) * below[:, -1:]
        slots = np.count_nonzero(below < levels, axis=1)
        drawn.append(tally.spectrum.counts[slots])
    return np.concatenate(drawn).reshape(theta.shape)
