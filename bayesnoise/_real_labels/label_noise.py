"""Which labels are wrong, and how many: from a model's probabilities, then from checked rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import fill
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._analyses.noise_rate import NoiseRate
from bayesnoise._base.checks import check_choice, check_count
from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Floats, Ints, LabelsLike, Seed, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._real_labels import plots
from bayesnoise._real_labels.beliefs import (
    MOST_DRAWN_CLASSES,
    PROB,
    AfterChecks,
    BeforeChecks,
    row_shares,
)
from bayesnoise._real_labels.checking import ErrorModel, Suspicion
from bayesnoise._real_labels.flip_model import FlipRateModel, flip_probability
from bayesnoise._real_labels.inputs import Checks, Verified, check_distinct_rows
from bayesnoise._real_labels.probabilities import (
    class_totals,
    read_labels_and_probabilities,
    warn_if_misleading,
)
from bayesnoise._real_labels.selection import Reporting, choose_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST_SUSPECTS, _PLOTTED_STEPS = 10, 25


def label_noise(
    y: LabelsLike,
    probabilities: TableLike,
    *,
    classes: ArrayLike | None = None,
    verified: Verified | None = None,
    rng: Seed = None,
) -> LabelNoise:
    """Find the wrong labels in `y`, from a model's out-of-sample probabilities.

    The probabilities alone reveal only flips that ignore the features. People, rules and language
    models err on the hard rows, and a model trained on their labels errs with them. So the share
    of wrong labels is given only once some rows have been checked: see `LabelNoise.to_check`.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The given labels, in any coding and with any number of classes.
    probabilities : array-like or frame of shape (rows, classes)
        From a model that has not seen the row's own label, as ``cross_val_predict`` gives them.
        An array's columns are the classes in sorted order, and a frame's are found by name. With
        two classes, a vector is the probability of the second.
    classes : array-like, optional
        The class of each column, if they are not sorted, or if `y` lacks one of them. A class that
        only checks have found gets a column of zeros.
    verified : dict or pandas.Series, optional
        The true labels of rows that have been checked, as in `LabelNoise.verify`.
    rng : int or numpy.random.Generator, optional
        Seeds the posterior draws, here and after later checks.

    Returns
    -------
    LabelNoise

    Warns
    -----
    BayesNoiseWarning
        If the probabilities look in-sample, or their columns look permuted.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=2000)
    >>> truth, y = x > 0, x + rng.logistic(0, 0.3, 2000) > 0  # Errors near the boundary.
    >>> noise = bn.label_noise(y, 1 / (1 + np.exp(-x / 0.3)), rng=0)
    >>> noise.random_rate.upper < 0.03, noise.rate
    (True, None)
    >>> rows = noise.to_check(100, rng=0).index
    >>> noise = noise.verify(dict(zip(rows, truth[rows])))
    >>> bool(noise.rate.lower < np.mean(y != truth) < noise.rate.upper)
    True
    """
    known, labels, index, matrix = read_labels_and_probabilities(y, probabilities, classes)
    checks = Checks().add(verified, index, known)
    warn_if_misleading(known, labels, matrix)
    generator = np.random.default_rng(rng)
    model, scores = FlipRateModel.fit_probabilities(matrix, labels, generator)
    return from_flip_model(model, scores, labels, known, index, checks, generator, matrix)


def from_flip_model(
    model: FlipRateModel,
    scores: Floats,
    labels: Ints,
    classes: NDArray[Any],
    index: pd.Index,
    checks: Checks,
    rng: np.random.Generator,
    probabilities: Floats | None = None,
) -> LabelNoise:
    """Return the result for a flip model that was fitted to `scores` and the codes `labels`.

    `probabilities` predict the given labels out of sample. By default they are the model's own.
    """
    if probabilities is None:
        probabilities = model.clean_proba(scores) @ model.confusion
    clean_proba = model.clean_proba(scores, labels)
    flips = flip_probability(clean_proba, labels)
    suspicion = Suspicion.of(labels, probabilities, flips)
    errors, seed = ErrorModel.fit(suspicion, Checks()), int(rng.integers(2**63))
    beliefs = BeforeChecks(errors, probabilities, seed, Reporting(), model, clean_proba, flips)
    return LabelNoise(classes, index, model, beliefs)._with_checks(checks)


@dataclass(frozen=True, eq=False, repr=False)
class LabelNoise(Summarised):
    """What is known about the errors in a set of labels. `label_noise` returns it.

    Until rows are checked, the rows' probabilities and the confusion count only random flips, so
    they rank the rows well but understate real noise. After that they count every kind of error.

    Attributes
    ----------
    classes : ndarray
        The classes, in the order of the probabilities' columns.
    """

    classes: NDArray[Any]
    _index: pd.Index
    _model: FlipRateModel
    _beliefs: BeforeChecks | AfterChecks

    @cached_property
    def random_rate(self) -> NoiseRate:
        """The share of labels that flip whatever the features, with a 95% interval.

        The interval reaches 0 where flips cannot be told from class overlap. Real errors depend on
        the features, so the total `rate` is often many times larger. Checks do not change this.
        """
        return NoiseRate(self._model.mean, *self._model.interval(PROB), PROB, exact=False)

    @property
    def rate(self) -> NoiseRate | None:
        """The share of `y` that is wrong, with a 95% interval. None until rows are checked.

        It is the errors found plus the posterior predictive count among the unchecked rows, over
        the number of rows. So it is exact once every row has been checked.
        """
        return self._beliefs.rate

    @property
    def clean_proba(self) -> pd.DataFrame:
        """The probability of each row's true label, rows by classes."""
        return pd.DataFrame(self._beliefs.clean_proba, self._index, self.classes, copy=True)

    @property
    def confusion(self) -> pd.DataFrame:
        """P(given label | true label), true by given, from the expected counts in `clean_proba`."""
        return self._true_by_given(self._confusion)

    @property
    def confusion_interval(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lower and the upper ends of a 95% interval for each cell of `confusion`."""
        if len(self.classes) > MOST_DRAWN_CLASSES:
            raise ValueError(
                f"confusion_interval takes at most {MOST_DRAWN_CLASSES} classes, and there are "
                f"{len(self.classes)}. Use confusion, or merge classes."
            )
        lower, upper = self._beliefs.confusion_interval()
        ends = np.minimum(lower, self._confusion), np.maximum(upper, self._confusion)
        return self._true_by_given(ends[0]), self._true_by_given(ends[1])

    @property
    def verified(self) -> pd.Series:
        """The true labels of the checked rows so far, in the form that `verified=` takes.

        It warns if errors that were reported alone would pass for part of the sample in that form.
        """
        checks, reporting = self._beliefs.errors.checks, self._beliefs.reporting
        if 0 < len(reporting.doubted) < len(checks) and not reporting.completed:
            warn(
                f"verified mixes a sample with {len(reporting.doubted):,} errors that were "
                "reported alone. Given to a new result in one call, they would inflate its rate. "
                "Pickle this result instead, or verify them in a call of their own again."
            )
        return pd.Series(self.classes[checks.truth], self._index[checks.rows], name="true_label")

    def flip_probability(self) -> Floats:
        """Return the probability that each label is wrong, which is 0 or 1 for a checked row."""
        return self._beliefs.flip_probability.copy()

    def suspects(self, n: int | None = None) -> pd.DataFrame:
        """Rank the unchecked rows by the probability that their label is wrong.

        Parameters
        ----------
        n : int, optional
            The number of rows. By default, all that are more likely wrong than right, and at
            least ten.

        Returns
        -------
        pandas.DataFrame
            ``label``, ``likelier_label`` and ``flip_probability``, under the index of a pandas
            `y`, or else under the rows' positions.
        """
        rows = np.flatnonzero(self._beliefs.errors.checks.unchecked(len(self._index)))
        probability = self._beliefs.flip_probability[rows]
        if n is None:
            n = max(int(np.count_nonzero(probability > 0.5)), _LEAST_SUSPECTS)
        order = np.argsort(-probability, kind="stable")
        return self._describe(rows[order[: check_count("n", n, 0)]])

    def to_check(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Choose the unchecked rows that teach most about `rate`.

        A row's chance is proportional to sqrt(p (1 - p)), where p is the probability that its label
        is wrong, and the rows are spread over all classes and levels of suspicion. They are not
        the top suspects, which say little about the other rows.

        Parameters
        ----------
        n : int
            The number of rows. If fewer are unchecked, all of those are returned.
        rng : int or numpy.random.Generator, optional
            Seeds the choice.

        Returns
        -------
        pandas.DataFrame
            As from `suspects`, but in a random order, so that you may stop early.
        """
        n = check_count("n", n, 0)
        check_distinct_rows(self._index)
        return self._describe(choose_rows(self._beliefs.errors, n, np.random.default_rng(rng)))

    def verify(self, verified: Verified) -> LabelNoise:
        """Return a new result that also knows the true labels of these rows.

        Parameters
        ----------
        verified : dict or pandas.Series
            From each checked row, named as in `to_check`, to its true label. Include the rows
            whose label was right. They may be chosen at random or by anything in this result, but
            not by other hints that a label is wrong, such as a complaint. Pass errors that you
            know from such hints in a call of their own, so that they can be told from the sample.

        Warns
        -----
        BayesNoiseWarning
            If the checks leave out a large part of the rows, as the top suspects alone do, or if
            only errors seem to have been reported. The intervals are then widened. Errors that
            were reported alone count towards `rate`, but are not taken as a sample of the rows.
        """
        return self._with_checks(
            self._beliefs.errors.checks.add(verified, self._index, self.classes)
        )

    def plot(
        self, kind: Literal["confusion", "rate"] | None = None, *, ax: Axes | None = None
    ) -> Axes:
        """Draw the confusion matrix with its intervals, or the rate as the checks accumulated.

        Parameters
        ----------
        kind : {"confusion", "rate"}, optional
            By default the rate, or the confusion if no row has been checked.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, which are returned.
        """
        beliefs = self._beliefs
        if kind is None:
            kind = "confusion" if beliefs.rate is None else "rate"
        if check_choice("kind", kind, ("confusion", "rate")) == "confusion":
            confusion, has_room = self.confusion, len(self.classes) <= plots.MOST_INTERVALS
            ends = self.confusion_interval if has_room else (confusion, confusion)
            return plots.plot_confusion(confusion, *ends, f"Confusion {beliefs.basis}", ax)
        if not isinstance(beliefs, AfterChecks):
            raise ValueError("There is no rate to plot yet. Verify the rows of to_check(50) first.")
        return plots.plot_rate(beliefs.history(_PLOTTED_STEPS), self.random_rate, beliefs.basis, ax)

    def to_arviz(self) -> Any:
        """Return independent posterior draws, in the container of the installed ArviZ.

        ``posterior`` has ``random_rate``, ``confusion`` over ``true`` and ``given``, and ``rate``
        once rows are checked. Past 128 classes the confusion is left out. Where an interval has
        been widened, the draws are narrower than it, so the group's attributes hold the intervals
        too. ``observed_data`` has the labels and the checks, as positions among the classes and
        the rows.
        """
        from bayesnoise._real_labels.export import to_arviz

        return to_arviz(self.classes, self._beliefs, self._model, self.random_rate)

    def _with_checks(self, checks: Checks) -> LabelNoise:
        if len(checks) == len(self._beliefs.errors.checks):
            return self
        beliefs = self._beliefs.updated(checks)
        if beliefs.caution:
            warn(beliefs.caution)
        return replace(self, _beliefs=beliefs)

    @cached_property
    def _confusion(self) -> Floats:
        return row_shares(class_totals(self._beliefs.labels, self._beliefs.clean_proba))

    def _true_by_given(self, matrix: Floats) -> pd.DataFrame:
        true, given = (pd.Index(self.classes, name=name) for name in ("true", "given"))
        return pd.DataFrame(matrix, true, given, copy=True)

    def _describe(self, rows: Ints) -> pd.DataFrame:
        columns = {
            "label": self.classes[self._beliefs.labels[rows]],
            "likelier_label": self.classes[self._beliefs.clean_proba_of(rows).argmax(axis=1)],
            "flip_probability": self._beliefs.flip_probability[rows],
        }
        return pd.DataFrame(columns, self._index[rows])

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        beliefs, checks = self._beliefs, self._beliefs.errors.checks
        facts = [("random flips", _in_words(self.random_rate))]
        if beliefs.rate is None:
            advice = "unknown until rows are checked: label the rows of to_check(50), then verify()"
            facts.append(("wrong labels", advice))
        else:
            found = np.count_nonzero(checks.wrong(beliefs.labels))
            facts.append(("wrong labels", _in_words(beliefs.rate)))
            facts.append(("checked rows", f"{len(checks):,}, of which {found:,} were wrong"))
        if beliefs.caution:
            facts.append(("caution", fill(beliefs.caution, 80)))
        return f"Label noise in {len(self._index):,} rows of {len(self.classes)} classes", facts


def _in_words(rate: NoiseRate) -> str:
    if rate.exact:
        return f"{rate.mean:.1%} (exact)"
    return f"{rate.mean:.1%} ({rate.prob:.0%} interval {rate.lower:.1%} to {rate.upper:.1%})"
