"""Certificates: what error a posterior can promise, and what the promise rests on.

For any loss in [0, 1] on m independent rows, Maurer's inequality says that with probability
1 - delta, for every Q at once,

    kl(training loss || true loss) <= (n KL(Q || prior) + ln(2 sqrt(m) / delta)) / m,

where the loss depends on n independent draws from Q. This sharpens equation (18). With W the share
of Q that errs on a row, it is applied to three losses, and delta is split between them in advance:

    loss                            n   share of delta   gives a bound on the vote's error of
    Gibbs error, W                  1   1/2              twice it
    tandem loss, W^2                2   1/4              four times it
    disagreement, 2 W (1 - W)       2   1/4              the C-bound, with the Gibbs error

Every number in a certificate is a consequence of those three events, so all hold together, and
taking the best of the three bounds on the vote costs nothing more.

A single hypothesis also has the exact binomial bound. Maurer's constant 2 sqrt(m) is larger than it
need be, so his three events leave about a third of delta unspent, and that part pays for a fourth.
All the certificates of one tally therefore still hold together.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesnoise._base.checks import check_number
from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Floats
from bayesnoise._core.tally import Tally
from bayesnoise._rules.fit import Fit
from bayesnoise.bounds._arguments import rate
from bayesnoise.bounds._divergence import lower, upper
from bayesnoise.bounds._pac_bayes import maurer_budget
from bayesnoise.bounds._union import binomial_tail
from bayesnoise.bounds._vote import cantelli

# A printed bound has this many decimals.
_DECIMALS = 4

_INDEPENDENT_ROWS = "the rows are independent draws from the distribution of new rows"
_INDEPENDENT_GROUPS = "the groups are independent, and a new row is a random one of a new group"
_PRIOR_ASSUMPTIONS = {
    "fixed": "the prior was fixed without these rows",
    "promised": "your promise that the hypotheses and their prior never saw these rows",
}


@dataclass(frozen=True, repr=False)
class Certificate(Summarised):
    """Upper bounds on a posterior's error on new rows, which all hold with probability 1 - delta.

    Attributes
    ----------
    gibbs : float
        Bounds the error, on noisy labels, of a hypothesis drawn from the posterior.
    vote : float
        Bounds the error, on noisy labels, of the majority vote.
    vote_method : {"first-order", "tandem", "C-bound", "one hypothesis"}
        The bound that gave `vote`.
    clean_gibbs, clean_vote : float or None
        The same two on the labels before any flips. None unless `least_noise` was stated.
    least_noise : float or None
        The stated lower limit on the flip rate, which must be the same on every row.
    delta : float
        The probability, over the training rows, that any of the bounds fails.
    train_error, kl : float
        The Gibbs training error, and KL(posterior || prior) in nats.
    m : int
        The number of rows.
    assumptions : tuple of str
        What the bounds rest on.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> post = bn.full_bayes(bn.tally_errors([100, 300], m=1_000))
    >>> certificate = post.certificate(least_noise=0.08)
    >>> round(certificate.gibbs, 3), round(certificate.clean_gibbs, 3)
    (0.142, 0.073)
    """

    gibbs: float
    vote: float
    vote_method: str
    clean_gibbs: float | None
    clean_vote: float | None
    least_noise: float | None
    delta: float
    train_error: float
    kl: float
    m: int
    assumptions: tuple[str, ...]

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        facts: list[tuple[str, Any]] = [
            ("Gibbs error", _at_most(self.gibbs)),
            ("vote's error", f"{_at_most(self.vote)} ({self.vote_method})"),
        ]
        if self.clean_gibbs is not None and self.clean_vote is not None:
            facts += [
                ("clean Gibbs error", _at_most(self.clean_gibbs)),
                ("vote's clean error", _at_most(self.clean_vote)),
            ]
        evidence = f"{self.m:,} rows, training error {self.train_error:.4g}, KL {self.kl:.4g} nats"
        facts += [("from", evidence), ("rests on", "\n".join(self.assumptions))]
        return f"Certificate (fails with probability at most {self.delta:g})", facts


def _at_most(bound: float) -> str:
    """Round up, so that the printed number is a bound too."""
    scale = 10**_DECIMALS
    return f"at most {np.ceil(bound * scale) / scale:.{_DECIMALS}f}"


def refusal(tally: Tally) -> str | None:
    """Return why no certificate is valid for this tally and how to get one, or None if one is."""
    spectrum = tally.spectrum
    reasons = []
    if not spectrum.exact:
        reasons.append(
            "The spectrum is an estimate, so the training error and KL are too. For a certificate, "
            "use a class that is counted exactly, or draw hypotheses on separate pilot rows and "
            "tally them on the rest with Predictors."
        )
    if spectrum.independence == "fitted":
        remedy = spectrum.remedy or "Fix the class and its prior on separate pilot rows."
        reasons.append(f"The prior has seen the rows, which voids every PAC-Bayes bound. {remedy}")
    return " ".join(["No certificate is valid.", *reasons]) if reasons else None


def certify(
    tally: Tally,
    train_error: float,
    kl: float,
    row_errors: Floats | None,
    *,
    delta: float = 0.05,
    least_noise: float | None = None,
    point_mass: bool = False,
) -> Certificate:
    """Certify a posterior with this Gibbs training error and this KL, in nats.

    `row_errors` holds Q(h errs on row i) for each training row. Without it only the first-order
    bound on the vote is available, and the Gibbs error gets all of delta. The vote of a
    `point_mass` is its one hypothesis, so the Gibbs bound holds for it.
    """
    delta = check_number("delta", delta, 0, 1, strict=True)
    reason = refusal(tally)
    if reason is not None:
        raise ValueError(reason)
    m = tally.spectrum.m
    gibbs, votes = _noisy_bounds(rate("train_error", train_error), kl, m, row_errors, delta)
    if point_mass:
        unspent = delta * _unspent_share(m)
        if unspent > 0:
            gibbs = min(gibbs, _binomial_bound(train_error, kl, m, unspent))
        votes = {"one hypothesis": gibbs}
    assumptions = [_INDEPENDENT_ROWS, _PRIOR_ASSUMPTIONS[tally.spectrum.independence]]
    return _assemble(gibbs, votes, train_error, kl, m, assumptions, delta, least_noise)


def certify_choice(
    fit: Fit, *, grouped: bool, delta: float, least_noise: float | None
) -> Certificate:
    """Certify MDL's one hypothesis by the binomial tail, with all of delta.

    The caller answers for having fixed the prior without the rows. If `grouped`, each of them was
    drawn from a different group.
    """
    delta = check_number("delta", delta, 0, 1, strict=True)
    m = fit.spectrum.m
    bound = _binomial_bound(fit.train_error, fit.kl, m, delta)
    independence = _INDEPENDENT_GROUPS if grouped else _INDEPENDENT_ROWS
    assumptions = [independence, _PRIOR_ASSUMPTIONS["fixed"]]
    votes = {"one hypothesis": bound}
    return _assemble(bound, votes, fit.train_error, fit.kl, m, assumptions, delta, least_noise)


def _binomial_bound(train_error: float, kl: float, m: int, delta: float) -> float:
    """Bound the error of one hypothesis, whose KL is its description length -ln prior(h)."""
    errors = round(train_error * m)
    return float(binomial_tail(errors, m, length=kl, delta=delta))


def _unspent_share(m: int) -> float:
    """Return a share of delta that Maurer's inequality does not need.

    It rests on E exp(m kl) <= 2 sqrt(m), and his Theorem 1 shows that this expectation is at most
    exp(1 / (12 m)) sqrt(pi m / 2) + 2 ("A Note on the PAC Bayesian Theorem", 2004).
    """
    needed = np.exp(1 / (12 * m)) * np.sqrt(np.pi * m / 2) + 2
    return float(1 - needed / (2 * np.sqrt(m)))


def _assemble(
    gibbs: float,
    votes: dict[str, float],
    train_error: float,
    kl: float,
    m: int,
    assumptions: list[str],
    delta: float,
    least_noise: float | None,
) -> Certificate:
    """Take the least of the bounds on the vote, and add the bounds on clean labels."""
    method = min(votes, key=lambda name: min(votes[name], 1.0))
    vote = min(votes[method], 1.0)
    clean_gibbs = None
    clean_vote = None
    if least_noise is not None:
        least_noise = _check_least_noise(least_noise, min(gibbs, vote))
        clean_gibbs = _clean(gibbs, least_noise)
        # The first-order bound holds on clean labels too, where it does not double the flips.
        clean_vote = min(_clean(vote, least_noise), 2 * clean_gibbs)
        assumptions.append(
            f"for clean errors, every row has the same flip rate, from {least_noise:g} to below "
            "1/2: an average rate will not do"
        )
    return Certificate(
        gibbs=gibbs,
        vote=vote,
        vote_method=method,
        clean_gibbs=clean_gibbs,
        clean_vote=clean_vote,
        least_noise=least_noise,
        delta=delta,
        train_error=float(train_error),
        kl=max(float(kl), 0.0),
        m=m,
        assumptions=tuple(assumptions),
    )


def _noisy_bounds(
    train_error: Floats, kl: float, m: int, row_errors: Floats | None, delta: float
) -> tuple[float, dict[str, float]]:
    """Return the bound on the Gibbs error, and each available bound on the vote's."""
    if row_errors is None:
        gibbs = float(upper(train_error, maurer_budget(kl, m, delta)))
        return gibbs, {"first-order": 2 * gibbs}
    wrong = rate("row_errors", row_errors)
    train_tandem = np.array(np.mean(wrong**2))
    train_disagreement = np.array(np.mean(2 * wrong * (1 - wrong)))
    budget_of_one = maurer_budget(kl, m, delta / 2)
    budget_of_pair = maurer_budget(kl, m, delta / 4, draws=2)
    gibbs_error = upper(train_error, budget_of_one)
    tandem_loss = upper(train_tandem, budget_of_pair)
    disagreement = lower(train_disagreement, budget_of_pair)
    return float(gibbs_error), {
        "first-order": float(2 * gibbs_error),
        "tandem": float(4 * tandem_loss),
        "C-bound": float(cantelli(gibbs_error, disagreement)),
    }


def _check_least_noise(least_noise: float, noisy_bound: float) -> float:
    least = check_number("least_noise", least_noise, 0, 0.5)
    if least == 0.5:
        raise ValueError("least_noise must be below 1/2, at which the labels say nothing.")
    if least > noisy_bound:
        raise ValueError(
            f"least_noise = {least:g} contradicts the data: no classifier errs less often than the "
            f"labels flip, and this one's error is {_at_most(noisy_bound)}. State a lower rate."
        )
    return least


def _clean(noisy: float, least_noise: float) -> float:
    """Invert noisy = eta + (1 - 2 eta) clean at the worst eta in [least_noise, 1/2).

    Above 1/2 the worst eta is a large one, at which the clean error can be 1.
    """
    if noisy > 0.5:
        return 1.0
    return (noisy - least_noise) / (1 - 2 * least_noise)
