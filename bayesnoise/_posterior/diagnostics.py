"""Warnings about a fit that is valid but misleads. Each check returns its message, or None.

These checks read the posterior over error counts, and pass over the rows only where that gives
cause. The checks of whether the errors look like flips are in `flip_checks`.
"""

import numpy as np
from scipy.special import bdtr, bdtrc

from bayesnoise._base.types import Ints
from bayesnoise._base.warnings import warn
from bayesnoise._core.tally import Estimate, ListedTally, has_rows
from bayesnoise._core.voting import wrong_and_right
from bayesnoise._posterior.flip_checks import (
    REVERSED,
    constant_winner,
)
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.fit import Fit

# A posterior within this many nats of the prior has learnt nothing.
_PRIOR_KL = 0.01
# That matters if the best hypothesis errs on this much smaller a share of the rows.
_MATERIAL_GAIN = 0.05
# A constant can win only where one label has at most this share of the rows.
_RARE_SHARE = 0.4
# A leader with this probability looks certain, and a paired test is judged at the same level.
_CERTAIN = 0.95
# Each rival costs a pass over the rows, so only the closest are tested.
_MOST_RIVALS = 8
# An estimated class with more of the posterior than this is judged by its own coldest counts.
_LEAST_SHARE = 0.01


def warn_about_fit(*solutions: Solution) -> None:
    """Check some posteriors, and give each distinct warning once."""
    messages = []
    for solution in solutions:
        # Each of these would explain the next, so only the first that applies is given.
        messages.append(
            collapsed_to_prior(solution)
            or _near_constant(solution)
            or overconfident_leader(solution)
        )
        messages.append(unreliable_estimate(solution))
    for text in dict.fromkeys(filter(None, messages)):
        warn(text)


def collapsed_to_prior(solution: Solution) -> str | None:
    """Apply `collapse` to a posterior that averages."""
    if solution.is_point_mass:
        return None
    fit = solution.fit
    best = fit.spectrum.counts[0] / fit.spectrum.m
    return collapse(fit.name, fit.kl, fit.train_error, best)


def collapse(rule: str, kl: float, train_error: float, best: float) -> str | None:
    """Notice a posterior that has learnt nothing, although the `best` training error is low."""
    if kl > _PRIOR_KL or train_error - best <= _MATERIAL_GAIN:
        return None
    if best >= 0.5:
        remedy = f"No hypothesis beats a coin. {REVERSED}"
    elif rule == "gibbs":
        remedy = "Raise beta."
    else:
        remedy = "Lower lam, or pass lam='auto'."
    return (
        f"The {rule} posterior has collapsed to the prior: its training error is "
        f"{train_error:.3g}, where the best hypothesis has {best:.3g}. {remedy}"
    )


def _near_constant(solution: Solution) -> str | None:
    """Look for a constant winner, if the training error is about what a constant would have."""
    if not has_rows(solution.tally):
        return None
    labels = solution.tally.labels
    share_of_second = labels.bits.mean()
    # A constant errs on just the rarer label's rows.
    constant_error = min(share_of_second, 1 - share_of_second)
    if not 0 < constant_error <= _RARE_SHARE:
        return None
    if 0.5 < solution.fit.train_error / constant_error < 1.5:
        return constant_winner(solution.training_mass, labels)
    return None


