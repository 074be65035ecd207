"""The rules as users call them: a tally in, a posterior out."""

from functools import partial
from typing import Any, Literal

from bayesnoise._base.checks import check_choice, check_number, check_support
from bayesnoise._base.types import Lambda, Support
from bayesnoise._core.noise.density import check_noise
from bayesnoise._core.tally import Tally, check_tally
from bayesnoise._posterior.diagnostics import warn_about_fit
from bayesnoise._posterior.posterior import Posterior
from bayesnoise._posterior.tuning import Rule, solve
from bayesnoise._rules.empirical_bayes import EmpiricalBayes
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise._rules.gibbs import Gibbs
from bayesnoise._rules.mdl import MDL, Code
from bayesnoise._rules.profile import Profile


def full_bayes(
    tally: Tally, *, lam: Lambda = 1.0, noise: Any = None, support: Support = "half"
) -> Posterior:
    """Return the full Bayes posterior, with eta integrated out (equation 15).

    For a hypothesis with k errors on m rows,

        Q(h) is proportional to prior(h) * integral of eta^k (1 - eta)^(m - k) P(eta) d eta,

    where P is P_lambda(eta) = ((1 - eta)^lambda + eta^lambda)^(-m / lambda) of Theorem 4.3, times
    the density of `noise`. At lambda = 1, P_lambda is uniform.

    Parameters
    ----------
    tally : Tally
        From a class's ``tally`` method, or from `tally_errors`.
    lam : float, "sqrt", "auto" or callable
        The weight of the prior over hypotheses, in [0, inf]. ``"sqrt"`` is sqrt(m), and a function
        receives m. ``"auto"`` takes the best leave-one-out log score among the default values of
        `lambda_path`.
    noise : frozen scipy.stats distribution or float, optional
        A fixed prior on eta, cut to the support, or a known rate.
    support : {"half", "full"}
        Whether eta lies in [0, 1/2] or, as the paper is written, in [0, 1]. On the latter a
        hypothesis weighs as much as its negation.

    Returns
    -------
    Posterior

    Warns
    -----
    BayesNoiseWarning
        If the posterior has collapsed to the prior, a constant hypothesis has won, a leader
        only looks certain, or an estimated spectrum is unreliable. All rules check this.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> post = bn.full_bayes(bn.tally_errors([1, 1, 3, 7], m=8))
    >>> post.probabilities.round(4).tolist(), round(post.eta, 4)
    ([0.4698, 0.4698, 0.0511, 0.0094], 0.2024)
    """
    support = check_support(support)
    rule = partial(FullBayes, support=support, noise=check_noise(noise, support))
    return _posterior(tally, rule, lam)


def empirical_bayes(
    tally: Tally,
    *,
    lam: Lambda = 1.0,
    noise: Any = None,
    support: Support = "half",
    constrained: bool = False,
) -> Posterior:
    """Return the posterior of h at the most probable eta (equation 3, Theorems 4.1 to 4.3).

    Q(h) is proportional to prior(h) (eta / (1 - eta))^k, at the eta that maximises P(S | eta)
    P(eta). Without `noise`, this Q minimises m H(L_S(Q)) + lambda KL(Q || prior). The maximum is
    the global one, and `Posterior.fixed_points` lists the others.

    Parameters
    ----------
    tally, lam, noise, support
        As in `full_bayes`. With ``lam="auto"``, eta is held fixed as rows are left out.
    constrained : bool
        Solve equation (3) as written, with L_S(Q) <= 1/2 in place of a support. This differs from
        the default only if the prior's own training error exceeds 1/2.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import bayesnoise as bn
    >>> post = bn.empirical_bayes(bn.tally_errors([1, 4], m=9, prior=[0.05, 0.95]))
    >>> [(round(point.eta, 3), point.is_maximum) for point in post.fixed_points]
    [(0.132, True), (0.386, True), (0.254, False)]
    """
    support = check_support(support)
    constrained = _check_constrained(constrained)
    if constrained and noise is not None:
        raise ValueError(
            "constrained=True solves equation (3), which has no noise prior. Drop one."
        )
    rule = partial(
        EmpiricalBayes,
        support="half" if constrained else support,
        noise=check_noise(noise, support),
        constrained=constrained,
    )
    return _posterior(tally, rule, lam)


