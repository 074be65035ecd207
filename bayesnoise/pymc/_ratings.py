"""Several raters or tests of one subject, with the subject's true class summed out.

Row i has a true class z_i, drawn from the shares pi_i. Given that class, rater j's rating y_ij is
drawn from row z_i of the rater's confusion matrix C_j, independently of the other raters. So

    P(z_i = k, y_i) = pi_ik times the product, over the raters who rated row i, of C_j[k, y_ij]

The sum over k is the likelihood, and each term's share of it is the row's posterior class. This is
the model of Dawid and Skene, and for two classes and two tests that of Hui and Walter.

The product is the dear part. Where the ratings are fixed and all rows share the matrices, it is
taken once for each distinct row of ratings, and only over the ratings that exist.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import constant_fold, normalize_rng_param
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.random.utils import normalize_size_param

from bayesnoise._base.checks import some
from bayesnoise._base.types import Ints
from bayesnoise._inputs.cells import as_array

# The code of a rating that was not made.
GAP = -1
# Probabilities that were typed, or computed in single precision, sum to 1 only this closely.
_SUM_TOLERANCE = 1e-6


class NoisyRatingsRV(SymbolicRandomVariable):
    """The random graph behind `NoisyRatings`."""

    name = "noisy_ratings"
    extended_signature = "[rng],[size],(k),(j,k,g)->[rng],(j)"
    _print_name = ("NoisyRatings", "\\operatorname{NoisyRatings}")

    @classmethod
    def rv_op(cls, shares: Any, confusion: Any, *, size: Any = None, rng: Any = None) -> Any:
        """Build the variable: one true class for each row, and then every rater's rating of it."""
        given = [pt.as_tensor(shares), pt.as_tensor(confusion)]
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        # The inner graph has inputs of its own, as one parameter may be computed from the other.
        shares, confusion = (value.type() for value in given)
        rows = _rows(size, shares, confusion)
        truth = pm.Categorical.dist(shares, size=rows, rng=rng)
        is_true = pt.eq(truth[..., None], pt.arange(shares.shape[-1]))
        chances = (is_true[..., None, :, None] * confusion).sum(axis=-2)
        ratings = pm.Categorical.dist(chances, rng=truth.owner.outputs[0])
        op = cls(inputs=[rng, size, shares, confusion], outputs=ratings.owner.outputs)
        return op(rng, size, *given)


