"""Warnings for answers that are valid but mislead. Each check returns its message, or None."""

from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats, Ints
from bayesnoise._base.warnings import warn
from bayesnoise._core.tally import Estimate, has_rows
from bayesnoise._core.voting import wrong_and_right
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.fit import Fit

# Standard errors by which a pattern must exceed chance. Four keeps false alarms below 1 in 10,000.
_CLEAR = 4.0
_FEWEST_ROWS = 30
# A leader with this probability looks certain, and a paired test is judged at the same level.
_CERTAIN = 0.95
_MOST_RIVALS = 8
_REVERSED = (
    "The predictions look reversed: they give the opposite label more often than not. Check "
    "whether the two classes are swapped in them or in y."
)
_NEIGHBOURS, _MAX_COMPARED_ROWS = 5, 1000


def warn_about_fit(*solutions: Solution) -> None:
    """Run the checks that need no pass over the rows, unless the spectrum gives cause."""
    messages = []
    for solution in solutions:
        messages.append(
            collapsed_to_prior(solution)
            or _near_constant(solution)
            or overconfident_leader(solution)
        )
        messages.append(unreliable_estimate(solution))
    for text in dict.fromkeys(filter(None, messages)):
        warn(text)


def _near_constant(solution: Solution) -> str | None:
    if not has_rows(solution.tally):
        return None
    labels = solution.tally.labels
    rarer = min(labels.bits.mean(), 1 - labels.bits.mean())
    # A constant errs on just the rarer label's rows.
    if 0 < rarer <= 0.4 and abs(solution.fit.train_error / rarer - 1) < 0.5:
        return constant_winner(solution.training_mass, labels)
    return None


def warn_about_flips(mass: Floats, labels: Labels, rows: Any = None) -> None:
    """Check whether errors can be read as flips, given each label's mass on the training rows."""
    if message := reversed_classes(mass, labels) or constant_winner(mass, labels):
        warn(message)
        return
    for text in filter(None, (asymmetric_flips(mass, labels), poor_fit(mass, labels, rows))):
        warn(text)


def collapsed_to_prior(solution: Solution) -> str | None:
    """Notice a posterior that has learnt nothing, although much better hypotheses exist."""
    fit = solution.fit
    best = fit.spectrum.counts[0] / fit.spectrum.m
    if fit.kl > 0.01 or fit.train_error - best <= 0.05 or solution.is_point_mass:
        return None
    remedy = "Raise beta." if fit.name == "gibbs" else "Lower lam, or pass lam='auto'."
    if best >= 0.5:
        remedy = f"No hypothesis beats a coin. {_REVERSED}"
    return (
        f"The {fit.name} posterior has collapsed to the prior: its training error is "
        f"{fit.train_error:.3g}, where the best hypothesis has {best:.3g}. {remedy}"
    )


def overconfident_leader(solution: Solution) -> str | None:
    """Notice a model that takes nearly all the mass, though a rival may be as accurate.

    Where the true rule and a rival disagree, the rule is wrong only on flipped rows, so a small
    lead is strong evidence. Two imperfect models split such rows almost evenly, and the same lead
    is chance. So this fires if a sign test on those rows cannot tell the two apart, and the leader
    loses more of them than flips explain.
    """
    fit, listed = solution.fit, solution.tally.as_list()
    slot = int(np.argmax(fit.q))
    if listed is None or not has_rows(listed) or fit.spectrum.independence == "fitted":
        return None
    if solution.is_point_mass or fit.q[slot] < _CERTAIN:
        return None
    errors = int(fit.spectrum.counts[slot])
    behind = listed.errors - errors
    # Two models disagree on at most the sum of their errors, so a wider gap is always significant.
    close = (behind > 0) & (behind < 2 * np.sqrt(listed.errors + errors))
    rivals = np.flatnonzero(close & (listed.log_prior > -np.inf))
    if not len(rivals):
        return None
    rivals = rivals[np.argsort(behind[rivals], kind="stable")[:_MOST_RIVALS]]
    leader = listed.best_index(errors)
    picked = np.append(leader, rivals)[:, None] == np.arange(len(listed.errors))
    wrong = wrong_and_right(listed.weighted_mass(listed.rows, 1.0 * picked), listed.labels.bits)[0]
    lost = np.count_nonzero(wrong[0] > wrong[1:], axis=1)
    disputed = 2 * lost + behind[rivals]
    inconclusive = 2 * bdtr(lost, disputed, 0.5) > 1 - _CERTAIN
    imperfect = bdtrc(lost - 1, disputed, errors / fit.spectrum.m) < 1 - _CERTAIN
    if not (inconclusive & imperfect).any():
        return None
    j = int(np.argmax(inconclusive & imperfect))
    first, second = listed.hypothesis(leader), listed.hypothesis(int(rivals[j]))
    return (
        f"{first} leads with near certainty, but its accuracy cannot be told from that of "
        f"{second}: where they disagree, it wins {disputed[j] - lost[j]:,} rows and loses "
        f"{lost[j]:,}. The probability is that of being the true rule, given that one is. To pick "
        "the most accurate model, compare them on more rows. To predict, pass lam='auto'."
    )


