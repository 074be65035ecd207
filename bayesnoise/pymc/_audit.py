"""Draws from any sampler, held against the exact posterior.

R-hat and ESS compare chains with each other, so they pass when every chain misses the same mode.
An audit compares the chains with the answer. It sorts each variable's draws into cells: a
hypothesis, an error count, or a bin or a mode of eta. Then it holds the share of the draws in each
cell against the cell's exact mass (`_distance`, `_marginal`).
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesnoise._base.checks import some
from bayesnoise._base.display import html_table, text_table
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.tally import Tally
from bayesnoise._posterior.export.pointwise import samples_eta
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise.pymc._audit_plot import Picture
from bayesnoise.pymc._distance import Distance, is_unlikely, measure, shares
from bayesnoise.pymc._marginal import Marginal
from bayesnoise.pymc._stored import read_groups, variables_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The usual limits past which chains count as not mixed.
_MOST_R_HAT = 1.05
_LEAST_ESS = 100
# ArviZ's diagnostics need this many draws a chain.
_LEAST_DRAWS = 4


class _ModeShare(NamedTuple):
    """A mode of eta, with its exact mass and the share of the draws that were found in it."""

    eta: float
    exact: float
    found: float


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
    _modes: list[_ModeShare]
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
        return pd.DataFrame(self._modes, columns=list(_ModeShare._fields))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Plot the draws of eta, or else of the error count, over the exact posterior."""
        outcome = "passed" if self.ok else "failed"
        title = f"Audit {outcome}: total variation {self.total_variation:.3f}"
        return self._picture.draw(ax, title)

    def _tables(self) -> list[tuple[str, list[Any], list[str]]]:
        """Return the title, rows and header of each table to display."""
        rows = []
        for name, distance in self._distances.items():
            figures = distance.total_variation, distance.by_chance, distance.limit, distance.r_hat
            rows.append((name, *map(_decimals, figures), round(distance.ess)))
        header = ["", "total variation", "by chance", "limit", "R-hat", "ESS"]
        tables: list[Any] = [("Draws against the exact posterior", rows, header)]
        if self._modes:
            modes = [(f"{m.eta:.3g}", f"{m.exact:.3f}", f"{m.found:.3f}") for m in self._modes]
            tables.append(("Modes of eta", modes, list(_ModeShare._fields)))
        tables.append((self.verdict, [], []))
        return tables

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
    fit = posterior._solution.fit
    source = variables_of(read_groups("draws", draws)["posterior"])
    for given, default in ((h, "h"), (errors, "errors"), (eta, "eta")):
        if given != default and given not in source and f"logit_{given}" not in source:
            raise ValueError(f"draws has no variable {given!r}. It has {some(source)}.")

    distances = {}
    positions, counts = _read_hypotheses(source, posterior.tally, h, errors)
    if positions is not None:
        distances["h"] = measure(positions, posterior.probabilities)
    if counts is not None:
        possible = posterior.tally.spectrum.counts
        distances["errors"] = measure(_slots(counts, possible), np.append(fit.q, 0), counts)
        picture = Picture(of_eta=False, points=possible, exact=fit.q, drawn=counts)

    modes: list[_ModeShare] = []
    missed: list[_ModeShare] = []
    if isinstance(fit, FullBayes) and samples_eta(fit):
        theta = _theta(source, eta)
        if theta is not None:
            marginal = Marginal(fit)
            bins = np.searchsorted(marginal.edges, theta)
            distances["eta"] = measure(bins, marginal.masses(marginal.edges), theta)
            modes, missed = _compare_modes(marginal, theta, distances["eta"].ess)
            picture = Picture(
                of_eta=True, points=marginal.grid, exact=marginal.density, drawn=theta
            )

    if not distances:
        raise ValueError(
            f"draws has the variables {some(source)}, none of which this posterior can check. "
            "Give their names with h=, errors= or eta=."
        )
    fault = _fault(distances, missed)
    verdict = f"FAILED: {fault}" if fault else "PASSED: the draws are within sampling error."
    return Audit(not fault, verdict, distances, modes, picture)


