"""The true labels behind several annotators' labels, and how far to trust each annotator."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

from bayesnoise._base.checks import check_choice, check_count, some
from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Floats, Seed, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._real_labels.annotators.annotations import Annotations, read_annotations
from bayesnoise._real_labels.annotators.dawid_skene import (
    QUANTILES,
    Estimate,
    accuracy_shapes,
    fit_by_em,
)
from bayesnoise._real_labels.annotators.plot import plot_accuracies
from bayesnoise._real_labels.annotators.sampler import CHAINS, Sampled, sample
from bayesnoise._real_labels.inputs import Checks, Verified, check_distinct_rows
from bayesnoise._real_labels.plots import plot_confusion
from bayesnoise._real_labels.sample import systematic_sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rule = Literal["tempered", "full_bayes", "empirical_bayes"]

_RULES: dict[Rule, str] = {
    "tempered": (
        "tempered Bayes, with the matrices integrated out. It is not plain Bayes: its prior has "
        "seen the labels, and a row's labels count for less because annotators err together"
    ),
    "full_bayes": "plain Bayes, which is overconfident if annotators err together",
    "empirical_bayes": "Dawid and Skene's EM, which takes its matrices as known: overconfident",
}
_WORST_R_HAT, _LEAST_DRAWS, _MANY_ERRORS = 1.2, 20, 10
# No row counts as surer than this, so that checks also reach where all annotators are wrong.
_LEAST_DOUBT = 0.02


def consensus(
    labels: TableLike,
    *,
    rule: Rule = "tempered",
    missing: Any = None,
    classes: ArrayLike | None = None,
    verified: Verified | None = None,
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
        the columns ``task``, ``worker`` and ``label``, in which a worker's repeated labels of a
        task all count. Labels may be in any coding.
    rule : {"tempered", "full_bayes", "empirical_bayes"}
        "empirical_bayes" fits pi and theta by Dawid and Skene's EM. "full_bayes" integrates them
        out under fixed Dirichlet priors. So does the default, which then departs from plain Bayes
        as the Notes say.
    missing : scalar or list, optional
        Other values that mean no label, such as -1.
    classes : array-like, optional
        All the classes, if one may be true that no one gave, or one looks like a marker of gaps.
    verified : dict or pandas.Series, optional
        The true labels of rows that have been checked, as in `Consensus.verify`.
    draws : int
        The draws kept from each of four Gibbs chains.
    rng : int or numpy.random.Generator, optional
        Seeds the chains, here and after later checks.

    Returns
    -------
    Consensus

    Warns
    -----
    BayesNoiseWarning
        If the chains disagree, only errors were verified, the default rule inflates a rare class,
        or the labels cannot tell what the rule needs to know.

    Notes
    -----
    Real annotators err on the same rows. Plain Bayes then takes a bloc that agrees for the truth,
    and is sure of it. So the default is not the posterior of any one model:

    - **Its prior has seen the labels.** It is centred on the confusion that the vote shares imply,
      and grows with the data.
    - **It is tempered.** A row's n labels count as n / (1 + rho (n - 1)), and on a share epsilon of
      the rows as none. The results average over both. Until checked rows say more, rho is 0 with
      probability 0.6 and otherwise uniform, and epsilon is 0 with probability 0.98. So if
      annotators do err independently, the probabilities are too cautious. If their errors are
      clearly correlated, rho is uniform.
    - Where checks speak against the model, they correct each annotator's accuracy directly.
    - A row with one annotator and no check says nothing about that annotator.
    - Where an annotator only ever gives one class, as a keyword rule does, it matters which rows it
      labels. Gaps are otherwise taken to say nothing.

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
    rule, draws = check_choice("rule", rule, _RULES), check_count("draws", draws, _LEAST_DRAWS)
    data = read_annotations(labels, missing, classes)
    checks = Checks().add(verified, data.index, data.classes)
    seed, overturned = int(np.random.default_rng(rng).integers(2**63)), False
    if len(checks) >= _MANY_ERRORS:
        overturned = _overturns(_estimate(data, Checks(), rule, draws, seed).proba, checks)
    return _fit(data, checks, rule, draws, seed, overturned)


def _estimate(data: Annotations, checks: Checks, rule: Rule, draws: int, seed: int) -> Estimate:
    if rule == "empirical_bayes":
        return fit_by_em(data, checks)
    return sample(data, checks, tempered=rule == "tempered", draws=draws, seed=seed)


def _fit(
    data: Annotations, checks: Checks, rule: Rule, draws: int, seed: int, overturned: bool
) -> Consensus:
    estimate = _estimate(data, checks, rule, draws, seed)
    found = (
        _too_little_overlap(data, checks, rule),
        _errors_only(data, checks, overturned),
        _stuck(estimate),
        _rare_class(data, estimate),
    )
    cautions = tuple(filter(None, found))
    for caution in cautions:
        warn(caution)
    return Consensus(rule, data, checks, estimate, draws, seed, cautions)


def _too_little_overlap(data: Annotations, checks: Checks, rule: Rule) -> str | None:
    if not (len(checks) or data.overlapping().any()):
        return (
            "No row has labels from two annotators, so nothing shows how accurate they are, and "
            "the probabilities are a guess. Verify the rows of to_check(50)."
        )
    by_rules = data.single_class()[data.annotator].mean() > 0.5
    if by_rules and rule != "tempered" and len(data.classes) > 1:
        return (
            "Most labels come from annotators who only ever give one class, as keyword rules do. "
            f"With rule={rule!r} such labels say nothing. Use the default rule."
        )
    return None


def _overturns(scores: Floats, checks: Checks, start: int = 0) -> bool:
    """Return whether the checks from `start` on are many, and all went against the top score."""
    rows, truth = checks.rows[start:], checks.truth[start:]
    return len(rows) >= _MANY_ERRORS and bool(np.all(scores[rows, truth] < scores[rows].max(1)))


def _errors_only(data: Annotations, checks: Checks, overturned: bool) -> str | None:
    if overturned or _overturns(data.votes(), checks):
        return (
            "Every check overturned the consensus or the majority. If you checked other rows and "
            "found them right, verify those too, or the annotators will look worse than they are."
        )
    return None


def _rare_class(data: Annotations, estimate: Estimate) -> str | None:
    if isinstance(estimate, Sampled) and estimate.inflated.any():
        return (
            f"The classes {some(data.classes[estimate.inflated])} may be far rarer than these "
            "probabilities say: the default rule stays near the vote, which counts their false "
            'alarms. If the annotators err independently, use rule="full_bayes".'
        )
    return None


def _stuck(estimate: Estimate) -> str | None:
    if isinstance(estimate, Sampled) and estimate.r_hat > _WORST_R_HAT:
        return (
            f"The chains disagree (R-hat {estimate.r_hat:.2f}), so the result depends on rng. Pass "
            "ten times the draws=. If they still disagree, the labels have several explanations: "
            "verify the rows of to_check(50) to choose between them."
        )
    return None


@dataclass(frozen=True, eq=False, repr=False)
class Consensus(Summarised):
    """What several annotators' labels say of the truth, and of them. `consensus` returns it.

    Rows are named by a wide frame's index, by the long form's tasks in sorted order, or else by
    their positions. Annotators are named likewise.

    Attributes
    ----------
    rule : str
        The rule that was fitted.
    """

    rule: Rule
    _data: Annotations
    _checks: Checks
    _estimate: Estimate
    _draws: int
    _seed: int
    _cautions: tuple[str, ...]

    @property
    def classes(self) -> NDArray[Any]:
        """The classes, in the order of the columns of `clean_proba`."""
        return self._data.classes

    @property
    def labels(self) -> pd.Series:
        """Each row's likeliest true label, in the coding of the labels given."""
        likeliest = self.classes[self._estimate.proba.argmax(axis=1)]
        return pd.Series(likeliest, self._data.index, name="label")

    @property
    def clean_proba(self) -> pd.DataFrame:
        """The probability of each row's true label, rows by classes."""
        return pd.DataFrame(self._estimate.proba, self._data.index, self.classes, copy=True)

    @property
    def annotators(self) -> pd.DataFrame:
        """Each annotator's ``accuracy``, its 95% interval ``lower`` to ``upper``, and ``labels``.

        The accuracy is the chance that a label is right, on rows like those that the annotator
        labelled. It has a uniform prior, and the figure given is its posterior median.
        """
        accuracy, lower, upper = self._estimate.accuracy
        labels = np.bincount(self._data.annotator, minlength=len(accuracy))
        columns = {"accuracy": accuracy, "lower": lower, "upper": upper, "labels": labels}
        return pd.DataFrame(columns, self._data.names)

    @property
    def confusion(self) -> pd.DataFrame:
        """P(given label | true label). ``confusion.loc[annotator]`` is true by given.

        These are posterior means. They take errors as independent, unless the data say otherwise.
        """
        size = len(self.classes)
        names = self._data.names.to_flat_index()
        index = pd.MultiIndex.from_product([names, self.classes], names=["annotator", "true"])
        given = pd.Index(self.classes, name="given")
        return pd.DataFrame(self._estimate.confusion.reshape(-1, size), index, given, copy=True)

    @property
    def verified(self) -> pd.Series:
        """The checked rows' true labels, in the order of checking, as `verified=` takes them."""
        rows, truth = self._checks.rows, self._checks.truth
        return pd.Series(self.classes[truth], self._data.index[rows], name="true_label")

    def to_check(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Choose unchecked rows, the doubtful ones more often.

        A row's chance is proportional to the square root of the probability that its label is
        wrong. So the checks mend labels, and also show whether the surer ones deserve their trust.

        Parameters
        ----------
        n : int
            The number of rows. If fewer are unchecked, all of those are returned.
        rng : int or numpy.random.Generator, optional
            Seeds the choice.

        Returns
        -------
        pandas.DataFrame
            Each row's consensus ``label`` and its ``probability``, under the rows' names. They are
            in a random order, so that you may stop early.
        """
        n, generator, index = check_count("n", n, 0), np.random.default_rng(rng), self._data.index
        check_distinct_rows(index)
        probability = self._estimate.proba.max(axis=1)
        rows = np.flatnonzero(self._checks.unchecked(len(index)))
        rows = rows[np.argsort(probability[rows], kind="stable")]
        doubt = np.maximum(1 - probability[rows], _LEAST_DOUBT)
        chosen = systematic_sample(np.sqrt(doubt), min(n, len(rows)), generator)
        rows = generator.permutation(rows[chosen])
        return self.labels.to_frame().assign(probability=probability).iloc[rows]

    def verify(self, verified: Verified) -> Consensus:
        """Return a new result that also knows the true labels of these rows.

        Checked rows are certain. They inform the matrices, and the default rule's tempering.

        Parameters
        ----------
        verified : dict or pandas.Series
            From each checked row, named as in `to_check`, to its true label. Include the rows
            whose consensus was right.
        """
        checks = self._checks.add(verified, self._data.index, self.classes)
        overturned = _overturns(self._estimate.proba, checks, len(self._checks))
        return _fit(self._data, checks, self.rule, self._draws, self._seed, overturned)

    def plot(self, annotator: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the annotators' accuracies with their intervals, or one's confusion matrix.

        Parameters
        ----------
        annotator : hashable, optional
            A name in the index of `annotators`.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, which are returned.
        """
        names = self._data.names
        if annotator is None:
            return plot_accuracies(self.annotators, len(self.classes), ax)
        position = names.get_indexer([annotator])[0]
        if position < 0:
            raise ValueError(f"annotator must be one of {some(names)}; got {annotator!r}.")
        mean, labels = self._estimate.confusion[position], self._estimate.support[position]
        shapes = mean * labels + 1 / 2, (1 - mean) * labels + 1 / 2
        lower, upper = (betaincinv(*shapes, quantile) for quantile in QUANTILES[1:])
        matrices = mean, np.minimum(lower, mean), np.maximum(upper, mean)
        frames = [pd.DataFrame(matrix, self.classes, self.classes) for matrix in matrices]
        title = f"Annotator {annotator} (the intervals trust the model)"
        return plot_confusion(frames[0], frames[1], frames[2], title, ax)

    def to_arviz(self) -> Any:
        """Return the chains, in the container of the installed ArviZ.

        ``posterior`` has ``accuracy`` over ``annotator``, ``class_share`` over ``true`` and, under
        the default rule, rho as ``dependence`` and epsilon as ``uninformative``. Tempering adds
        noise that can hide a stuck chain, so ``sample_stats`` has the chains' own ``class_size``,
        and ``agreements`` of labels with their classes. The warning about chains rests on those.
        ``observed_data`` has the labels and the checks as positions.

        EM has no chains: its ``accuracy`` is drawn independently, as if its counts were observed.
        """
        from bayesnoise._real_labels.annotators.export import to_arviz

        if isinstance(self._estimate, Sampled):
            drawn = self._estimate.draws
        else:
            shapes = accuracy_shapes(self._data, self._estimate.proba)
            size = (CHAINS, self._draws, len(self._data.names))
            drawn = {"accuracy": np.random.default_rng(self._seed).beta(*shapes, size)}
        return to_arviz(self._data, self._checks, drawn, self.rule)

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        data, estimate = self._data, self._estimate
        accuracy, wrong = estimate.accuracy[0], 1 - estimate.proba.max(axis=1).mean()
        spread = f"{accuracy.min():.0%} to {accuracy.max():.0%}, median {np.median(accuracy):.0%}"
        advice = "none, so errors that the annotators share are unseen: verify to_check(50)"
        facts = [
            ("labels", f"{len(data.row):,} from {len(data.names):,} annotators"),
            ("their accuracy", spread),
            ("consensus errors", f"{wrong:.1%} expected"),
            ("checked rows", f"{len(self._checks):,}" if len(self._checks) else advice),
            ("rule", fill(_RULES[self.rule], 80)),
        ]
        if isinstance(estimate, Sampled):
            if estimate.dependent:
                facts.insert(2, ("their errors", "are correlated, so agreement counts for less"))
            facts.append(
                ("chains", f"{CHAINS} of {self._draws:,} draws, R-hat {estimate.r_hat:.2f}")
            )
        facts += [("caution", fill(caution, 80)) for caution in self._cautions]
        return f"Consensus on {len(data.index):,} rows of {len(self.classes)} classes", facts
