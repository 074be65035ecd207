"""Draws from any sampler, held against the exact posterior.

R-hat and ESS compare chains with each other, so they pass when every chain misses the same mode.
An audit compares the chains with the answer.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesnoise._base.checks import some
from bayesnoise._base.display import html_table, text_table
from bayesnoise._base.types import Floats, Ints
from bayesnoise._posterior.export.groups import samples_eta
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise.pymc._audit_plot import Picture
from bayesnoise.pymc._distance import Distance, is_unlikely, measure, shares
from bayesnoise.pymc._marginal import Marginal
from bayesnoise.pymc._stored import read_groups, variables_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_R_HAT, _LEAST_ESS = 1.05, 100
_MODE_COLUMNS = ["eta", "exact", "found"]


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The result of `audit`.

    Attributes
    ----------
    ok : bool
        Whether the chains mixed, and agree with the exact posterior within sampling error.
    verdict : str
        That in words, with the first reason for a failure.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> post = bn.full_bayes(bn.tally_errors([5, 5], m=50))
    >>> stuck = bn.pymc.audit({"h": np.zeros((4, 500), dtype=int)}, post)
    >>> stuck.ok, round(stuck.total_variation, 2)
    (False, 0.5)
    """

    ok: bool
    verdict: str
    _distances: dict[str, Distance]
    _modes: list[tuple[float, float, float]]
    _picture: Picture

    @property
    def total_variation(self) -> float:
        """The distance from the exact posterior of h; without h, of the errors or else of eta."""
        return next(iter(self._distances.values())).total_variation

    @property
    def table(self) -> pd.DataFrame:
        """A row for each of h, errors and eta that was drawn.

        `total_variation` is the distance from the exact posterior, for eta over 20 bins.
        `by_chance` is its mean for `ess` correct, independent draws, and `limit` is what those
        exceed less than once in 400 runs. `r_hat` and `ess` are ArviZ's.
        """
        rows = {name: asdict(distance) for name, distance in self._distances.items()}
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def modes(self) -> pd.DataFrame:
        """The modes of `eta`, each with its `exact` mass and the share of draws `found` in it."""
        return pd.DataFrame(self._modes, columns=_MODE_COLUMNS)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Plot the draws of eta, or else of the error count, over the exact posterior."""
        title = f"Audit {'passed' if self.ok else 'failed'}: total variation "
        return self._picture.draw(ax, f"{title}{self.total_variation:.3f}")

    def _tables(self) -> list[tuple[str, list[Any], list[str]]]:
        rows = [
            (
                name,
                *map(_decimals, (d.total_variation, d.by_chance, d.limit, d.r_hat)),
                round(d.ess),
            )
            for name, d in self._distances.items()
        ]
        header = ["", "total variation", "by chance", "limit", "R-hat", "ESS"]
        modes = [
            (f"{eta:.3g}", f"{exact:.3f}", f"{found:.3f}") for eta, exact, found in self._modes
        ]
        tables: list[Any] = [("Draws against the exact posterior", rows, header)]
        tables += [("Modes of eta", modes, _MODE_COLUMNS)] if modes else []
        return [*tables, (self.verdict, [], [])]

    def __repr__(self) -> str:
        return "\n".join(text_table(*table) for table in self._tables())

    def _repr_html_(self) -> str:
        return "".join(html_table(*table) for table in self._tables())


def audit(
    draws: Any, posterior: Posterior, *, h: str = "h", errors: str = "errors", eta: str = "eta"
) -> Audit:
    """Compare the draws of any sampler with the exact posterior.

    Each variable's total variation, half the sum of ``|share - probability|``, is held
    against what sampling error gives at its effective sample size. Each mode of eta must get its
    mass, R-hat must be at most 1.05 and ESS at least 100. Correct, independent draws fail about
    once in 100 runs at most.

    Parameters
    ----------
    draws : ArviZ data or mapping
        The result of `pm.sample` or its like, or arrays of shape (chains, draws) by name.
    posterior : Posterior
        The exact answer, as from `bn.full_bayes` with the sampler's own priors.
    h, errors, eta : str
        The names in `draws` of the hypothesis's position in the tally, its number of errors, and
        the noise level. Any one is enough. ``f"logit_{eta}"`` is preferred where it exists.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import bayesnoise as bn
    >>> post = bn.full_bayes(bn.tally_errors([10, 11, 14], m=100))
    >>> bn.pymc.audit(post.to_arviz(rng=0), post).ok
    True
    """
    if not isinstance(posterior, Posterior):
        raise TypeError(
            f"posterior must be the exact Posterior, got {type(posterior).__name__}. Call "
            "audit(idata, bn.full_bayes(tally))."
        )
    tally, fit = posterior.tally, posterior._solution.fit
    source = variables_of(read_groups("draws", draws)["posterior"])
    for given, default in ((h, "h"), (errors, "errors"), (eta, "eta")):
        if given != default and given not in source and f"logit_{given}" not in source:
            raise ValueError(f"draws has no variable {given!r}. It has {some(source)}.")
    distances, counts = {}, None
    if h in source and (listed := tally.as_list()) is not None:
        indices = _whole(source, h, len(listed.errors) - 1)
        distances["h"], counts = measure(indices, posterior.probabilities), listed.errors[indices]
        if errors in source and not np.array_equal(
            _whole(source, errors, tally.spectrum.m), counts
        ):
            raise ValueError(f"In draws, {errors!r} is not the tally's error count of {h!r}.")
    elif errors in source:
        counts = _whole(source, errors, tally.spectrum.m)
    if counts is not None:
        distances["errors"] = measure(
            _slots(counts, tally.spectrum.counts), np.append(fit.q, 0), counts
        )
        picture = Picture(False, tally.spectrum.counts, fit.q, counts)
    modes, missed = [], []
    if (
        isinstance(fit, FullBayes)
        and samples_eta(fit)
        and (theta := _theta(source, eta)) is not None
    ):
        marginal = Marginal(fit)
        bins = np.searchsorted(marginal.edges, theta)
        distances["eta"] = measure(bins, marginal.masses(marginal.edges), theta)
        exact = marginal.masses(marginal.valleys)
        found = shares(np.searchsorted(marginal.valleys, theta), len(exact))
        modes = list(zip(*np.array([expit(marginal.peaks), exact, found]).tolist(), strict=True))
        missed = [modes[j] for j in np.flatnonzero(is_unlikely(found, exact, distances["eta"].ess))]
        picture = Picture(True, marginal.grid, marginal.density, theta)
    if not distances:
        raise ValueError(
            f"draws has the variables {some(source)}, none of which this posterior can check. "
            "Give their names with h=, errors= or eta=."
        )
    fault = _fault(distances, missed)
    verdict = f"FAILED: {fault}" if fault else "PASSED: the draws are within sampling error."
    return Audit(not fault, verdict, distances, modes, picture)


def _decimals(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}"


def _fault(distances: dict[str, Distance], missed: list[tuple[float, float, float]]) -> str:
    if missed:
        eta, exact, found = max(missed, key=lambda mode: mode[1] - mode[2])
        return (
            f"the mode at eta = {eta:.3g} has mass {exact:.3f}, but got {found:.3f} of the draws."
        )
    for name, d in distances.items():
        if d.total_variation > d.limit:
            return (
                f"{name} is {d.total_variation:.3f} from the exact posterior in total variation, "
                f"where sampling error explains at most {d.limit:.3f}."
            )
    for name, d in distances.items():
        if d.r_hat > _MOST_R_HAT:
            return f"the chains disagree on {name}: R-hat is {d.r_hat:.2f}."
        if not d.ess >= _LEAST_ESS:
            return f"{name} has {d.ess:.0f} effective draws, too few to judge or to use."
    return ""


def _array(source: dict[str, Any], name: str) -> Floats:
    values = source[name]
    if set(getattr(values, "dims", ())) == {"chain", "draw"}:
        values = values.transpose("chain", "draw")
    values = np.array(values, dtype=float, ndmin=2)
    if values.ndim > 2 or values.shape[1] < max(4, len(values)) or np.isnan(values).any():
        raise ValueError(
            f"draws[{name!r}] must have shape (chains, draws), with at least 4 draws, more draws "
            f"than chains and no NaN; its shape is {values.shape}."
        )
    return values


def _whole(source: dict[str, Any], name: str, most: int) -> Ints:
    values = _array(source, name)
    if len(wrong := values[(values < 0) | (values > most) | (values != np.floor(values))]):
        raise ValueError(
            f"draws[{name!r}] must hold whole numbers in 0..{most}, but has {some(wrong, 3)}. Is "
            "the posterior of the same tally?"
        )
    return values.astype(np.int64)


def _slots(counts: Ints, possible: Ints) -> Ints:
    """Return each count's place among the possible ones, with one more place for all others."""
    return np.where(np.isin(counts, possible), np.searchsorted(possible, counts), len(possible))


def _theta(source: dict[str, Any], name: str) -> Floats | None:
    if f"logit_{name}" in source:
        return _array(source, f"logit_{name}")
    if name not in source:
        return None
    eta = _array(source, name)
    if eta.min() < 0 or eta.max() > 1:
        raise ValueError(
            f"draws[{name!r}] must lie in [0, 1]: it runs from {eta.min()} to {eta.max()}."
        )
    return logit(eta)
