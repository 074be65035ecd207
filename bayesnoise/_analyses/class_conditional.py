"""The exact posterior when each class has a flip rate of its own.

A clean first label becomes the second with probability eta0, and a clean second label becomes the
first with probability eta1. Suppose that h gives the first label to n0 rows, of which f0 are
labelled otherwise, and the second to n1 rows, of which f1 are. Then equation (12) becomes

    P(S | h, eta0, eta1) = eta0^f0 (1 - eta0)^(n0 - f0) eta1^f1 (1 - eta1)^(n1 - f1)

so that Beta priors are conjugate. The negation of h, with rates 1 - eta1 and 1 - eta0, explains the
labels just as well. Requiring that the mean of the rates is at most 1/2 tells the two apart.

So each hypothesis has a *table* (f0, n0 - f0, f1, n1 - f1). Added to the priors' four *shapes*, it
gives those of the two rates' posterior given h. The likelihood of h, with the rates integrated out,
is the product of two Beta functions at those shapes, times the chance that the rates meet the
requirement. `beta_pair` has that chance, and the rates' moments and draws under it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaln

from bayesnoise._base.checks import check_count, check_support
from bayesnoise._base.numerics import NEGLIGIBLE, frozen, log_normalise, log_sum
from bayesnoise._base.types import Floats, Ints, Seed, Support, TableLike
from bayesnoise._core.noise import beta_pair
from bayesnoise._core.tally import Hypothesis, ListedTally, Tally, check_tally, need_rows
from bayesnoise._core.voting import Voter, normalised, wrong_and_right
from bayesnoise._inputs.labels import Labels
from bayesnoise._posterior.solution import check_draws
from bayesnoise._posterior.summaries import LEADER_PROBABILITY, largest

if TYPE_CHECKING:
    import pandas as pd

# Past this sum of shapes, rounding in the Beta functions moves probabilities in their fourth digit.
_MAX_SHAPES = 1e11
# The series of all the hypotheses may have this many terms, which take some seconds.
_MAX_TERMS = 3e8


@dataclass(frozen=True, eq=False, repr=False)
class ClassConditional(Voter):
    """The posterior of h and of the two flip rates. `class_conditional` makes it.

    Attributes
    ----------
    tally : ListedTally
        The hypotheses and the training rows.
    log_probabilities : ndarray
        log Q(h), in the order of the list.
    rates, rates_sd : ndarray of shape (2,)
        The posterior mean and standard deviation of the rate at which a clean first label is
        flipped, and of that for the second.
    log_evidence : float
        log P(S) in nats, on the scale of ``full_bayes(tally).log_evidence``.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> tally = bn.Stumps().tally([[1], [2], [3], [4], [5], [6]], [0, 0, 0, 1, 1, 1])
    >>> bn.class_conditional(tally).predict([[0], [9]]).tolist()
    [0, 1]
    """

    tally: ListedTally
    log_probabilities: Floats
    rates: Floats
    rates_sd: Floats
    log_evidence: float
    # The prior's shapes are (4, 1). Each hypothesis has a column of shapes, and one of mean rates.
    _prior_shapes: Floats = field(kw_only=True)
    _shapes: Floats = field(kw_only=True)
    _rates_given_h: Floats = field(kw_only=True)
    _restricted: bool = field(kw_only=True)

    @property
    def probabilities(self) -> Floats:
        """Q(h), in the order of the list."""
        return np.exp(self.log_probabilities)

    def top(self, n: int = 5) -> pd.DataFrame:
        """Return the `n` likeliest hypotheses, each with its errors and its own mean rates."""
        import pandas as pd

        order = largest(self.log_probabilities, check_count("n", n))
        (eta0, eta1), _ = beta_pair.moments(self._shapes[:, order], restricted=self._restricted)
        columns = {
            "hypothesis": self.tally.hypotheses(order),
            "probability": self.probabilities[order],
            "errors": self.tally.errors[order],
            "eta0": eta0,
            "eta1": eta1,
        }
        return pd.DataFrame(columns, index=order)

    def draws(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Return `n` exact, independent draws of h's position in the list, eta0 and eta1."""
        import pandas as pd

        h, rates = self._draw(check_count("n", n), np.random.default_rng(rng))
        return pd.DataFrame({"h": h, "eta0": rates[:, 0], "eta1": rates[:, 1]})

    def sample(self, n: int = 1, *, rng: Seed = None) -> list[Hypothesis]:
        """Draw `n` independent hypotheses from Q. Each is callable, and prints readably."""
        positions = self._draw_indices(check_count("n", n, 0), rng)
        return self.tally.hypotheses(positions)

    def predict_proba(self, X: TableLike) -> Floats:
        """Return the probabilities of each row's noisy label, with shape (n, 2)."""
        eta0, eta1 = self._rates_given_h
        weights = self.probabilities * np.array([eta0, eta1, 1 - eta0, 1 - eta1])
        flipped0, flipped1, kept0, kept1 = self.tally.weighted_mass(X, weights)
        # A label is seen if h gives it and it is kept, or h gives the other and that is flipped.
        first = kept0[:, 0] + flipped1[:, 1]
        second = flipped0[:, 0] + kept1[:, 1]
        return normalised(np.column_stack([first, second]))

    def flip_probability(self) -> Floats:
        """Return, for each training row, the probability that its label was flipped."""
        mass = normalised(self._label_mass(self.tally.rows))
        wrong, _ = wrong_and_right(mass, self.tally.labels.bits)
        return wrong

    def to_arviz(
        self,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        log_likelihood: bool | None = None,
        posterior_predictive: bool | None = None,
    ) -> Any:
        """Return independent draws of `h`, `errors`, `eta0` and `eta1`, as ArviZ data.

        The arguments are those of `Posterior.to_arviz`. Every draw's log-likelihood is the exact
        log P(y_i | other rows) in nats, so that ``az.compare`` can rank this against one rate.
        The group ``log_prior`` serves ArviZ's prior sensitivity.

        Examples
        --------
        >>> import bayesnoise as bn
        >>> tally = bn.Stumps().tally([[x] for x in range(20)], [0] * 10 + [1] * 10)
        >>> bn.class_conditional(tally).to_arviz(draws=50, rng=0).posterior["eta0"].shape
        (4, 50)
        """
        from bayesnoise._base.arviz import pack
        from bayesnoise._posterior.export import pointwise, stored

        shape = (check_count("chains", chains), check_count("draws", draws))
        size = shape[0] * shape[1]
        wanted = stored.Contents.within_limits(
            self.tally, size, log_likelihood, posterior_predictive, prior=False
        )
        generator = np.random.default_rng(rng)
        h, rates = self._draw(size, generator)
        eta0 = rates[:, 0].reshape(shape)
        eta1 = rates[:, 1].reshape(shape)
        errors = self.tally.errors[h].astype(np.int64).reshape(shape)

        arrays: stored.Arrays = {
            "posterior": {"eta0": eta0, "eta1": eta1, "errors": errors, "h": h.reshape(shape)},
            "log_prior": {
                "rates": pointwise.untied(self._log_prior_of(rates).reshape(shape)),
                "h": pointwise.untied(self.tally.log_prior[h].reshape(shape)),
            },
        }
        if wanted.log_likelihood:
            arrays["log_likelihood"] = {"y": pointwise.in_every_draw(self._leave_one_out(), shape)}
        if wanted.posterior_predictive:
            clean = stored.clean_labels_at(self.tally, h)
            labels = stored.flip(clean, rates, generator)
            arrays["posterior_predictive"] = {"y": labels.reshape(*shape, -1)}
        facts = {
            "sampler": "independent",
            "rule": "class_conditional",
            "support": "half" if self._restricted else "full",
        }
        return pack(stored.tally_groups(self.tally, arrays, facts))

    def _leave_one_out(self) -> Floats:
        """Return log P(y_i | other rows).

        Its inverse is the posterior mean, over h, of the factor by which h's integral over the
        rates grows when row i leaves its cell of h's table.
        """
        bulk = self.log_probabilities > self.log_probabilities.max() - NEGLIGIBLE
        table = _table(self.tally)
        weights = np.zeros(table.shape)
        for cell in range(4):
            kept = bulk & (table[cell] > 0)
            whole = self._shapes[:, kept]
            less = whole.copy()
            less[cell] -= 1
            gain = _log_integral(less, self._restricted) - _log_integral(whole, self._restricted)
            weights[cell, kept] = np.exp(self.log_probabilities[kept] + gain)
        wrong0, right0, wrong1, right1 = self.tally.weighted_mass(self.tally.rows, weights)
        # A row's cell follows from its own label and the label that h gives it.
        if_second = wrong0[:, 0] + right1[:, 1]
        if_first = right0[:, 0] + wrong1[:, 1]
        return -np.log(np.where(self.tally.labels.bits, if_second, if_first))

    def _log_prior_of(self, rates: Floats) -> Floats:
        """Return the joint log prior density of each pair of rates, given with shape (n, 2)."""
        # A rate that was rounded to 0 or 1 would have a log density that is infinite.
        inside = np.clip(rates.T, np.nextafter(0, 1), np.nextafter(1, 0))
        a = self._prior_shapes[[0, 2]]
        b = self._prior_shapes[[1, 3]]
        log_kernel = (a - 1) * np.log(inside) + (b - 1) * np.log1p(-inside)
        return log_kernel.sum(axis=0) - _log_integral(self._prior_shapes, self._restricted)

    def _draw(self, size: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Draw positions in the list, and for each its two rates, with shape (size, 2)."""
        h = self._draw_indices(size, rng)
        return h, beta_pair.draw(self._shapes[:, h], rng, restricted=self._restricted)

    def _draw_indices(self, size: int, rng: Seed) -> Ints:
        generator = np.random.default_rng(rng)
        return generator.choice(len(self.tally.errors), check_draws(size), p=self.probabilities)

    def _label_mass(self, X: TableLike) -> Floats:
        return self.tally.weighted_mass(X, self.probabilities[None])[0]

    @property
    def _labels(self) -> Labels:
        return self.tally.labels

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        first, second = self.tally.labels.classes.tolist()
        rates = [f"{m:.3f} (sd {sd:.3f})" for m, sd in zip(self.rates, self.rates_sd, strict=True)]
        leader = int(np.argmax(self.log_probabilities))
        return "Class-conditional posterior", [
            (f"rate of {first} flipped to {second}", rates[0]),
            (f"rate of {second} flipped to {first}", rates[1]),
            ("leading hypothesis", self.tally.hypothesis(leader)),
            (LEADER_PROBABILITY, float(self.probabilities[leader])),
            ("log evidence", self.log_evidence),
        ]


def class_conditional(
    tally: Tally, *, noise: Any = None, support: Support = "half"
) -> ClassConditional:
    """Return the exact posterior with one flip rate for each class.

    This is equation (15) with two rates in place of eta: Q(h) is proportional to

        prior(h) B(a0 + f0, b0 + n0 - f0) B(a1 + f1, b1 + n1 - f1) P(eta0 + eta1 <= 1 | h, S)

    where h gives label c to nc rows, and errs on fc of them.

    Parameters
    ----------
    tally : Tally
        Of a class that is a list, such as `Columns`, `Predictors` or `Stumps`.
    noise : scipy.stats.beta, or a pair of them, optional
        The prior on both rates, or on the rates of the first and second label. Uniform by default.
    support : {"half", "full"}
        With "half", the mean of the two rates is at most 1/2; one of them alone may exceed it.

    Returns
    -------
    ClassConditional

    Examples
    --------
    Of 100 rows in each class, 2 and 30 are mislabelled:

    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> truth, y = np.repeat([0, 1], 100), np.repeat([0, 1, 0, 1], [98, 2, 30, 70])
    >>> bn.class_conditional(bn.Columns().tally(truth[:, None], y)).rates.round(2).tolist()
    [0.03, 0.3]
    """
    need_rows(check_tally(tally), "class_conditional")
    listed = tally.as_list()
    if listed is None:
        raise ValueError(
            "class_conditional needs a class that is a list, such as Columns, Predictors or "
            "Stumps. For any other exact class, give bn.pymc.CleanLabels a rate for each label, "
            "as the script models/class_rates_trees.py does."
        )
    restricted = check_support(support) == "half"
    prior = _read_shapes(noise)
    shapes = prior + _table(listed)
    _check_prior(prior, shapes, restricted)
    log_joint = listed.log_prior + _log_integral(shapes, restricted)
    log_q = log_normalise(log_joint)
    log_evidence = log_sum(log_joint) - float(_log_integral(prior, restricted)[0])

    bulk = log_q > log_q.max() - NEGLIGIBLE
    q = np.exp(log_q[bulk])
    rates_given_h = np.full((2, len(log_q)), 0.5)  # Outside the bulk, any value will do.
    rates_given_h[:, bulk], variances = beta_pair.moments(shapes[:, bulk], restricted=restricted)
    means = rates_given_h[:, bulk]
    rates = means @ q
    # The law of total variance: within each hypothesis, and between them.
    variance = (variances + (means - rates[:, None]) ** 2) @ q
    return ClassConditional(
        tally=listed,
        log_probabilities=frozen(log_q),
        rates=frozen(rates),
        rates_sd=frozen(np.sqrt(variance)),
        log_evidence=log_evidence,
        _prior_shapes=prior,
        _shapes=shapes,
        _rates_given_h=rates_given_h,
        _restricted=restricted,
    )


def _read_shapes(noise: Any) -> Floats:
    """Return the column (a0, b0, a1, b1) of the priors' shapes."""
    pair = noise if isinstance(noise, tuple | list) else (noise, noise)
    shapes = [beta_pair.beta_shapes(prior) for prior in pair]
    if len(shapes) != 2 or None in shapes:
        raise TypeError(
            "noise must be a Beta distribution on [0, 1] with valid shapes, such as "
            f"scipy.stats.beta(2, 8), or a pair with one for each label; got {noise!r}."
        )
    return np.array(shapes).reshape(4, 1)


def _check_prior(prior: Floats, shapes: Floats, restricted: bool) -> None:
    """Refuse a prior that is too sharp to integrate accurately, or soon."""
    # Where the rows outweigh the prior, the series are no longer than the rows make them.
    outweighs_rows = 2 * prior.sum() > shapes[:, 0].sum()
    slow = restricted and outweighs_rows and beta_pair.series_length(shapes).sum() > _MAX_TERMS
    if slow or prior.sum() > _MAX_SHAPES:
        raise ValueError(
            f"noise has Beta shapes up to {prior.max():.3g}, too sharp to integrate against these "
            "hypotheses. Use smaller shapes, or give known rates to bn.given as log-likelihoods."
        )


def _table(tally: ListedTally) -> Floats:
    """Return each hypothesis's wrong and right rows among those it gives each label."""
    n1 = tally.positives().astype(float)
    n0 = tally.spectrum.m - n1
    labelled_second = np.count_nonzero(tally.labels.bits)
    # The errors are wrong0 + wrong1, and the rows labelled second are wrong0 + (n1 - wrong1).
    wrong1 = (tally.errors + n1 - labelled_second) / 2
    wrong0 = tally.errors - wrong1
    return np.array([wrong0, n0 - wrong0, wrong1, n1 - wrong1])


def _log_integral(shapes: Floats, restricted: bool) -> Floats:
    """Return the log of the integral over both rates, for each column of shapes."""
    a0, b0, a1, b1 = shapes
    log_integral = betaln(a0, b0) + betaln(a1, b1)
    if restricted:
        log_integral += beta_pair.log_chance(shapes)
    return log_integral