def _read_hypotheses(
    source: dict[str, Any], tally: Tally, h: str, errors: str
) -> tuple[Ints | None, Ints | None]:
    """Return the draws of h's position in the list and of its error count, where there are any."""
    listed = tally.as_list()
    positions = None
    counts = None
    if h in source and listed is not None:
        positions = _whole(source, h, len(listed.errors) - 1)
        counts = listed.errors[positions]
    if errors in source:
        stored = _whole(source, errors, tally.spectrum.m)
        if counts is not None and not np.array_equal(stored, counts):
            raise ValueError(f"In draws, {errors!r} is not the tally's error count of {h!r}.")
        counts = stored
    return positions, counts


def _compare_modes(
    marginal: Marginal, theta: Floats, ess: float
) -> tuple[list[_ModeShare], list[_ModeShare]]:
    """Return all the modes of eta, and those whose share of the draws chance cannot explain."""
    exact = marginal.masses(marginal.valleys)
    found = shares(np.searchsorted(marginal.valleys, theta), len(exact))
    table = np.column_stack([expit(marginal.peaks), exact, found])
    modes = [_ModeShare(*row) for row in table.tolist()]
    return modes, list(compress(modes, is_unlikely(found, exact, ess)))


def _decimals(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}"


def _fault(distances: dict[str, Distance], missed: list[_ModeShare]) -> str:
    """Return the most telling reason why the draws fail, or an empty string."""
    if missed:
        worst = max(missed, key=lambda mode: mode.exact - mode.found)
        return (
            f"the mode at eta = {worst.eta:.3g} has mass {worst.exact:.3f}, but got "
            f"{worst.found:.3f} of the draws."
        )
    for name, distance in distances.items():
        if distance.total_variation > distance.limit:
            return (
                f"{name} is {distance.total_variation:.3f} from the exact posterior in total "
                f"variation, where sampling error explains at most {distance.limit:.3f}."
            )
    for name, distance in distances.items():
        if distance.r_hat > _MOST_R_HAT:
            return f"the chains disagree on {name}: R-hat is {distance.r_hat:.2f}."
        if not distance.ess >= _LEAST_ESS:  # It may be NaN.
            return f"{name} has {distance.ess:.0f} effective draws, too few to judge or to use."
    return ""


def _array(source: dict[str, Any], name: str) -> Floats:
    """Return a variable's draws, with shape (chains, draws)."""
    values = source[name]
    if set(getattr(values, "dims", ())) == {"chain", "draw"}:
        values = values.transpose("chain", "draw")
    values = np.array(values, dtype=float, ndmin=2)
    too_short = values.shape[1] < max(_LEAST_DRAWS, len(values))
    if values.ndim > 2 or too_short or np.isnan(values).any():
        raise ValueError(
            f"draws[{name!r}] must have shape (chains, draws), with at least 4 draws, more draws "
            f"than chains and no NaN; its shape is {values.shape}."
        )
    return values


def _whole(source: dict[str, Any], name: str, most: int) -> Ints:
    """Return the draws of a whole number that runs from 0 to `most`."""
    values = _array(source, name)
    wrong = values[(values < 0) | (values > most) | (values != np.floor(values))]
    if len(wrong):
        raise ValueError(
            f"draws[{name!r}] must hold whole numbers in 0..{most}, but has {some(wrong, 3)}. Is "
            "the posterior of the same tally?"
        )
    return values.astype(np.int64)


def _slots(counts: Ints, possible: Ints) -> Ints:
    """Return each count's place among the possible ones, with one more place for all others."""
    return np.where(np.isin(counts, possible), np.searchsorted(possible, counts), len(possible))


def _theta(source: dict[str, Any], name: str) -> Floats | None:
    """Return the draws of logit(eta), or None if eta was not drawn."""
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