class NoisyRatings(Discrete):
    """The ratings that several raters or tests give one subject, whose true class is summed out.

    P(y_1, ..., y_J) = sum over k of shares[k] * product over j of confusion[j, k, y_j].

    The raters share each row's true class, and err independently given it. With one rater and two
    classes this is `NoisyBernoulli`, whose flips are those of equation (12).

    Parameters
    ----------
    shares : tensor_like of shape (classes,) or (rows, classes)
        The probability of each true class, for all rows or for each. For a prevalence ``p``, it is
        ``pm.math.stack([1 - p, p], axis=-1)``.
    confusion : tensor_like of shape (raters, classes, ratings)
        ``confusion[j, k, g]`` is the chance that rater j gives the rating g to a row of true class
        k. A test's matrix is ``[[specificity, 1 - specificity], [1 - sensitivity, sensitivity]]``.
        There may be more or fewer ratings than classes. Add a leading axis for matrices that differ
        by row. If a rater rated twice, give the ratings two columns, and repeat the matrix.
    observed : array_like of shape (rows, raters), optional
        Ratings as whole numbers from 0, or as booleans. NaN, None, a masked cell or -1 is a gap,
        which is summed out and not imputed. In ``pm.Data``, use integers with -1.

    Notes
    -----
    The log-probability has one value for each row, in nats, so ``az.loo`` leaves out a subject at a
    time. Forward draws give every rater's rating, also where `observed` has a gap.

    Renaming the classes fits equally well. Tell them apart through the prior, as by bounding
    sensitivity and specificity above 1/2, or by leaning each matrix to its diagonal.

    Examples
    --------
    Two tests of a condition with a prevalence of 10%, the second of which one subject missed:

    >>> import numpy as np
    >>> import pymc as pm
    >>> import bayesnoise as bn
    >>> tests = [[[0.9, 0.1], [0.2, 0.8]], [[0.99, 0.01], [0.3, 0.7]]]
    >>> results = [[1, 1], [1, 0], [1, np.nan]]
    >>> with pm.Model():
    ...     shares = pm.Dirichlet("shares", [1, 1])
    ...     y = bn.pymc.NoisyRatings("y", shares, tests, observed=results)
    >>> bn.pymc.NoisyRatings.clean_proba([0.9, 0.1], tests, results).eval()[:, 1].round(2).tolist()
    [0.98, 0.21, 0.47]
    """

    rv_type = NoisyRatingsRV
    rv_op = NoisyRatingsRV.rv_op

    def __new__(
        cls, name: str, shares: Any, confusion: Any, *, observed: Any = None, **kwargs: Any
    ) -> Any:
        """Add the variable to the current model, with the gaps coded before PyMC imputes them."""
        shares, confusion = _read_parameters(shares, confusion)
        if observed is not None:
            observed = _read_ratings("observed", observed, shares, confusion)
        return super().__new__(cls, name, shares, confusion, observed=observed, **kwargs)

    @classmethod
    def dist(cls, shares: Any, confusion: Any, **kwargs: Any) -> Any:
        """Return the distribution on its own, outside any model."""
        return super().dist(list(_read_parameters(shares, confusion)), **kwargs)

    @staticmethod
    def clean_proba(shares: Any, confusion: Any, ratings: Any) -> Any:
        """Return P(true class | the row's ratings), as a tensor of rows by classes.

        Wrap it in ``pm.Deterministic``. The mean of its draws is each row's posterior class. The
        arguments are those of the distribution, and `ratings` may be of new rows.
        """
        shares, confusion = _read_parameters(shares, confusion)
        ratings = pt.as_tensor(_read_ratings("ratings", ratings, shares, confusion))
        log_joint, row_of = _log_joint(ratings, shares, confusion)
        # Not `softmax`: with axis=-1, its C code in PyTensor 2 can normalise over all the axes.
        return pt.exp(log_joint - _log_sum_exp(log_joint)[..., None])[row_of]

    def support_point(rv: Any, size: Any, shares: Any, confusion: Any) -> Any:
        """Return each rater's likeliest rating of the likeliest class."""
        is_likeliest = pt.eq(shares.argmax(axis=-1)[..., None], pt.arange(shares.shape[-1]))
        chances = (is_likeliest[..., None, :, None] * confusion).sum(axis=-2)
        rows = _rows(size, shares, confusion)
        return pt.full((*rows, confusion.shape[-3]), chances.argmax(axis=-1))

    def logp(value: Any, shares: Any, confusion: Any) -> Any:
        """Return log P(a row's ratings), in nats."""
        log_joint, row_of = _log_joint(value, shares, confusion)
        result = _log_sum_exp(log_joint)[row_of]
        is_rating = (value >= GAP) & (value < confusion.shape[-1]) & pt.eq(value, pt.floor(value))
        return check_parameters(
            pt.switch(is_rating.all(axis=-1), result, -np.inf),
            pt.eq(value.shape[-1], confusion.shape[-3]),
            _is_distribution(shares),
            _is_distribution(confusion),
            msg="a matrix for each rater; shares and each row of a matrix are probabilities",
        )


def _rows(size: Any, shares: Any, confusion: Any) -> Any:
    """Return the shape of the batch of rows."""
    if rv_size_is_none(size):
        return implicit_size_from_params(shares, confusion, ndims_params=[1, 3])
    return size


def _log_joint(ratings: Any, shares: Any, confusion: Any) -> tuple[Any, Any]:
    """Return log P(true class, ratings) for some lines, and the index that gives each row's."""
    if not (isinstance(ratings, Constant) and ratings.ndim == 2 and confusion.ndim == 3):
        return _log(shares) + _log_product(ratings, _log(confusion)), Ellipsis
    patterns, pattern_of = np.unique(ratings.data.astype(int), axis=0, return_inverse=True)
    pattern_of = pattern_of.ravel()
    log_product = _log_product_of_patterns(patterns, _log(confusion))
    if shares.ndim == 1:
        return _log(shares) + log_product, pattern_of
    return _log(shares) + log_product[pattern_of], Ellipsis


def _log_product(ratings: Any, log_confusion: Any) -> Any:
    """Return log P(ratings | true class), for any shapes that broadcast."""
    is_given = pt.eq(ratings[..., None, None], pt.arange(log_confusion.shape[-1]))
    return pt.switch(is_given, log_confusion, 0).sum(axis=(-3, -1))


def _log_product_of_patterns(patterns: Ints, log_confusion: Any) -> Any:
    """Return the same for fixed lines of ratings, at no cost for their gaps."""
    raters, classes, kinds = log_confusion.shape
    line, rater = np.nonzero(patterns > GAP)
    # A line for each rater and rating, so that one integer index looks all the ratings up.
    table = log_confusion.transpose(0, 2, 1).reshape((raters * kinds, classes))
    # A rating that is out of range is looked up anywhere, since `logp` rules its row out.
    places = pt.minimum(rater * kinds + patterns[line, rater], raters * kinds - 1)
    return pt.zeros((len(patterns), classes))[line].inc(table[places])