def reversed_classes(mass: Floats, labels: Labels) -> str | None:
    """Notice a vote that is clearly worse than a coin on the rows of both labels."""
    errors = wrong_and_right(mass, labels.bits)[0]
    sides = errors[labels.bits], errors[~labels.bits]
    if errors.mean() < 0.5 + 1 / np.sqrt(len(errors)):
        return None
    return _REVERSED if all(side.mean() > 0.5 for side in sides if len(side)) else None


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
    if mass.sum() > 0.01:
        return mass[0] > mass.sum() / 2 and _cost_of_an_error(fit, slots[:2]) > estimate.coldest
    # A small share is itself an estimate, which one missed wedge would overturn under a rule that
    # charges a factor of 10 m for an error. Plain Bayes never does.
    mode = int(np.argmax(fit.q))
    if fit.spectrum.counts[mode] == 0 or mode + 1 == len(fit.q):
        return False
    return _cost_of_an_error(fit, [mode, mode + 1]) > np.log(10 * own.m)


def _cost_of_an_error(fit: Fit, slots: Ints | list[int]) -> float:
    """Return the nats by which the rule's weight falls for each error, between two counts."""
    return float(-np.diff(fit.log_density[slots])[0] / np.diff(fit.spectrum.counts[slots])[0])


def constant_winner(mass: Floats, labels: Labels) -> str | None:
    """Notice a vote that gives almost none of the rarer label's rows that label."""
    rarer = int(labels.bits.mean() < 0.5)
    rare_rows = np.count_nonzero(labels.bits == rarer)
    defended = labels.bits[mass[:, rarer] > 0.49] == rarer
    # A small region that is as clean as the rest is a rare class, rightly found.
    found = len(defended) >= _FEWEST_ROWS and 1 - defended.mean() < 2 * rare_rows / len(mass)
    if len(mass) < _FEWEST_ROWS or rare_rows == 0 or len(defended) > 0.2 * rare_rows or found:
        return None
    return (
        "A constant hypothesis, or nearly one, has won: almost all of the "
        f"{rare_rows} rows labelled {some(labels.classes[[rarer]])} look flipped. More likely that "
        "label is rare and the classes overlap, so do not read the errors as label noise."
    )


def asymmetric_flips(mass: Floats, labels: Labels) -> str | None:
    """Notice that one true class is flipped far more often than the other."""
    sizes = mass.sum(axis=0)
    flipped = np.array([mass[labels.bits, 0].sum(), mass[~labels.bits, 1].sum()])
    if sizes.min() < _FEWEST_ROWS / 2:
        return None
    rates, pooled = flipped / sizes, flipped.sum() / len(mass)
    gap, error = np.ptp(rates), np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    if gap < max(0.1, _CLEAR * error) or rates.max() < 3 * rates.min():
        return None
    return (
        f"The noise is not symmetric: {rates[0]:.0%} of the true {some(labels.classes[:1])} rows "
        f"look flipped, but {rates[1]:.0%} of the true {some(labels.classes[1:])} rows. One rate "
        "describes neither. See class_conditional."
    )


def poor_fit(mass: Floats, labels: Labels, rows: Any) -> str | None:
    """Notice errors that are too many, or too close together, to be independent flips."""
    errors = wrong_and_right(mass, labels.bits)[0]
    if len(errors) < _FEWEST_ROWS:
        return None
    if isinstance(rows, Table) and _errors_cluster(errors, rows):
        sign = "its errors cluster in the features, which independent flips would not"
    elif errors.mean() > 0.38:
        sign = f"it errs on {errors.mean():.0%} of the rows"
    else:
        return None
    return (
        f"The class fits poorly: {sign}. Much of the noise is probably the class's own error. "
        "Try a richer class."
    )


def _errors_cluster(errors: Floats, rows: Table) -> bool:
    chosen = np.arange(len(errors))
    if len(errors) > _MAX_COMPARED_ROWS:
        chosen = np.random.default_rng(0).choice(chosen, _MAX_COMPARED_ROWS, replace=False)
    errors = errors[chosen] - errors[chosen].mean()
    if errors @ errors < 5:
        return False
    nearest = np.argpartition(_distances(rows.take(chosen)), _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    # Moran's I: 0 for independent flips, and 1 where the features decide who errs.
    correlation = errors @ errors[nearest].mean(axis=1) / (errors @ errors)
    return bool(correlation > max(1 / 3, _CLEAR * np.sqrt(2 / (_NEIGHBOURS * len(errors)))))


def _distances(rows: Table) -> Floats:
    # A trace of noise breaks ties between equal rows, which would all share the same neighbours.
    distances = np.random.default_rng(0).random((len(rows), len(rows)), np.float32) * 1e-4
    for field, values in zip(rows.schema.fields, rows.columns, strict=True):
        if field.kind == "category":
            distances += np.float32(0.5) * (values[:, None] != values)
        else:
            ranks = (np.searchsorted(np.sort(values), values) / len(values)).astype(np.float32)
            distances += np.abs(ranks[:, None] - ranks)
    np.fill_diagonal(distances, np.inf)
    return distances.astype(float)
