"""Which labels are wrong, and how many: from a model's probabilities, then from checked rows.

`flip_model` ranks the labels before any check, and checks calibrate the model in `wrong_labels`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._analyses.noise_rate import NoiseRate
from bayesnoise._base.checks import check_choice
from bayesnoise._base.types import Floats, Ints, LabelsLike, Seed, TableLike
from bayesnoise._real_labels import plots
from bayesnoise._real_labels.checks import HINTED, SAMPLED, Checks, Verified
from bayesnoise._real_labels.draws import PROB, TAILS, row_shares
from bayesnoise._real_labels.one_label import random_flips
from bayesnoise._real_labels.one_label.flip_model import FlipRateModel
from bayesnoise._real_labels.one_label.wrong_labels import GivenLabels, WrongLabels
from bayesnoise._real_labels.probabilities import (
    class_totals,
    read_labels_and_probabilities,
    warn_if_misleading,
)
from bayesnoise._real_labels.sample import neyman_weights
from bayesnoise._real_labels.true_labels import CHAINS, DRAWING, FITTING, TrueLabels, new_seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Draws of the confusion take memory in proportion to the square of the number of classes.
MOST_DRAWN_CLASSES = 128
_PLOTTED_STEPS = 20


def label_noise(
    y: LabelsLike,
    probabilities: TableLike,
    *,
    classes: ArrayLike | None = None,
    verified: Verified | None = None,
    sampled: bool | None = None,
    rng: Seed = None,
) -> LabelNoise:
    """Find the wrong labels in `y`, from a model's out-of-sample probabilities.

    The probabilities alone reveal only flips that ignore the features. People, rules and language
    models err on the hard rows, and a model trained on their labels errs with them. So the share
    of wrong labels is given only once some rows have been checked: see `TrueLabels.to_check`.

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
    verified : dict, pandas.Series or pandas.DataFrame, optional
        The true labels of rows that have been checked, as in `TrueLabels.verify`.
    sampled : bool, optional
        Whether those rows are a fair sample, as there.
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
    checks = Checks().add(verified, index, known, sampled)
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
    unflipped = model.clean_proba(scores, labels)
    source = GivenLabels(classes, index, labels, probabilities, model, unflipped)
    return LabelNoise(source, new_seed(rng))._with_checks(checks)


