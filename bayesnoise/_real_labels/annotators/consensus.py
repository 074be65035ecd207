"""The true labels behind several annotators' labels, and how far to trust each annotator.

The model is in `dawid_skene`. The default rule's first guess is in `first_guess`, the ways in which
checks may correct it in `terms`, and the summaries of annotators in `ratings`.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill, shorten
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import check_choice, check_count, some
from bayesnoise._base.style import GREY
from bayesnoise._base.types import Floats, Seed, TableLike
from bayesnoise._inputs.rows import compute_together
from bayesnoise._real_labels import plots
from bayesnoise._real_labels.annotators.annotations import Annotations, as_table
from bayesnoise._real_labels.annotators.dawid_skene import incidence, likeliest_confusion
from bayesnoise._real_labels.annotators.rules import Crowd, Posterior, Rule
from bayesnoise._real_labels.annotators.sampler import r_hat
from bayesnoise._real_labels.annotators.terms import blindness
from bayesnoise._real_labels.checks import Checks, Verified
from bayesnoise._real_labels.draws import TAILS
from bayesnoise._real_labels.probabilities import (
    read_annotations_and_probabilities,
    warn_if_misleading,
)
from bayesnoise._real_labels.true_labels import CHAINS, TrueLabels, new_seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RULES: dict[Rule, str] = {
    "tempered": "tempered, which is not plain Bayes: it leans on the vote as far as labels misfit",
    "full_bayes": "plain Bayes, which is overconfident if annotators err together",
    "empirical_bayes": "Dawid and Skene's EM, which takes its matrices as known: overconfident",
}
# Split R-hat needs some draws in each half of a chain.
_LEAST_DRAWS = 20
_WORST_R_HAT = 1.2
# A misfit is named in the display if it is this many standard errors above 0.
_CLEAR_MISFIT = 3
_STORED = ("row", "annotator", "label", "index", "names", "classes")


def consensus(
    labels: TableLike,
    *,
    probabilities: TableLike | None = None,
    rule: Rule = "tempered",
    missing: Any = None,
    classes: ArrayLike | None = None,
    verified: Verified | None = None,
    sampled: bool | None = None,
    draws: int = 100,
    rng: Seed = None,
) -> Consensus:
    """Combine the labels of several annotators, model judges or rules that abstain.

    In Dawid and Skene's model, annotator j gives a row of true class k the label l with probability
    theta_j[k, l], whatever the others say. So with class shares pi,

        P(z_i = k | labels, pi, theta)  is proportional to  pi[k] prod_j theta_j[k, label_ij]

    Parameters
    ----------
    labels : array-like or frame
        Rows by annotators, with NaN, None, NA or a mask where there is no label. Or a frame with
        the columns ``task``, ``worker`` and ``label``. Labels may be in any coding. A row with no
        label keeps its place, and gets the class shares. With `probabilities`, a vector will do.
    probabilities : array-like or frame, optional
        A model's out-of-sample probabilities p, rows by classes. Each row's pi is then
        softmax(t log p + c), with t and c fitted, and one label a row is enough. With the long
        form, index them by task.
    rule : {"tempered", "full_bayes", "empirical_bayes"}
        "empirical_bayes" fits pi and theta by Dawid and Skene's EM, and "full_bayes" integrates
        them out under fixed Dirichlet priors. Both count every label, and take no `probabilities`.
        The Notes describe the default.
    missing : scalar or list, optional
        Other values that mean no label, such as -1.
    classes : array-like, optional
        All the classes, if one may be true that no one gave, or one looks like a marker of gaps.
    verified, sampled : optional
        The true labels of rows that have been checked, and whether those rows are a fair sample,
        as in `TrueLabels.verify`.
    draws : int
        The intervals rest on four times this many draws: four Gibbs chains under "full_bayes".
    rng : int or numpy.random.Generator, optional
        Seeds the draws, here and after later checks.

    Returns
    -------
    Consensus

    Warns
    -----
    BayesNoiseWarning
        If the labels cannot tell what the rule needs to know, the checks do not look like a sample,
        the probabilities look in-sample or permuted, or the chains disagree.

    Notes
    -----
    Real annotators err on the same rows. The model then takes a bloc that agrees for the truth, and
    is sure of it. So the default measures the model's *misfit*: the correlation of annotators'
    errors within rows. Where there is none, it is close to plain Bayes. As the misfit grows,

    - the matrices are pulled towards those that the vote implies,
    - a row's n labels count as n / (1 + rho (n - 1)), averaged over rho from 0 to 1, and
    - the intervals widen, to allow for errors that the annotators share.

    Constant and guessing annotators have no vote. Copies and near copies of an annotator count
    once, and so do a worker's repeats of a task. A row's only label says nothing of its annotator,
    unless there are `probabilities`. Gaps say nothing, but for those of an annotator who only ever
    gives one class, as a keyword rule does.

    An error that most annotators share cannot be seen in their labels. Only checks reveal it.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.integers(2, size=500)
    >>> labels = truth[:, None] ^ (rng.random((500, 5)) > [0.9, 0.9, 0.8, 0.6, 0.5])
    >>> crowd = bn.consensus(labels, rng=0)
    >>> crowd.annotators["accuracy"].round(1).tolist()
    [0.9, 0.9, 0.8, 0.6, 0.5]
    >>> rows = crowd.to_check(20, rng=0).index
    >>> crowd = crowd.verify(dict(zip(rows, truth[rows])))
    >>> bool(np.mean(crowd.labels == truth) > 0.93)
    True
    """
    rule = check_choice("rule", rule, _RULES)
    draws = check_count("draws", draws, _LEAST_DRAWS)
    if probabilities is not None and rule != "tempered":
        raise ValueError(
            f"rule={rule!r} is Dawid and Skene's own model, which has no place for probabilities. "
            "Use the default rule, or leave probabilities out."
        )
    if probabilities is not None:
        labels, probabilities = compute_together(labels=labels, probabilities=probabilities)
        labels = as_table(labels)
    data, model = read_annotations_and_probabilities(labels, probabilities, missing, classes)
    if model is not None:
        _check_against_vote(data, model)
    checks = Checks().add(verified, data.index, data.classes, sampled)
    seed = new_seed(rng)
    return Consensus(Crowd(data, model, rule, draws, seed), seed)._with_checks(checks)


def _check_against_vote(data: Annotations, model: Floats) -> None:
    """Warn if the probabilities look in-sample or permuted, on the rows whose vote is not tied."""
    votes = data.votes()
    is_decided = np.count_nonzero(votes == votes.max(axis=1, keepdims=True), axis=1) == 1
    if is_decided.any():
        warn_if_misleading(data.classes, votes[is_decided].argmax(axis=1), model[is_decided])


@dataclass(frozen=True, eq=False, repr=False)
class Consensus(TrueLabels):
    """What several annotators' labels say of the truth, and of them. `consensus` returns it.

    Rows are named by a wide frame's index, by the long form's tasks in sorted order, or else by
    their positions. Annotators are named likewise. `suspects` gives the rows whose consensus is
    least sure, which are those most worth another label.

    `to_arviz` adds ``accuracy`` over ``annotator``, and ``class_share`` over ``true``: the shares
    among new rows like these, where ``prevalence`` is that of this table. Its ``sample_stats`` are
    each draw's ``class_size``, and the ``agreements`` of labels with their rows' classes.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.integers(2, size=500)
    >>> labels = truth[:, None] ^ (rng.random((500, 4)) > [0.95, 0.8, 0.8, 0.7])
    >>> crowd = bn.consensus(labels, rng=0)
    >>> int(crowd.annotators["accuracy"].idxmax())
    0
    >>> lower, upper = crowd.confusion_interval
    >>> lower.loc[0].shape
    (2, 2)
    """

    _source: Crowd

    _DIMS: ClassVar[dict[str, list[str]]] = {
        **TrueLabels._DIMS,
        "accuracy": ["annotator"],
        "class_share": ["true"],
        "class_size": ["true"],
        **{name: ["given"] for name in ("row", "annotator", "label")},
    }
    _SAMPLE_STATS: ClassVar[tuple[str, ...]] = ("class_size", "agreements")

    @property
    def rule(self) -> Rule:
        """The rule that was fitted."""
        return self._source.rule

    @property
    def annotators(self) -> pd.DataFrame:
        """Each annotator's ``accuracy``, its 95% interval ``lower`` to ``upper``, and ``labels``.

        The accuracy is the chance that a label is right, on rows like those that the annotator
        labelled. It has a uniform prior, and the figure given is its posterior median.

        With two classes, of which the second is the positive one, the table also has
        ``sensitivity`` and ``specificity``, each with its ``_lower`` and ``_upper``. They are the
        diagonal of `confusion`.
        """
        data = self._source.data
        accuracy, lower, upper = np.quantile(self._draws["accuracy"], (0.5, *TAILS), axis=0)
        labels = np.bincount(data.annotator, minlength=len(data.names))
        columns = {"accuracy": accuracy, "lower": lower, "upper": upper, "labels": labels}
        if len(self.classes) == 2:
            for name, k in (("sensitivity", 1), ("specificity", 0)):
                cell = self._cells(np.s_[:, k, k])
                columns |= dict(zip((name, f"{name}_lower", f"{name}_upper"), cell, strict=True))
        return pd.DataFrame(columns, data.names, copy=True)

    @property
    def confusion(self) -> pd.DataFrame:
        """P(given label | true label). ``confusion.loc[annotator]`` is true by given.

        These are posterior means, or under "empirical_bayes" the likeliest values.
        """
        return self._true_by_given(self._confusion)

    @property
    def confusion_interval(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The lower and the upper ends of a 95% credible interval for each cell of `confusion`."""
        _, lower, upper = self._cells(...)
        return self._true_by_given(lower), self._true_by_given(upper)

    def plot(self, annotator: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the annotators' accuracies with their intervals, or one's confusion matrix.

        Parameters
        ----------
        annotator : hashable, optional
            A name in the index of `annotators`.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, which are returned.
        """
        if annotator is None:
            return self._plot_accuracies(ax)
        names = self._source.data.names
        position = names.get_indexer([annotator])[0]
        if position < 0:
            raise ValueError(f"annotator must be one of {some(names)}; got {annotator!r}.")
        matrices = self._cells(position)
        mean, lower, upper = (pd.DataFrame(each.T, self.classes, self.classes) for each in matrices)
        return plots.plot_confusion(mean, lower, upper, f"Annotator {annotator} {self._basis}", ax)

    def _plot_accuracies(self, ax: Axes | None) -> Axes:
        table = self.annotators.sort_values("accuracy", ascending=False, kind="stable")
        names = [f"{name} ({labels:,})" for name, labels in table["labels"].items()]
        table = table.rename(columns={"accuracy": "mean"}).set_axis(names)
        ax = plots.plot_intervals(table, "accuracy", ax)
        ax.axvline(1 / len(self.classes), color=GREY, linestyle="--", label="guessing")
        is_named = len(table) <= plots.MOST_NAMED_INTERVALS
        ax.set_ylabel("annotator (labels given)" if is_named else "annotators, the best first")
        ax.set_xlim(0, 1.01)
        ax.set_title(f"Accuracy of {len(table):,} annotators {self._basis}", size="medium")
        ax.legend(frameon=False, loc="upper left")
        return ax

    @cached_property
    def _posterior(self) -> Posterior:
        if not len(self._checks):
            return self._source.before_checks
        return self._source.posterior(self._checks, self._sampled)

    @cached_property
    def _confusion(self) -> Floats:
        """The matrices, by annotator, given label and true class."""
        if self.rule == "empirical_bayes":
            return likeliest_confusion(incidence(self._source.data).T, self._proba)
        return self._posterior.ratings.confusion

    def _cells(self, cells: Any) -> tuple[Floats, Floats, Floats]:
        """Return these cells of `_confusion`, and their intervals' ends."""
        mean = self._confusion[cells]
        lower, upper = self._posterior.ratings.interval(cells)
        return mean, np.minimum(lower, mean), np.maximum(upper, mean)

    def _true_by_given(self, matrices: Floats) -> pd.DataFrame:
        levels = [self._source.data.names.to_flat_index(), self.classes]
        index = pd.MultiIndex.from_product(levels, names=["annotator", "true"])
        cells = matrices.swapaxes(1, 2).reshape(len(index), -1)
        given = pd.Index(self.classes, name="given")
        return pd.DataFrame(cells, index, given, dtype=float, copy=True)

    def _unchecked_proba(self) -> Floats:
        return self._posterior.proba.copy()

    @cached_property
    def _draws(self) -> dict[str, Floats]:
        return self._posterior.ratings.draws

    def _draw(self, chains: int, length: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self._posterior.rate(chains, length, rng).draws

    @property
    def _chain_length(self) -> int:
        return self._source.draws

    def _observed(self) -> dict[str, NDArray[Any]]:
        data = self._source.data
        return {"row": data.row, "annotator": data.annotator, "label": data.label}

    def _coords(self) -> dict[str, Any]:
        return {"true": self.classes, "annotator": self._source.data.names}

    def _facts(self) -> dict[str, Any]:
        return {"rule": self.rule}

    def _stored_source(self) -> dict[str, Any]:
        crowd = self._source
        options = {"probabilities": crowd.model, "rule": crowd.rule, "draws": crowd.draws}
        return {name: getattr(crowd.data, name) for name in _STORED} | options

    @classmethod
    def _restored_source(cls, stored: dict[str, Any]) -> Crowd:
        data = Annotations(**{name: stored[name] for name in _STORED})
        return Crowd(data, stored["probabilities"], stored["rule"], stored["draws"], stored["seed"])

    @cached_property
    def _cautions(self) -> tuple[str, ...]:
        found = (self._sample.caution, self._too_little_to_go_on(), self._stuck())
        return tuple(filter(None, found))

    def _too_little_to_go_on(self) -> str | None:
        data = self._source.data
        if len(self.classes) == 1:
            return None
        if not len(self._sampled) and self._source.model is None:
            advice = "so the probabilities are a guess. Verify the rows of to_check(50)."
            if not data.overlapping().any():
                return (
                    f"No row has labels from two annotators to show how accurate they are, {advice}"
                )
            if np.ptp(data.label) == 0:
                label = some(self.classes[data.label[:1]])
                return f"Every label is {label}, and nothing can contradict it, {advice}"
        is_rule = data.single_class() & (data.usage().sum(axis=1) < len(data.index))
        if self.rule != "tempered" and is_rule[data.annotator].mean() > 0.5:
            return (
                "Most labels come from annotators who only ever give one class, as keyword rules "
                f"do. With rule={self.rule!r} such labels say nothing. Use the default rule."
            )
        return None

    def _stuck(self) -> str | None:
        if self.rule != "full_bayes" or self._r_hat <= _WORST_R_HAT:
            return None
        return (
            f"The chains disagree (R-hat {self._r_hat:.2f}), so the result depends on rng. Pass "
            "ten times the draws=. If they still disagree, the labels have several explanations: "
            "verify the rows of to_check(50) to choose between them."
        )

    @property
    def _r_hat(self) -> float:
        """The worst R-hat of the drawn counts. An accuracy's noise could hide a stuck chain."""
        shape = (CHAINS, self._chain_length, -1)
        return max(r_hat(self._draws[name].reshape(shape)) for name in self._SAMPLE_STATS)

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        data = self._source.data
        accuracy = np.median(self._draws["accuracy"], axis=0)
        spread = f"{accuracy.min():.0%} to {accuracy.max():.0%}, median {np.median(accuracy):.0%}"
        model = "" if self._source.model is None else ", and a model's probabilities"
        unseen = "" if len(self._sampled) else ", apart from any that the annotators share"
        facts = [
            ("labels", f"{len(data.row):,} from {len(data.names):,} annotators{model}"),
            ("their accuracy", spread),
            *(self._model_facts() if self.rule == "tempered" else []),
            ("consensus errors", f"{self._doubt.mean():.1%} expected{unseen}"),
            ("rule", fill(_RULES[self.rule], 80)),
        ]
        if self.rule == "full_bayes":
            chains = f"{CHAINS} of {self._chain_length:,} draws, R-hat {self._r_hat:.2f}"
            facts.append(("chains", chains))
        title = f"Consensus on {len(data.index):,} rows of {len(self.classes)} classes"
        return title, facts + self._check_facts()

    def _model_facts(self) -> list[tuple[str, Any]]:
        """Return the display's lines on the misfit and on copies."""
        guess = self._source.first_guess
        correlation, error, untested = guess.misfit
        if correlation > _CLEAR_MISFIT * error:
            errors = f"are correlated ({correlation:.2f}), so agreement counts for less"
        elif untested > 0 or guess.voices.is_contested:
            errors = "cannot be tested for independence, so agreement counts for less"
        elif blindness(guess) < 1:
            errors = "look independent"
        else:
            errors = "may be shared: with three annotators a row, that cannot be seen"
            if not len(self._sampled):
                errors += ".\nIf they are, the intervals are too narrow: verify to_check(50)"
        facts = [("their errors", errors)]

        voice = guess.voices.voice
        names = self._source.data.names
        copied = np.flatnonzero(np.bincount(voice) > 1)
        if copied.size:
            groups = (" = ".join(map(repr, names[voice == each].tolist())) for each in copied)
            facts.append(("copies, counted once", shorten("; ".join(groups), 80)))
        return facts
