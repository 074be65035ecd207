"""The scores of models or judged systems, as summaries of draws of the true labels."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnoise._base.checks import check_choice, some
from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Floats, Ints, Seed
from bayesnoise._real_labels.calibration import Calibration
from bayesnoise._real_labels.draws import (
    TAILS,
    draw_true_labels,
    equal_rows,
    in_blocks,
    summarise,
)
from bayesnoise._real_labels.evaluation.metrics import Metric
from bayesnoise._real_labels.evaluation.model import Votes
from bayesnoise._real_labels.evaluation.plot import plot_scores
from bayesnoise._real_labels.evaluation.scoring import ModelScores, PassRates
from bayesnoise._real_labels.sample import LEAST_WEIGHT, neyman_weights
from bayesnoise._real_labels.true_labels import CHAINS, DRAWING, FITTING, TrueLabels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Target = Literal["population", "table"]

# The part of a row's chance of a check that comes from what it tells of the best model.
_AIMS = {"scores": 0.3, "best": 0.9}
# Draws cost time in proportion to distinct rows times classes, so large tables get fewer. With the
# fewest, 200 in all, the end of an interval is off by about 5% of its width.
_WORK = 2_000_000
_SHORTEST_CHAIN = 50
_LONGEST_CHAIN = 500
# A user's function is called for each model in each draw.
_FUNCTION_CHAIN = 100
# Drawing the counts of fewer equal rows than this is slower than drawing each row.
_FEWEST_POOLED = 12
_MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Contest(Votes):
    """The votes, with what is scored on them and for which rows."""

    scorer: ModelScores | PassRates
    target: Target

    @cached_property
    def patterns(self) -> int:
        """The number of distinct rows."""
        return int(self.pattern.max()) + 1


@dataclass(frozen=True, repr=False)
class Difference(Summarised):
    """One score minus another, in the same draws of the true labels.

    Attributes
    ----------
    mean, lower, upper : float
        The posterior mean and the central 95% credible interval, in the metric's units.
    p_better : float
        The probability that the first is the better one. A tie counts as half.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> predictions = {"a": [0, 1, 1, 0], "b": [0, 1, 0, 1]}
    >>> scores = bn.evaluate(predictions, verified=[0, 1, 1, 0], target="table")
    >>> scores.difference("a", "b").mean
    0.5
    """

    mean: float
    lower: float
    upper: float
    p_better: float

    def _summary(self) -> tuple[str, list[tuple[str, Any]]]:
        facts = [
            ("mean", f"{self.mean:+.3f}"),
            ("95% interval", f"{self.lower:+.3f} to {self.upper:+.3f}"),
            ("P(first is better)", f"{self.p_better:.2f}"),
        ]
        return "Difference in scores", facts


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(TrueLabels):
    """The true scores of models or judged systems. `evaluate` and `pass_rates` return it.

    Each draw of the true labels z gives every model a score, such as its accuracy

        sum over i of w_i [prediction_i = z_i]  /  sum over i of w_i,

    where w is 1 for the table itself, and Exponential(1) for new rows like these. `prevalence` is
    for the same rows. The export adds ``score``, over ``model`` or ``system``.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> predictions = {"a": [0, 1, 1, 0], "b": [0, 1, 0, 1]}
    >>> bn.evaluate(predictions, verified=[0, 1, 1, 0], target="table").table[["mean", "p_best"]]
           mean  p_best
    model
    a       1.0     1.0
    b       0.5     0.0
    """

    _source: Contest

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model in the order given, or for each system in sorted order.

        ``mean``, ``lower`` and ``upper`` are the true score and its 95% credible interval.
        ``p_best`` is the probability of having the best score, with ties shared. ``naive`` is the
        score with no correction: against `y`, or by the judges' verdicts as they stand. Without
        `y`, it is against the checked labels, and the models' majority on the other rows.
        """
        table = summarise(self._draws["score"], self._scorer.names)
        return table.assign(p_best=self._p_best, naive=self._naive)

    def difference(self, first: Hashable, second: Hashable) -> Difference:
        """Return the score of `first` minus that of `second`, both named as in `table`.

        Two models share their rows and their true labels, so this interval is usually much
        narrower than their own intervals suggest.
        """
        scores = self._draws["score"]
        gaps = scores[:, self._position(first)] - scores[:, self._position(second)]
        lower, upper = np.quantile(gaps, TAILS)
        p_better = (1 + self._direction * np.sign(gaps).mean()) / 2
        return Difference(float(gaps.mean()), float(lower), float(upper), float(p_better))

    def to_check(
        self, n: int, *, aim: Literal["scores", "best"] = "scores", rng: Seed = None
    ) -> pd.DataFrame:
        """Choose a fair sample of the unchecked rows that settles the scores.

        A row's chance is a mix of two parts: the doubt about its true label, and how far the
        contenders for the top disagree on it. The result remembers the rows, so that `verify` can
        tell them from rows that were found in other ways.

        Parameters
        ----------
        n : int
            The number of rows. If fewer are unchecked, all of those are returned.
        aim : {"scores", "best"}
            The second part gets 30% of the mix for "scores", and 90% for "best".
        rng : int or numpy.random.Generator, optional
            Seeds the choice.

        Returns
        -------
        pandas.DataFrame
            As from `suspects`, but in a random order, so that you may stop early.
        """
        share = _AIMS[check_choice("aim", aim, _AIMS)]
        deviation = neyman_weights(self._proba)
        of_scores, of_best = self._scorer.weigh(self._source, deviation, self._p_best)
        weights = (1 - share) * of_scores / of_scores.mean()
        if of_best.any():
            weights += share * of_best / of_best.mean()
        return self._offer(n, np.maximum(weights, LEAST_WEIGHT * weights.mean()), rng)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the scores in order, with their intervals, naive scores and P(best).

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, which are returned.
        """
        return plot_scores(self._ranked, self._scorer.title, f"{self._rows}, {self._basis}", ax)

    @property
    def _scorer(self) -> ModelScores | PassRates:
        return self._source.scorer

    @property
    def _direction(self) -> int:
        return 1 if self._scorer.higher_is_better else -1

    @property
    def _ranked(self) -> pd.DataFrame:
        return self.table.sort_values("mean", ascending=self._direction < 0, kind="stable")

    @property
    def _rows(self) -> str:
        return "on new rows like these" if self._source.target == "population" else "on this table"

    def _position(self, name: Hashable) -> int:
        names = self._scorer.names.tolist()
        if name not in names:
            noun = self._scorer.noun
            raise ValueError(f"There is no {noun} {name!r}. The {noun}s are {some(names)}.")
        return names.index(name)

    @cached_property
    def _naive(self) -> Floats:
        return self._scorer.naive(self._source, self._checks)

    @cached_property
    def _p_best(self) -> Floats:
        merits = self._direction * self._draws["score"]
        is_best = merits == merits.max(axis=1, keepdims=True)
        return np.mean(is_best / is_best.sum(axis=1, keepdims=True), axis=0)

    @property
    def _chain_length(self) -> int:
        if isinstance(self._scorer, ModelScores) and self._scorer.metric.function:
            return _FUNCTION_CHAIN
        affordable = _WORK // (self._source.patterns * len(self.classes))
        return min(max(affordable, _SHORTEST_CHAIN), _LONGEST_CHAIN)

    @cached_property
    def _calibration(self) -> Calibration:
        sample = self._sampled if self._unchecked_rows.size else self._sampled[np.arange(0)]
        design = self._source.design(sample.rows)
        return Calibration.fit(design, sample.truth, self._stream(FITTING))

    @cached_property
    def _posterior(self) -> tuple[dict[str, Floats], Floats]:
        return self._simulate(CHAINS * self._chain_length, self._stream(DRAWING))

    @property
    def _draws(self) -> dict[str, Floats]:  # type: ignore[override]
        return self._posterior[0]

    def _unchecked_proba(self) -> Floats:
        return self._posterior[1][self._source.pattern]

    def _draw(self, chains: int, length: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self._simulate(chains * length, rng)[0]

    def _simulate(self, draws: int, rng: np.random.Generator) -> tuple[dict[str, Floats], Floats]:
        """Return the draws, and each distinct row's probabilities, from one pass over the rows."""
        source = self._source
        classes = len(self.classes)
        is_population = source.target == "population"
        proba = np.zeros((source.patterns, classes))

        def unchecked() -> Iterator[tuple[Ints, Floats]]:
            rows, sizes = _pooled(source.pattern, self._unchecked_rows)
            coefficients = self._calibration.draw(draws, rng)
            for block in draw_true_labels(source.design, rows, sizes, classes, coefficients, rng):
                proba[source.pattern[block.rows]] = block.proba
                yield block.rows, block.counts

        def checked() -> Iterator[tuple[Ints, Floats]]:
            checks = self._checks
            for block in in_blocks(len(checks), classes, draws):
                truth = np.eye(classes, dtype=np.float32)[checks.truth[block], :, None]
                yield checks.rows[block], np.repeat(truth, draws, axis=2)

        truths = chain(unchecked(), checked())
        weighted = ((rows, _bootstrap(counts, rng)) for rows, counts in truths)
        scores, class_sizes = self._scorer.draw(
            source, weighted if is_population else truths, draws, rng if is_population else None
        )
        prevalence = class_sizes / class_sizes.sum(axis=0)
        return {"score": scores.T, "prevalence": prevalence.T}, proba

    @cached_property
    def _doubt(self) -> Floats:
        if self._source.given is None:
            return 1 - self._proba.max(axis=1)
        return 1 - self._proba[np.arange(len(self._proba)), self._source.given]

    def _check_order(self) -> Ints:
        order = super()._check_order()
        system = self._source.system
        return order if system is None else order[np.argsort(system[order], kind="stable")]

    def _describe(self, rows: Ints) -> pd.DataFrame:
        if self._source.given is None:
            return super()._describe(rows)
        return self._describe_given(rows, self._proba[rows])

    def _stored_source(self) -> dict[str, Any]:
        source = self._source
        scorer = self._scorer
        fields = ("classes", "index", "predictions", "given", "system", "target")
        stored = {name: getattr(source, name) for name in fields} | {"names": scorer.names}
        if isinstance(scorer, PassRates):
            return stored | {"metric": None, "positive": scorer.positive}
        metric = scorer.metric
        is_function = metric.function is not None
        return stored | {
            "metric": metric.name,
            "positive": metric.positive,
            "is_function": is_function,
        }

    @classmethod
    def _restored_source(cls, stored: dict[str, Any]) -> Contest:
        fields = [stored[name] for name in ("classes", "index", "predictions", "given", "system")]
        scorer: ModelScores | PassRates
        if stored["metric"] is None:
            scorer = PassRates.of(stored["names"], stored["positive"], stored["classes"])
        else:
            function = stored.get("function")
            metric = Metric(stored["metric"], stored["classes"], stored["positive"], function)
            scorer = ModelScores(stored["names"], metric)
        return Contest(*fields, scorer=scorer, target=stored["target"])

    def _observed(self) -> dict[str, NDArray[Any]]:
        given = self._source.given
        return {"predictions": self._source.predictions} | ({} if given is None else {"y": given})

    def _dims(self) -> dict[str, list[str]]:
        noun = self._scorer.noun
        voter = "model" if noun == "model" else "judge"
        return self._DIMS | {"score": [noun], "predictions": ["row", voter], "y": ["row"]}

    def _coords(self) -> dict[str, Any]:
        return super()._coords() | {self._scorer.noun: self._scorer.names}

    def _facts(self) -> dict[str, Any]:
        return {"metric": self._scorer.title, "target": self._source.target}

    def _tables(self) -> list[tuple[Any, ...]]:
        ranked = self._ranked
        lines = [
            (
                name,
                f"{line['mean']:.3f}",
                f"{line['lower']:.3f} to {line['upper']:.3f}",
                f"{line['p_best']:.2f}",
                f"{line['naive']:.3f}",
            )
            for name, line in ranked[:_MOST_SHOWN].iterrows()
        ]
        title = f"True {self._scorer.title} {self._rows}"
        if len(ranked) > _MOST_SHOWN:
            title += f": the best {_MOST_SHOWN} of {len(ranked):,}"
        header = (self._scorer.noun, "mean", "95% interval", "P(best)", "naive")

        facts = self._check_facts()
        gaps = np.count_nonzero(self._source.predictions < 0)
        if gaps and isinstance(self._scorer, ModelScores):
            facts.append(("missing predictions", f"{gaps:,}, counted as wrong"))
        if not len(self._sampled) and self._unchecked_rows.size:
            facts.append(("intervals", "wide, as they rest on the prior until a sample is checked"))
        basis = f"From {len(self._source.index):,} rows of {len(self.classes)} classes"
        return [(title, lines, header), (basis, facts)]


def _pooled(pattern: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return sets of equal rows, as one row of each and their sizes."""
    first, sizes = equal_rows(pattern, rows)
    is_small = sizes < _FEWEST_POOLED
    copies = np.where(is_small, sizes, 1)
    return first.repeat(copies), np.where(is_small, 1, sizes).repeat(copies)


def _bootstrap(counts: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Give each row an Exponential(1) weight. Those of n equal rows sum to a Gamma(n) draw."""
    if counts[:, :, 0].sum(axis=1).max() > 1:
        return rng.standard_gamma(counts, dtype=np.float32)
    counts *= rng.standard_exponential((len(counts), 1, counts.shape[2]), np.float32)
    return counts