@dataclass(frozen=True, eq=False, repr=False)
class LabelNoise(TrueLabels):
    """What is known about the errors in one label a row. `label_noise` returns it.

    With s a row's standardised suspicion and y its given label, a sample of checked rows fits

        logit P(the label is wrong) = (a + a_y) + (b + b_y) s.

    Until there is a sample, the rows' probabilities and the confusion count only random flips, so
    they rank the rows well but understate real noise. The prevalence then has the prior's wide
    credible interval. The export adds ``random_rate``, ``confusion`` over ``true`` and ``given``
    for up to 128 classes, and ``rate`` once rows are checked.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> noise = bn.label_noise(["a", "a", "b", "b"], [0.1, 0.8, 0.7, 0.9], rng=0)
    >>> noise.verify({0: "a", 1: "b", 2: "b", 3: "b"}).rate.mean
    0.25
    """

    _source: GivenLabels

    _DIMS: ClassVar = TrueLabels._DIMS | {"confusion": ["true", "given"], "y": ["row"]}

    @cached_property
    def random_rate(self) -> NoiseRate:
        """The share of labels that flip whatever the features, with a 95% interval.

        The interval reaches 0 where flips cannot be told from class overlap. Real errors depend on
        the features, so the total `rate` is often many times larger. Checks do not change this.
        """
        flips = self._source.flips
        return NoiseRate(flips.mean, *flips.interval(PROB), PROB, exact=False)

    @property
    def rate(self) -> NoiseRate | None:
        """The share of `y` that is wrong, with a 95% credible interval. None until a check.

        It is the errors found plus the posterior predictive count among the unchecked rows, over
        the number of rows. So it is exact once every row has been checked. Until the sample holds
        an error, the interval is one-sided, since the unchecked labels may all be right.
        """
        return self._rate if len(self._checks) else None

    @property
    def confusion(self) -> pd.DataFrame:
        """P(given label | true label), true by given, from the expected counts in `clean_proba`."""
        return self._true_by_given(row_shares(class_totals(self._source.guess, self._proba)))

    @property
    def confusion_interval(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lower and the upper ends of a 95% credible interval for each cell of `confusion`."""
        if len(self.classes) > MOST_DRAWN_CLASSES:
            raise AttributeError(
                f"confusion_interval takes at most {MOST_DRAWN_CLASSES} classes, and there are "
                f"{len(self.classes)}. Use confusion, or merge classes."
            )
        lower, upper = np.quantile(self._draws["confusion"], TAILS, axis=0)
        if not self._is_calibrated:
            lower, upper = random_flips.allow_for_overlap(self._source, lower, upper)
        return self._true_by_given(lower), self._true_by_given(upper)

    def flip_probability(self) -> Floats:
        """Return the probability that each label is wrong, which is 0 or 1 for a checked row."""
        return self._doubt.copy()

    def plot(
        self,
        kind: Literal["confusion", "rate", "prevalence"] | None = None,
        *,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the confusion, the prevalence, or the rate against the size of the sample.

        Parameters
        ----------
        kind : {"confusion", "rate", "prevalence"}, optional
            By default the rate, or the confusion if no row has been checked.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, which are returned.
        """
        if kind is None:
            kind = "rate" if len(self._checks) else "confusion"
        kind = check_choice("kind", kind, ("confusion", "rate", "prevalence"))
        if kind == "prevalence":
            return super().plot(ax=ax)
        if kind == "confusion":
            confusion = self.confusion
            has_room = len(self.classes) <= plots.MOST_INTERVALS
            ends = self.confusion_interval if has_room else (confusion, confusion)
            basis = self._basis if self._is_calibrated else "from random flips only"
            return plots.plot_confusion(confusion, *ends, f"Confusion {basis}", ax)
        if not len(self._checks):
            raise ValueError("There is no rate to plot yet. Verify the rows of to_check(50) first.")
        return plots.plot_rate(self._rate_by_sample_size(), self.random_rate, self._basis, ax)

    @property
    def _is_calibrated(self) -> bool:
        return len(self._sampled) > 0 or not self._unchecked_rows.size

    @cached_property
    def _model(self) -> WrongLabels:
        return WrongLabels.fit(self._source, self._sampled, self._stream(FITTING))

    @cached_property
    def _error_probability(self) -> Floats:
        """By the calibration, which is only its prior until there is a sample."""
        return self._model.error_probability(self._stream(DRAWING))

    @cached_property
    def _doubt(self) -> Floats:
        doubt = np.array(self._error_probability if self._is_calibrated else self._source.doubt)
        doubt[self._checks.rows] = self._checks.wrong(self._source.guess)
        return doubt

    def _proba_of(self, rows: Ints) -> Floats:
        if not self._is_calibrated:
            return self._source.unflipped[rows]
        wrong = self._error_probability[rows]
        proba = self._model.destination_proba(rows, self._stream(DRAWING))
        proba *= wrong[:, None]
        proba[np.arange(len(rows)), self._source.guess[rows]] = 1 - wrong
        return proba

    def _unchecked_proba(self) -> Floats:
        return self._proba_of(np.arange(len(self._source.guess)))

    def _describe(self, rows: Ints) -> pd.DataFrame:
        return self._describe_given(rows, self._proba_of(rows))

    def _check_weights(self) -> Floats:
        wrong = self._model.typical_error_probability()
        return neyman_weights(np.column_stack([wrong, 1 - wrong]))

    def _check_order(self) -> Ints:
        return np.argsort(self._source.position, kind="stable")

    @cached_property
    def _rate(self) -> NoiseRate:
        """From the first step of `_draws`, since the rate needs none of the later ones."""
        labels = self._source.guess
        rows = self._unchecked_rows
        found = np.count_nonzero(self._checks.wrong(labels))
        errors = self._model.draw_errors(rows, CHAINS * self._chain_length, self._stream(DRAWING))
        lower, upper = np.quantile(errors.sum(axis=0), TAILS, method="nearest")
        if not self._sampled.wrong(labels).any():
            lower = 0
        expected = self._error_probability[rows].sum()
        mean, lower, upper = (
            float(found + count) / len(labels) for count in (expected, lower, upper)
        )
        return NoiseRate(mean, lower, upper, PROB, exact=not rows.size)

    def _draw(self, chains: int, length: int, rng: np.random.Generator) -> dict[str, Floats]:
        size = chains * length
        labels = self._source.guess
        classes = len(self.classes)
        rows = self._unchecked_rows
        has_confusion = classes <= MOST_DRAWN_CLASSES
        found = np.zeros((classes, classes))
        np.add.at(found, (self._checks.truth, labels[self._checks.rows]), 1)
        class_sizes = np.tile(found.sum(axis=1), (size, 1))
        counts = np.tile(found, (size if has_confusion else 0, 1, 1))

        errors = self._model.draw_errors(rows, size, rng)
        unchecked = np.bincount(labels[rows], minlength=classes)
        for label, truly in self._model.draw_destinations(
            rows, self._error_probability, errors, rng
        ):
            truly[:, label] = unchecked[label] - errors[label]
            class_sizes += truly
            if has_confusion:
                counts[:, :, label] += truly

        draws = random_flips.draw(self._source.flips, size, has_confusion, rng)
        draws["prevalence"] = class_sizes / len(labels)
        if len(self._checks):
            draws["rate"] = (found.sum() - found.trace() + errors.sum(axis=0)) / len(labels)
        if has_confusion and self._is_calibrated:
            draws["confusion"] = row_shares(counts)
        return draws

    def _rate_by_sample_size(self) -> dict[int, NoiseRate]:
        """Return the rate from ever larger random parts of the sample, with all other checks."""
        in_sample = self._sample.in_sample
        stated = np.where(in_sample, SAMPLED, HINTED)
        checks = replace(self._checks, stated=stated)
        order = self._stream(DRAWING).permutation(np.flatnonzero(in_sample))
        rates = {}
        for count in np.unique(np.linspace(0, len(order), _PLOTTED_STEPS + 1).round())[1:-1]:
            kept = np.union1d(np.flatnonzero(~in_sample), order[: int(count)])
            rates[int(count)] = replace(self, _checks=checks[kept])._rate
        return rates | {len(order): self._rate}

    def _true_by_given(self, matrix: Floats) -> pd.DataFrame:
        true = pd.Index(self.classes, name="true")
        given = pd.Index(self.classes, name="given")
        return pd.DataFrame(matrix, true, given)

    def _stored_source(self) -> dict[str, Any]:
        source = self._source
        inputs = {
            "classes": source.classes,
            "index": source.index,
            "y": source.guess,
            "probabilities": source.probabilities,
            "unflipped": source.unflipped,
        }
        return inputs | random_flips.stored(source.flips)

    @classmethod
    def _restored_source(cls, stored: dict[str, Any]) -> GivenLabels:
        return GivenLabels(
            classes=stored["classes"],
            index=stored["index"],
            guess=stored["y"],
            probabilities=stored["probabilities"],
            flips=random_flips.restored(stored),
            unflipped=stored["unflipped"],
        )

    def _observed(self) -> dict[str, NDArray[Any]]:
        return {"y": self._source.guess}

    def _facts(self) -> dict[str, Any]:
        facts = {"random_rate_interval": [self.random_rate.lower, self.random_rate.upper]}
        if self.rate:
            facts["rate_interval"] = [self.rate.lower, self.rate.upper]
        return facts

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        facts = [("random flips", _in_words(self.random_rate))]
        if self.rate is None:
            facts.append(("wrong labels", "unknown until rows are checked"))
        else:
            remark = "" if self._is_calibrated else ", a guess until to_check(50) is verified"
            found = np.count_nonzero(self._checks.wrong(self._source.guess))
            facts.append(("wrong labels", _in_words(self.rate) + remark))
            facts.append(("errors found", f"{found:,}"))
        title = f"Label noise in {len(self._source.index):,} rows of {len(self.classes)} classes"
        return title, facts + self._check_facts()


def _in_words(rate: NoiseRate) -> str:
    if rate.exact:
        return f"{rate.mean:.1%} (exact)"
    return f"{rate.mean:.1%} ({rate.prob:.0%} interval {rate.lower:.1%} to {rate.upper:.1%})"
