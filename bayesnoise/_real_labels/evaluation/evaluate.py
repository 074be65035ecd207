"""How good each model or judged system really is, when labels or judges are sometimes wrong."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import check_choice, some
from bayesnoise._base.types import Ints, LabelsLike, Seed, TableLike
from bayesnoise._inputs.classes import gap_mask, label_vector, read_classes, read_labels
from bayesnoise._inputs.rows import compute_together, row_names
from bayesnoise._real_labels.checks import Checks, Verified, verified_labels
from bayesnoise._real_labels.evaluation import inputs
from bayesnoise._real_labels.evaluation.metrics import MetricFunction
from bayesnoise._real_labels.evaluation.result import Contest, Evaluation, Target
from bayesnoise._real_labels.evaluation.scoring import ModelScores, PassRates
from bayesnoise._real_labels.true_labels import new_seed

_TARGETS: tuple[Target, ...] = ("population", "table")


def evaluate(
    predictions: TableLike,
    y: LabelsLike | None = None,
    *,
    metric: str | MetricFunction = "accuracy",
    positive: Any = None,
    target: Target = "population",
    classes: ArrayLike | None = None,
    missing: Any = None,
    verified: Verified | None = None,
    sampled: bool | None = None,
    rng: Seed = None,
) -> Evaluation:
    """Score models against the true labels, when the test labels are noisy or absent.

    The models' votes and the given labels make a first guess at each row's true label z_i, and a
    few checked rows calibrate it. Every draw of z then gives each model a score, such as

        accuracy = mean over rows of [prediction_i = z_i],

    so each score has a 95% credible interval, and each model a probability of being the best.

    Parameters
    ----------
    predictions : array-like, frame or dict of shape (rows, models)
        Each model's predicted class for each row. An array's models are named 0, 1, ... A missing
        prediction counts as wrong.
    y : array-like of shape (rows,), optional
        The noisy labels. If the labels are trusted, pass them as `verified` instead.
    metric : str or callable
        "accuracy", "balanced_accuracy", "precision", "recall" or "f1". The last three are for the
        class `positive`. Without it, they are for 1, True or "yes" among two classes, and are
        averaged over more, as "precision_macro", "recall_macro" and "f1_macro" always are. Or a
        function ``metric(y_true, y_pred)`` that ignores the order of the rows. It is called 400
        times a model, and may be a loss.
    positive : scalar, optional
        The class for "precision", "recall" or "f1".
    target : {"population", "table"}
        Whether the scores are for new rows like these, or for these rows alone.
    classes : array-like, optional
        All the classes, if `y` lacks one, or if there is no `y` and no model predicts one.
    missing : scalar or list, optional
        Other values that mean no prediction, beside NaN and None.
    verified : dict, pandas.Series or pandas.DataFrame, optional
        The true labels of rows that have been checked, as in `TrueLabels.verify`.
    sampled : bool, optional
        Whether those rows are a fair sample, as there.
    rng : int or numpy.random.Generator, optional
        Seeds the posterior draws, here and after later checks.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.integers(2, size=2000)
    >>> y = truth ^ (rng.random(2000) < 0.2)
    >>> predictions = {"mimic": y ^ (rng.random(2000) < 0.05)}  # It has learnt the wrong labels.
    >>> predictions["sound"] = truth ^ (rng.random(2000) < 0.1)
    >>> scores = bn.evaluate(predictions, y, rng=0)
    >>> rows = scores.to_check(100, rng=0).index
    >>> table = scores.verify(dict(zip(rows, truth[rows]))).table
    >>> table["naive"].idxmax(), table["p_best"].idxmax()
    ('mimic', 'sound')
    """
    target = check_choice("target", target, _TARGETS)
    predictions, y = compute_together(predictions=predictions, y=y)
    table = inputs.Table("predictions", "model", predictions)
    given = None
    if y is None:
        known, codes = _read_votes(table, classes, missing, verified)
    else:
        known, given = read_labels(y, classes)
        table.check_length("y", len(given))
        if gap_mask(known.tolist(), missing).any():
            raise ValueError(f"y holds missing={missing!r}, so it has gaps. Drop those rows.")
        if len(known) < 2:
            known, given = read_labels(y, inputs.check_two_classes("y", known))
        known, codes = _read_like_y(table, known, missing, classes)

    index = row_names(len(codes), predictions=table.rows, y=y)
    scorer = ModelScores(table.names, inputs.read_metric(metric, positive, known, codes))
    if target == "population":
        inputs.check_rows_for_average(scorer.metric, len(codes))
    source = Contest(known, index, codes, given, scorer=scorer, target=target)
    checks = Checks().add(verified, index, known, sampled)
    return Evaluation(source, new_seed(rng))._with_checks(checks)


def pass_rates(
    verdicts: TableLike,
    *,
    groups: LabelsLike | None = None,
    positive: Any = None,
    target: Target = "population",
    classes: ArrayLike | None = None,
    missing: Any = None,
    verified: Verified | None = None,
    sampled: bool | None = None,
    rng: Seed = None,
) -> Evaluation:
    """Estimate each system's true pass rate, from judges who are sometimes wrong.

    Each row is one output of one system. The verdicts make a first guess at whether it truly
    passes, z_i, and a few checked rows calibrate that, with an effect for each system, since a
    judge may favour one. Every draw of z then gives each system

        pass rate = mean over its rows of [z_i is a pass],

    so each rate has a 95% credible interval, and each system a probability of being the best.

    Parameters
    ----------
    verdicts : array-like, frame or dict of shape (rows,) or (rows, judges)
        One judge's verdicts, or several judges'. A missing verdict says nothing of its row.
    groups : array-like of shape (rows,), optional
        The system that produced each row. Without it there is one rate, named "all".
    positive : scalar, optional
        The verdict that means a pass, unless that is 1, True, or a word such as "yes" or "pass".
    target : {"population", "table"}
        Whether the rates are for new rows like these, or for these rows alone.
    classes : array-like, optional
        All the verdicts, if no judge gave one of them.
    missing : scalar or list, optional
        Other values that mean no verdict, beside NaN and None.
    verified : dict, pandas.Series or pandas.DataFrame, optional
        The true verdicts of rows that have been checked, as in `TrueLabels.verify`.
    sampled : bool, optional
        Whether those rows are a fair sample, as there.
    rng : int or numpy.random.Generator, optional
        Seeds the posterior draws, here and after later checks.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> rng = np.random.default_rng(0)
    >>> passes = rng.random(1000) < 0.6
    >>> verdicts = passes | (rng.random(1000) < 0.5)  # The judge passes half of the failures.
    >>> rates = bn.pass_rates(verdicts, rng=0)
    >>> rows = rates.to_check(100, rng=0).index
    >>> rate = rates.verify(dict(zip(rows, passes[rows]))).table.loc["all"]
    >>> bool(rate["lower"] < 0.6 < rate["upper"] < rate["naive"])
    True
    """
    target = check_choice("target", target, _TARGETS)
    verdicts, groups = compute_together(verdicts=verdicts, groups=groups)
    table = inputs.Table("verdicts", "judge", verdicts)
    names = pd.Index(["all"], name="system")
    system = None
    if groups is not None:
        table.check_length("groups", len(label_vector(groups, "groups")))
        names, system = inputs.read_systems(groups)
    known, codes = _read_votes(table, classes, missing, verified)
    inputs.check_limit(
        "There are", len(names) * len(known), "pairs of a system and a verdict", inputs.MAX_PAIRS
    )
    if system is not None:
        _refuse_unjudged(names, system, codes)

    index = row_names(len(codes), verdicts=table.rows, groups=groups)
    scorer = PassRates.of(names, inputs.read_positive(positive, known, "a pass"), known)
    source = Contest(known, index, codes, system=system, scorer=scorer, target=target)
    checks = Checks().add(verified, index, known, sampled)
    return Evaluation(source, new_seed(rng))._with_checks(checks)


def _read_like_y(
    table: inputs.Table, known: NDArray[Any], missing: Any, classes: ArrayLike | None
) -> tuple[NDArray[Any], Ints]:
    try:
        return table.read(known, missing, rows_are_confirmed=True)
    except ValueError as refusal:
        if classes is not None or "not among the classes" not in str(refusal):
            raise
        raise ValueError(
            f"predictions is not in the coding of y. {refusal} If a value means that a model gave "
            "no answer, name it in missing=."
        ) from None


def _read_votes(
    table: inputs.Table, classes: ArrayLike | None, missing: Any, verified: Verified | None
) -> tuple[NDArray[Any], Ints]:
    """Read a table that has no labels beside it. Checks may name classes that it lacks."""
    known, codes = table.read(classes, missing, rows_are_confirmed=False)
    complete = known
    if classes is None and verified is not None:
        found, _ = read_classes("verified", verified_labels(verified))
        if set(known.tolist()) < set(found.tolist()):
            complete = found
    complete = inputs.check_two_classes(table.argument, complete)
    if len(complete) == len(known):
        return known, codes
    return table.read(complete, missing, rows_are_confirmed=True)


def _refuse_unjudged(names: pd.Index, system: Ints, codes: Ints) -> None:
    verdicts = np.bincount(system, np.sum(codes >= 0, axis=1))
    if not verdicts.all():
        raise ValueError(
            f"The systems {some(names[verdicts == 0])} have no verdict at all. Drop their rows."
        )