def profile(
    tally: Tally, *, lam: Lambda = 1.0, support: Support = "half", constrained: bool = False
) -> Posterior:
    """Return the profile posterior, with eta maximised for each hypothesis (equation 14).

    Q(h) is proportional to prior(h) exp(-(m / lambda) H(k / m)), with the entropy H in nats. On the
    half support, k / m is capped at 1/2.

    Parameters
    ----------
    tally, lam, support
        As in `full_bayes`.
    constrained : bool
        Solve equation (13) as written, with L_S(Q) <= 1/2 in place of a support.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.tally_errors([2, 9], m=10)
    >>> options = [{}, {"constrained": True}, {"support": "full"}]
    >>> [round(float(bn.profile(tally, **each).probabilities[0]), 3) for each in options]
    [0.873, 0.571, 0.148]
    """
    support = check_support(support)
    constrained = _check_constrained(constrained)
    rule = partial(Profile, support="full" if constrained else support, constrained=constrained)
    return _posterior(tally, rule, lam)


def mdl(
    tally: Tally, *, lam: Lambda = 1.0, code: Code = "entropy", support: Support = "half"
) -> Posterior:
    """Return all mass on the hypothesis with the shortest two-part code (equation 1).

    It minimises m H(k / m) + lambda log(1 / prior(h)). Ties go to the fewest errors, and then to
    the lowest index. The prior must be discrete.

    Parameters
    ----------
    tally, lam, support
        As in `full_bayes`.
    code : {"entropy", "binomial"}
        Whether the errors cost m H(k / m) or log C(m, k). The two can choose differently.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.tally_errors([0, 1], m=2, prior=[0.25, 0.75])
    >>> bn.mdl(tally).probabilities.tolist(), bn.mdl(tally, code="binomial").probabilities.tolist()
    ([1.0, 0.0], [0.0, 1.0])
    """
    check_choice("code", code, ("entropy", "binomial"))
    rule = partial(MDL, support=check_support(support), code=code)
    return _posterior(tally, rule, lam)


def gibbs(
    tally: Tally, *, beta: float | Literal["bound"] = "bound", delta: float = 0.05
) -> Posterior:
    """Return the standard PAC-Bayes posterior, which is linear in the training error.

    Q(h) is proportional to prior(h) exp(-beta k / m), and minimises beta L_S(Q) + KL(Q || prior),
    with KL in nats. Section 8 of the paper leaves its relation to equation (3) open. It has the
    form (11), and is self-consistent at

        lambda = (m / beta) log((1 - L_S(Q)) / L_S(Q)),

    which `Posterior.lam` reports, or NaN if L_S(Q) >= 1/2. At that lambda it is one of the fixed
    points of `empirical_bayes`, though not always the best.

    Parameters
    ----------
    tally : Tally
        As in `full_bayes`.
    beta : float or "bound"
        The inverse temperature in [0, inf], or the one that minimises `bounds.maurer`.
    delta : float
        The confidence parameter of that bound.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.tally_errors([10, 14, 30], m=100)
    >>> post = bn.gibbs(tally, beta=50)
    >>> round(post.lam, 2), round(bn.empirical_bayes(tally, lam=post.lam).beta, 6)
    (4.29, 50.0)
    """
    if isinstance(beta, str):
        check_choice("beta, unless a number,", beta, ("bound",))
        given = None
    else:
        given = check_number("beta", beta, 0)
    delta = check_number("delta", delta, 0, 1, strict=True)
    return _posterior(tally, partial(Gibbs, beta=given, delta=delta), lam=1.0)


def rules(tally: Tally, noise: Any, support: Support) -> dict[str, Rule]:
    """Return the paper's rules that apply. The noise prior goes to the two that take one."""
    noise = check_noise(noise, check_support(support))
    by_name: dict[str, Rule] = {
        "full_bayes": partial(FullBayes, support=support, noise=noise),
        "empirical_bayes": partial(EmpiricalBayes, support=support, noise=noise),
        "profile": partial(Profile, support=support),
    }
    if check_tally(tally).spectrum.discrete:
        by_name["mdl"] = partial(MDL, support=support)
    return by_name


def _posterior(tally: Tally, rule: Rule, lam: Lambda) -> Posterior:
    solution = solve(tally, rule, lam)
    warn_about_fit(solution)
    return Posterior(solution)


def _check_constrained(constrained: bool) -> bool:
    return check_choice("constrained", constrained, (False, True))
