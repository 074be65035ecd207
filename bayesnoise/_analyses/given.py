"""The exact posterior over a class under any noise model."""

from numpy.typing import ArrayLike

from bayesnoise._base.types import TableLike
from bayesnoise._core.conditional import Conditional, condition, prepare
from bayesnoise._core.tally import HypothesisClass


def given(
    hypotheses: HypothesisClass, X: TableLike, loglik: ArrayLike, *, classes: ArrayLike = (0, 1)
) -> Conditional:
    """Sum a class out exactly, given each row's log-likelihood under each clean label.

    The posterior is proportional to ``prior(h) * exp(sum_i loglik[i, h(x_i)])``, and the evidence
    is the sum of that over h. Any noise model whose rows are independent given its parameters has
    this form. With one flip rate it is the likelihood of equation (12), and the result is that of
    ``full_bayes(tally, noise=rate)``.

    Parameters
    ----------
    hypotheses : hypothesis class
        `Columns`, `Predictors`, `Stumps`, `Trees`, a class of your own with a ``prepare`` method,
        or a `Mixture` of these. `HalfSpaces` has no exact sum, and is refused.
    X : array or data frame
        The rows, as for the class's ``tally``.
    loglik : array_like of shape (m, 2)
        ``loglik[i, c]`` is log P(what was seen of row i | h(x_i) = ``classes[c]``), in nats. A
        value of -inf rules that label out, and two equal values say nothing about the row. A frame
        whose columns are named for the two classes is read by name.
    classes : pair of labels, optional
        The labels of the two columns of `loglik`. Hypotheses predict them, and votes are for the
        second. `Columns` and `Predictors` must use them too, or booleans with True for the second.

    Returns
    -------
    Conditional
        With `log_evidence`, `vote`, `predict`, `sample`, and for a list `probabilities`.

    Notes
    -----
    Large values do not round small ones away: the log evidence, the probabilities and the votes
    are right to about 1e-11. Only a value too negative to add up, about -1e300, counts as -inf.

    To try many log-likelihoods, call the result's `given`, which repeats nothing that depends only
    on X. A `Stumps` or `Trees` object also reuses that work here while X has the same contents.
    `Predictors` are run at each call, since they may have been refitted.

    Examples
    --------
    The first four labels are flipped with probability 0.3, and the last was checked.

    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> X, y = [[1], [2], [3], [4], [5]], np.array([0, 0, 1, 0, 1])
    >>> loglik = np.where(y[:, None] == [0, 1], np.log(0.7), np.log(0.3))
    >>> loglik[4] = -np.inf, 0
    >>> given = bn.given(bn.Stumps(), X, loglik)
    >>> round(given.log_evidence, 3)
    -3.304
    >>> given.vote(X).round(2).tolist()
    [0.0, 0.15, 0.5, 0.65, 1.0]
    """
    prepared = prepare(hypotheses, X, classes)
    return condition(prepared, loglik)