def overconfident_leader(solution: Solution) -> str | None:
    """Notice a model that takes nearly all the mass, though a rival may be as accurate.

    Where the true rule and a rival disagree, the rule is wrong only on flipped rows, so a small
    lead is strong evidence. Two imperfect models split such rows almost evenly, and the same lead
    is chance. So this fires if a sign test on those rows cannot tell the two apart, and the leader
    loses more of them than flips explain.
    """
    fit = solution.fit
    listed = solution.tally.as_list()
    if listed is None or not has_rows(listed) or fit.spectrum.independence == "fitted":
        return None
    slot = int(np.argmax(fit.q))
    if solution.is_point_mass or fit.q[slot] < _CERTAIN:
        return None
    errors = int(fit.spectrum.counts[slot])
    rivals = _closest_rivals(listed, errors)
    if not len(rivals):
        return None

    leader = listed.best_index(errors)
    lost = _rows_lost(listed, leader, rivals)
    won = lost + listed.errors[rivals] - errors
    disputed = won + lost
    sign_test = 2 * bdtr(lost, disputed, 0.5)
    chance_from_flips = bdtrc(lost - 1, disputed, errors / fit.spectrum.m)
    as_good = (sign_test > 1 - _CERTAIN) & (chance_from_flips < 1 - _CERTAIN)
    if not as_good.any():
        return None

    j = int(np.argmax(as_good))
    rival = listed.hypothesis(int(rivals[j]))
    return (
        f"{listed.hypothesis(leader)} leads with near certainty, but its accuracy cannot be told "
        f"from that of {rival}: where they disagree, it wins {won[j]:,} rows and loses "
        f"{lost[j]:,}. The probability is that of being the true rule, given that one is. To pick "
        "the most accurate model, pass their predictions to bn.evaluate. To predict, pass "
        "lam='auto'."
    )


def _closest_rivals(listed: ListedTally, errors: int) -> Ints:
    """Return the positions of the hypotheses that are just behind a leader with these errors."""
    behind = listed.errors - errors
    # Two models disagree on at most the sum of their errors, so a wider gap is always significant.
    significant_gap = 2 * np.sqrt(listed.errors + errors)
    close = (behind > 0) & (behind < significant_gap)
    rivals = np.flatnonzero(close & (listed.log_prior > -np.inf))
    order = np.argsort(behind[rivals], kind="stable")
    return rivals[order[:_MOST_RIVALS]]


def _rows_lost(listed: ListedTally, leader: int, rivals: Ints) -> Ints:
    """Count, for each rival, the rows on which it is right and the leader is wrong."""
    positions = np.append(leader, rivals)
    one_each = positions[:, None] == np.arange(len(listed.errors))
    mass = listed.weighted_mass(listed.rows, one_each.astype(float))
    wrong, _ = wrong_and_right(mass, listed.labels.bits)
    return np.count_nonzero(wrong[0] > wrong[1:], axis=1)


def unreliable_estimate(solution: Solution) -> str | None:
    """Notice that an estimated spectrum is unreliable where the posterior lies."""
    if solution.fit.spectrum.exact:
        return None
    for estimate in solution.tally._estimates():
        if _is_too_cold(solution.fit, estimate):
            return (
                "This rule needs a colder part of the spectrum than the half-space sampler "
                f"resolved: it rests on the fewest errors found, {estimate.spectrum.counts[0]}, "
                "and a narrow wedge with fewer may have been missed. Raise lam."
            )
    return solution.tally.caution(solution.q)


def _is_too_cold(fit: Fit, estimate: Estimate) -> bool:
    """Return whether a rule charges more for an error than the sampler's last stage did."""
    own = estimate.spectrum
    if own.counts[0] == 0 or len(own.counts) < 2:
        return False
    slots = np.searchsorted(fit.spectrum.counts, own.counts)
    mass = np.exp(estimate.log_weight + own.log_masses + fit.log_density[slots])
    if mass.sum() > _LEAST_SHARE:
        rests_on_the_fewest = mass[0] > mass.sum() / 2
        return rests_on_the_fewest and _cost_of_an_error(fit, slots[:2]) > estimate.coldest

    # A small share is itself an estimate, which one missed wedge would overturn under a rule that
    # charges a factor of 10 m for an error. Plain Bayes never does.
    mode = int(np.argmax(fit.q))
    if fit.spectrum.counts[mode] == 0 or mode + 1 == len(fit.q):
        return False
    return _cost_of_an_error(fit, [mode, mode + 1]) > np.log(10 * own.m)


def _cost_of_an_error(fit: Fit, slots: Ints | list[int]) -> float:
    """Return the nats by which the rule's weight falls for each error, between two counts."""
    fewer, more = slots
    fall = fit.log_density[fewer] - fit.log_density[more]
    extra_errors = fit.spectrum.counts[more] - fit.spectrum.counts[fewer]
    return float(fall / extra_errors)