def _log(p: Any) -> Any:
    """Return log(p), with a gradient of 0 and not NaN at p = 0, as for a perfect test."""
    positive = p > 0
    return pt.switch(positive, pt.log(pt.switch(positive, p, 1)), -np.inf)


def _log_sum_exp(terms: Any) -> Any:
    """Sum over the last axis in log space. The gradient is a tenth faster than `pt.logsumexp`'s."""
    # The shift cancels, so the gradient skips it, and reuses the exponentials.
    shift = disconnected_grad(terms.max(axis=-1))
    shift = pt.switch(pt.isinf(shift), 0, shift)
    total = pt.exp(terms - shift[..., None]).sum(axis=-1)
    # The maximum changes no value. It keeps PyTensor from shifting these terms a second time.
    return shift + pt.log(pt.maximum(total, 0))


def _is_distribution(p: Any) -> Any:
    """Check the sum of what `_log` keeps. A negative entry then shows as a sum above 1."""
    total = pt.maximum(p, 0).sum(axis=-1)
    return pt.abs(total - 1) < _SUM_TOLERANCE


def _read_parameters(shares: Any, confusion: Any) -> tuple[Any, Any]:
    shares = pt.as_tensor(shares).astype("float64")
    confusion = pt.as_tensor(confusion).astype("float64")
    if shares.ndim < 1:
        raise ValueError(
            "shares needs a probability for each class. For a prevalence p, give "
            "pm.math.stack([1 - p, p], axis=-1)."
        )
    if confusion.ndim < 3:
        raise ValueError(
            "confusion needs three axes: raters, true classes and given ratings. For one matrix "
            "that n raters share, give pm.math.stack([matrix] * n)."
        )
    for name, p in (("shares", shares), ("confusion", confusion)):
        if isinstance(p, Constant) and not _holds_distributions(p.data):
            raise ValueError(
                f"{name} must hold probabilities that sum to 1 along its last axis. shares is rows "
                "by classes, and confusion is raters by true classes by given ratings."
            )
    classes = _shape(shares)[-1]
    true_classes = _shape(confusion)[-2]
    if classes != true_classes:
        raise ValueError(
            f"shares has {classes} classes on its last axis, but confusion has {true_classes}. "
            "confusion is raters by true classes by given ratings."
        )
    return shares, confusion


def _holds_distributions(p: Any) -> bool:
    return bool((p >= 0).all() and (np.abs(p.sum(axis=-1) - 1) < _SUM_TOLERANCE).all())


def _shape(tensor: Any) -> list[int]:
    """Return a tensor's present shape, without drawing any variable that it depends on."""
    (shape,) = constant_fold([tensor.shape], raise_not_constant=False)
    return (shape.eval(mode="FAST_COMPILE") if isinstance(shape, Variable) else shape).tolist()


def _read_ratings(name: str, ratings: Any, shares: Any, confusion: Any) -> Any:
    """Check the ratings against the parameters. Return them as integers, or as the same tensor."""
    if isinstance(ratings, Variable):
        # PyMC would cut fractions and NaN to integers without a word.
        _codes(name, ratings.eval(mode="FAST_COMPILE"), shares, confusion)
        return ratings
    values = as_array(name, ratings)
    return _codes(name, np.where(pd.isna(values), np.array(GAP, object), values), shares, confusion)


def _codes(name: str, values: Any, shares: Any, confusion: Any) -> Ints:
    *_, raters, _, kinds = _shape(confusion)
    if values.ndim < 2 or values.shape[-1] != raters:
        raise ValueError(
            f"{name} must be rows by raters, with a column for each of the {raters} matrices in "
            f"confusion, but has shape {values.shape}. Pivot a long table first."
        )
    rows = values.shape[-2]
    for parameter, leading in (
        ("shares", _shape(shares)[:-1]),
        ("confusion", _shape(confusion)[:-3]),
    ):
        if leading and leading[-1] not in (1, rows):
            raise ValueError(
                f"{parameter} has {leading[-1]} rows, but {name} has {rows}. If it has one for "
                f"each population, index it by the rows' populations: {parameter}[population]."
            )
    allowed = range(GAP, kinds)
    strange = [value for value in pd.unique(values.ravel()) if value not in allowed]
    if strange:
        raise ValueError(
            f"{name} must hold whole numbers from 0 to {kinds - 1}, in the order of the last axis "
            f"of confusion, with NaN or -1 for a gap; found {some(strange)}. Subtract 1 from "
            "ratings that start at 1, and map text to numbers."
        )
    return values.astype(np.int64)
