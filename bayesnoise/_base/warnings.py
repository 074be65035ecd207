"""The library's warning category."""

import sys
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1])


class BayesNoiseWarning(UserWarning):
    """An answer is valid, but likely to mislead.

    Examples
    --------
    >>> import warnings
    >>> import bayesnoise as bn
    >>> with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
    ...     post = bn.empirical_bayes(bn.tally_errors([1, 9], m=10), lam=7)
    """


def warn(message: str) -> None:
    """Issue a `BayesNoiseWarning` that points at the user's own line."""
    # From Python 3.12, warnings.warn can skip a package's frames by itself.
    frame = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, BayesNoiseWarning, stacklevel=level)
