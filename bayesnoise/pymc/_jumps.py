"""A Metropolis-Hastings move between the modes of a noise model, with h summed out.

Here theta is one vector of all the model's variables but h, on the transformed scale where PyMC's
samplers move: a rate is held as its logit. So p(theta, y) includes the Jacobian of the transforms.
A `Visit` is one evaluation of the model at a theta. It holds that theta, log p(theta, y), the exact
posterior of h there, and one draw of the clean labels from it, which a Gibbs step may reuse.

Every theta belongs to its nearest mode j. The move picks a mode k with probability w_k, and carries
theta to the same place in that mode:

    theta' = centre_k + scale_k (theta - centre_j) / scale_j

A discrete entry at one mode's value takes the other's. The move from k to j undoes this, so if
theta' belongs to k it is accepted with probability

    min(1, p(theta', y) w_j prod(scale_k) / (p(theta, y) w_k prod(scale_j)))

Keeping the place within a mode works with many coordinates, where a fresh draw from a fitted normal
distribution is seldom accepted. Half the moves also reflect each coordinate whose longer tail is on
opposite sides in the two modes, which carries a mode exactly onto its mirror image.

The move leaves the posterior unchanged whatever the modes are. In case it is never accepted, chains
also start in different modes, and then R-hat shows the trouble. A mode that is too light to matter
gets no start and hardly a proposal, but a chain that is in it jumps out.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np
from scipy.special import softmax

from bayesnoise._base.types import Floats
from bayesnoise._base.warnings import warn
from bayesnoise.pymc._density import Density, Point, Visit
from bayesnoise.pymc._modes import Mode

# An estimated mass may be far off, so a mode that matters is tried at least this often, against
# the heaviest.
_LEAST_WEIGHT = 0.2
# What a discrete entry that differs from a mode's adds to the distance from it, in nats.
_DISCRETE_DISTANCE = 2.0
# Two modes mirror each other if their votes add up to 1 within this, on average over the rows.
_MIRROR_GAP = 0.1
# They share the mass if each has at least this much of it.
_SHARED_MASS = 0.02


class Jumps:
    """The moves between some modes, for one chain at a time."""

    def __init__(self, density: Density, modes: list[Mode]) -> None:
        self._density = density
        self._modes = modes
        self._starts = [mode for mode in modes if mode.matters]
        self._first: Mode | None = None
        # A light mode accepts few of its proposals, so the square root spends more on it.
        gaps = np.array([mode.log_mass - modes[0].log_mass for mode in modes])
        floors = [np.log(_LEAST_WEIGHT) if mode.matters else -np.inf for mode in modes]
        self._log_weights = np.maximum(gaps / 2, floors)

    def start_chain(self, rng: np.random.Generator) -> None:
        """Choose the mode in which the chain starts. Successive chains take the modes in turn."""
        # PyMC does not tell a step its chain. But it spawns a generator for each chain, and from
        # that one for each step, and `spawn_key` lists the child's number at every spawning. Only
        # the chain's entry differs between chains, so the sum is its number plus a constant. The
        # last entry is the step's own position, which would only add to that constant.
        chain = sum(rng.bit_generator.seed_seq.spawn_key[:-1])  # type: ignore[attr-defined]
        self._first = self._starts[chain % len(self._starts)] if self._starts else None

    def move(self, point: Point, rng: np.random.Generator) -> tuple[Point, Visit | None, bool]:
        """Return the next point, the visit to it if one was made, and whether it is a jump."""
        density = self._density
        if self._first is not None:
            visit = density.visit(self._first.centre, rng, point)
            self._first = None
            return (point if visit is None else density.moved(point, visit.theta)), visit, False
        if len(self._modes) < 2:
            return point, None, False

        theta = density.theta_of(point)
        source = nearest_mode(self._modes, theta)
        target = rng.choice(len(self._modes), p=softmax(self._log_weights))
        if target == source:
            return point, None, False
        proposal = _carry(theta, self._modes[source], self._modes[target], rng.random() < 0.5)
        if nearest_mode(self._modes, proposal) != target:
            return point, None, False

        with np.errstate(all="ignore"):
            here = density.visit(theta, rng, point)
            there = density.visit(proposal, rng, point)
        if here is None or there is None:
            return point, here, False
        log_ratio = there.log_density - here.log_density
        log_ratio += self._log_weights[source] - self._log_weights[target]
        log_ratio += np.log(self._modes[target].scale / self._modes[source].scale).sum()
        if -rng.exponential() < log_ratio:
            return density.moved(point, proposal), there, True
        return point, here, False


def nearest_mode(modes: list[Mode], theta: Floats) -> int:
    """Return the position of the mode whose fitted distribution makes `theta` likeliest."""
    distances = []
    for mode in modes:
        continuous, discrete = np.split(theta - mode.centre, [len(mode.scale)])
        distance = np.sum((continuous / mode.scale) ** 2 / 2 + np.log(mode.scale))
        distances.append(distance + _DISCRETE_DISTANCE * np.count_nonzero(discrete))
    return int(np.argmin(distances))


def _carry(theta: Floats, source: Mode, target: Mode, reflect: bool) -> Floats:
    """Return the place in `target` that `theta` has in `source`."""
    carried = np.where(theta == target.centre, source.centre, theta)
    carried = np.where(theta == source.centre, target.centre, carried)
    continuous = slice(len(source.scale))
    place = (theta - source.centre)[continuous] / source.scale
    if reflect:
        place *= source.lean * target.lean
    carried[continuous] = target.centre[continuous] + target.scale * place
    return carried


def estimated_masses(modes: list[Mode]) -> Floats:
    """Return each mode's share of the posterior, by the search's estimate."""
    return softmax([mode.log_mass for mode in modes]) if modes else np.zeros(0)


def warn_of_mirror_modes(name: str, modes: list[Mode]) -> None:
    """Warn if a hypothesis and its negation share the posterior."""
    masses = estimated_masses(modes)
    votes = [
        mode.odds.vote for mode, mass in zip(modes, masses, strict=True) if mass >= _SHARED_MASS
    ]
    gaps = [np.abs(one + other - 1).mean() for one, other in combinations(votes, 2)]
    if min(gaps, default=1) < _MIRROR_GAP:
        warn(
            f"The labels fit {name!r} about as well as its negation, with flip rates above 1/2. "
            "Both are sampled, so the votes tend to 1/2 and the mean of a rate says little. If "
            "labels are right more often than not, bound the rates, as in "
            "pm.Uniform('eta', 0, 0.5)."
        )
