"""How noisy the labels are: the posterior of the flip rate eta, with h summed out.

By equation (12), its density on [0, 1/2] is proportional to

    P(eta) * sum over k of w(k) eta^k (1 - eta)^(m - k).

That is a mixture over k, with the weights q(k) of full Bayes at lambda = 1. So its mean and its
distribution function are averages over k, and the interval's ends are roots of the latter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scipy.special import expit

from bayesnoise._base.checks import check_number
from bayesnoise._base.display import Summarised
from bayesnoise._base.warnings import warn
from bayesnoise._core.noise.density import check_noise
from bayesnoise._core.tally import Tally, check_tally, has_rows
from bayesnoise._posterior.diagnostics import unreliable_estimate
from bayesnoise._posterior.flip_checks import warn_about_flips
from bayesnoise._posterior.solution import Solution
from bayesnoise._rules.full_bayes import FullBayes

# The ends of the interval are found to this accuracy in logit(eta), as fine as the integrals allow.
_TOLERANCE = 1e-11


@dataclass(frozen=True, repr=False)
class NoiseRate(Summarised):
    """The posterior mean of a rate of wrong labels, with a central credible interval.

    Attributes
    ----------
    mean : float
        The posterior mean, as a share of the rows from 0 to 1.
    lower, upper : float
        The ends of the credible interval. The posterior has equal mass beyond each.
    prob : float
        The posterior probability that the rate lies in the interval.
    exact : bool
        False if the posterior is an estimate, as it is on `HalfSpaces`.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> rate = bn.noise_rate(bn.tally_errors([10], m=100), prob=0.9)
    >>> round(rate.mean, 3), round(rate.lower, 3), round(rate.upper, 3)
    (0.108, 0.062, 0.162)
    """

    mean: float
    lower: float
    upper: float
    prob: float
    exact: bool = True

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        interval = (f"{100 * self.prob:g}% interval", f"{self.lower:.3g} to {self.upper:.3g}")
        title = "Noise rate" if self.exact else "Noise rate (an estimate)"
        return title, [("mean", self.mean), interval]


def noise_rate(tally: Tally, *, prob: float = 0.95, noise: Any = None) -> NoiseRate:
    """Return the posterior mean and central credible interval of the flip rate eta in [0, 1/2].

    The density is P(eta) times the sum over k of w(k) eta^k (1 - eta)^(m - k), from equation (12).
    Lambda is always 1 here, since at any other value eta is a temperature.

    The model counts every error of the class as a flip, class overlap included. And it cannot see
    wrong labels that follow the features. So on real data this is not the share of wrong labels,
    which may lie on either side of it. For that share, check some rows with `label_noise`.

    Parameters
    ----------
    tally : Tally
        From a class's ``tally`` method, or from `tally_errors`.
    prob : float
        The probability of the credible interval.
    noise : frozen scipy.stats distribution, optional
        The prior on eta, which is uniform by default.

    Returns
    -------
    NoiseRate
        With ``mean``, ``lower``, ``upper``, ``prob`` and ``exact``.

    Warns
    -----
    BayesNoiseWarning
        If the errors do not look like symmetric, independent flips.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> bn.noise_rate(bn.tally_errors([10], m=100))
    Noise rate
      mean          0.1078
      95% interval  0.0556 to 0.175
    """
    prob = check_number("prob", prob, 0, 1, strict=True)
    spectrum = check_tally(tally).spectrum
    fit = FullBayes(spectrum, 1.0, noise=check_noise(noise, "half"))
    if fit.prior.known is not None:
        raise ValueError("noise is a known rate, so there is no rate to estimate. Give a prior.")
    solution = Solution(tally, fit, 1.0)
    if has_rows(tally):
        warn_about_flips(solution.training_mass, tally.labels, tally.rows)
    message = unreliable_estimate(solution)
    if message:
        warn(message)

    below = fit.prior.distribution_function(spectrum.counts[fit.bulk], fit.q[fit.bulk])
    lower = _quantile(below, (1 - prob) / 2, fit.logit_eta)
    upper = _quantile(below, (1 + prob) / 2, fit.logit_eta)
    return NoiseRate(fit.eta, lower, upper, prob, spectrum.exact)


def _quantile(below: Callable[[float], float], level: float, centre: float) -> float:
    """Return the eta at which the distribution function of logit(eta) reaches `level`."""
    from scipy.optimize import brentq

    if below(0.0) <= level:
        return 0.5
    low = centre - 1
    while below(low) > level:
        low *= 2
    theta = brentq(lambda theta: below(theta) - level, low, 0.0, xtol=_TOLERANCE)
    return float(expit(theta))
