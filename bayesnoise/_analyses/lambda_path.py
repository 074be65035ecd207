"""Every rule along lambda, from one tally.

Lambda weighs the prior against the rows in equation (4), m H(L_S(Q)) + lambda KL(Q || prior). A
rule at a new lambda only reweights the same spectrum, so a whole path costs little more than the
passes over the rows for leave-one-out and the certificates. Several lambdas share each pass.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnoise._analyses.plots import PATH_LABELS, plot_path
from bayesnoise._analyses.rules import rules
from bayesnoise._base.checks import check_choice, check_lambda, check_number
from bayesnoise._base.display import Summarised
from bayesnoise._base.numerics import LN2
from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Lambda, Support
from bayesnoise._base.warnings import warn
from bayesnoise._core.tally import Tally
from bayesnoise._core.voting import batch_size
from bayesnoise._posterior import certificate
from bayesnoise._posterior.diagnostics import unreliable_estimate
from bayesnoise._posterior.loo import WEIGHTINGS_EACH
from bayesnoise._posterior.solution import Solution
from bayesnoise._posterior.tuning import default_lambdas, least_loss, solve

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class LambdaPath(Summarised):
    """What each rule gives at each lambda.

    Attributes
    ----------
    table : DataFrame
        A row for each ``rule`` and ``lam``, with ``train_error``, ``kl_bits``, the leave-one-out
        ``loo_loss`` (minus the mean log score, in nats), ``loo_error`` and ``loo_exact``, and the
        certificate's ``gibbs_bound`` and ``vote_bound``.
    notes : tuple of str
        Why any of the columns is NaN.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> X, y = [[x] for x in range(20)], [0] * 10 + [1] * 10
    >>> path = bn.lambda_path(bn.Stumps().tally(X, y), lams=[1, 10])
    >>> len(path.table), path.best["full_bayes"]
    (8, 1.0)
    """

    table: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def best(self) -> dict[str, float]:
        """The lambda with the least leave-one-out loss, for each rule that has one."""
        scored = self.table.dropna(subset="loo_loss")
        best = {}
        for rule, rows in scored.groupby("rule", sort=False):
            place = least_loss(rows["lam"], rows["loo_loss"])
            best[str(rule)] = float(rows["lam"].iloc[place])
        return best

    def plot(self, column: str | None = None, *, ax: Axes | None = None) -> Any:
        """Draw one column of the table against lambda, and return the axes.

        With neither argument, draw a panel for each main column and return their array. Given only
        `ax`, draw the leave-one-out loss, or the training error if there is none.
        """
        known = [name for name in PATH_LABELS if self.table[name].notna().any()]
        if column is None and ax is None:
            main = [name for name in known if name not in ("loo_error", "vote_bound")]
            return plot_path(self.table, main, ax)
        if column is None:
            column = "loo_loss" if "loo_loss" in known else "train_error"
        check_choice("column", column, known)
        return plot_path(self.table, [column], ax)[0]

    def _tables(self) -> list[tuple[str, list[list[Any]], list[str]]]:
        shown = self.table.dropna(axis=1, how="all")
        title = "\n".join(["Lambda path", *self.notes])
        return [(title, shown.to_numpy().tolist(), list(shown))]


def lambda_path(
    tally: Tally,
    *,
    lams: Iterable[Lambda] | None = None,
    noise: Any = None,
    support: Support = "half",
    delta: float = 0.05,
) -> LambdaPath:
    """Trace the trade-off m H(L_S(Q)) + lambda KL(Q || prior) of equation (4) for every rule.

    Errors are not counted again. Leave-one-out is exact except for empirical Bayes, whose eta is
    held fixed as rows are left out. The certificate holds for all posteriors at once, so the best
    row may be chosen at no cost in `delta`.

    Parameters
    ----------
    tally, noise, support
        As in `compare`.
    lams : iterable, optional
        The values of lambda. By default, the powers of sqrt(2) from 1/2 to 4 sqrt(m).
    delta : float
        The chance that a certificate fails.

    Returns
    -------
    LambdaPath
        With ``table``, ``best``, ``notes`` and ``plot()``. What the tally cannot give is NaN, and
        a note says why.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> path = bn.lambda_path(bn.tally_errors([10, 14, 30], m=100), lams=[1, 10])
    >>> path.table.query("rule == 'profile'")["train_error"].round(3).tolist()
    [0.1, 0.12]
    """
    import pandas as pd

    by_name = rules(tally, noise, support)
    delta = check_number("delta", delta, 0, 1, strict=True)
    values = _read_lambdas(lams, tally.spectrum.m)
    step = max(1, batch_size(tally) // WEIGHTINGS_EACH)

    def rows() -> Iterator[dict[str, Any]]:
        for rule in by_name.values():
            for start in range(0, len(values), step):
                solutions = [solve(tally, rule, lam) for lam in values[start : start + step]]
                yield from _describe(solutions, delta)

    table = pd.DataFrame(with_progress(rows(), len(by_name) * len(values), "Tracing lambda"))
    is_doubtful = table.pop("doubtful")
    if is_doubtful.any():
        highest = table.loc[is_doubtful, "lam"].max()
        warn(f"The estimated spectrum is unreliable for some rules at lam <= {highest:.3g}.")
    notes = [*table.pop("note"), certificate.refusal(tally) or ""]
    distinct_notes = dict.fromkeys(filter(None, notes))
    return LambdaPath(table, tuple(distinct_notes))


def _read_lambdas(lams: Iterable[Lambda] | None, m: int) -> list[float]:
    if lams is None:
        return default_lambdas(m)
    if isinstance(lams, str) or not isinstance(lams, Iterable):
        raise TypeError(f"lams must be a list of values of lambda, got {lams!r}.")
    values = [check_lambda(lam, m) for lam in lams]
    if not values:
        raise ValueError("lams is empty. Give at least one value of lambda.")
    return values


def _describe(solutions: list[Solution], delta: float) -> Iterator[dict[str, Any]]:
    """Yield a row of the table for each of some posteriors of one rule."""
    first = solutions[0]
    tally = first.tally
    absent = [None] * len(solutions)
    scores = absent if first.loo_refusal else first.leave_one_out_each(solutions)
    bounds = absent if certificate.refusal(tally) else first.certificate_each(solutions, delta)
    for solution, score, bound in zip(solutions, scores, bounds, strict=True):
        fit = solution.fit
        yield {
            "rule": fit.name,
            "lam": fit.lam,
            "train_error": fit.train_error,
            "kl_bits": fit.kl / LN2,
            "loo_loss": -score.elpd / tally.spectrum.m if score else np.nan,
            "loo_error": score.error if score else np.nan,
            "loo_exact": bool(score and score.exact),
            "gibbs_bound": bound.gibbs if bound else np.nan,
            "vote_bound": bound.vote if bound else np.nan,
            # These two leave the table again, as a warning and as notes.
            "doubtful": unreliable_estimate(solution) is not None,
            "note": first.loo_refusal or "",
        }
