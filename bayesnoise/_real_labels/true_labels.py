"""One posterior over the true labels, and the loop by which checked rows improve it.

    a source of labels  ->  first guess  ->  calibration  ->  draws of the true labels  ->  answers

A source is whatever the user has: one label a row and a model's probabilities, several annotators,
or models' predictions. The sampled checks (`sample`) calibrate its first guess (`calibration`).
Every answer is then a summary of joint draws of the true labels (`draws`).

The source, the checks, the offered rows and a seed are a result's whole state. All else is computed
from them on first use, so the order of calls cannot matter, and those four are what is saved.

A subclass supplies `_unchecked_proba` and `_draw`, says how its source is stored, and adds its own
summaries. Draws can be trusted only for what the calibration has terms for, so there is no public
way to draw the labels themselves.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from textwrap import fill
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnoise._base.checks import check_count
from bayesnoise._base.display import Summarised
from bayesnoise._base.types import Floats, Ints, Seed
from bayesnoise._base.warnings import warn
from bayesnoise._real_labels import plots
from bayesnoise._real_labels.checks import Checks, Verified, check_distinct_rows
from bayesnoise._real_labels.draws import summarise
from bayesnoise._real_labels.sample import Sample, choose_rows, neyman_weights

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHAINS = 4
# An export holds each draw's confusions or scores, so its size is bounded.
MOST_DRAWS = 100_000
_LEAST_SUSPECTS = 10
# Each use of the seed has a stream of its own, so that none depends on which came first.
FITTING = 0
DRAWING = 1


class Source(Protocol):
    """The user's labels, and whatever follows from them before any check."""

    @property
    def classes(self) -> NDArray[Any]:
        """The classes in the user's coding."""

    @property
    def index(self) -> pd.Index:
        """The user's names for the rows."""

    @property
    def guess(self) -> Ints:
        """The label of each row that a check confirms or overturns."""

    @property
    def doubt(self) -> Floats:
        """The probability before checks that the guess is wrong, or anything in that order."""


def new_seed(rng: Seed) -> int:
    """Return the number that seeds all of a result's later draws."""
    return int(np.random.default_rng(rng).integers(2**63))


def _lost_its_index(verified: Verified, offers: list[Ints]) -> bool:
    """Return whether a series as long as the last offer is numbered from 0, unlike that offer."""
    if not (offers and len(offers[-1]) and isinstance(verified, pd.Series)):
        return False
    size = len(offers[-1])
    return verified.index.equals(pd.RangeIndex(size)) and int(offers[-1].max()) >= size


@dataclass(frozen=True, eq=False, repr=False)
class TrueLabels(Summarised):
    """A posterior over the true labels of a table's rows, which checked rows improve.

    `label_noise`, `consensus`, `evaluate` and `pass_rates` each return one. With offsets o and
    features x that depend on the source of the labels,

        P(row i is truly of class k | beta)  is proportional to  exp(o_ik + x_ik . beta),

    where beta has a prior, and is fitted to a fair sample of checked rows. Every interval is
    a 95% credible interval, from draws of beta and then of all the unchecked rows' labels. Checks
    are taken as true. A result never changes: `verify` returns a new one.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> rng = np.random.default_rng(0)
    >>> truth = rng.integers(2, size=300)
    >>> result = bn.consensus(truth[:, None] ^ (rng.random((300, 3)) < 0.2), rng=0)
    >>> rows = result.to_check(40, rng=0).index
    >>> result = result.verify(dict(zip(rows, truth[rows])))
    >>> int(result.checks["sampled"].sum()), list(result.prevalence)
    (40, ['mean', 'lower', 'upper'])
    """

    _source: Source
    _seed: int
    _checks: Checks = field(default_factory=Checks)
    # The rows of each call of `to_check`. They were unchecked then, so adding to this list changes
    # nothing about this result, only about those that `verify` makes from it.
    _offers: list[Ints] = field(default_factory=list)

    # The dimensions of the exported variables, after chain and draw.
    _DIMS: ClassVar[dict[str, list[str]]] = {"prevalence": ["true"]}
    # The variables that describe the sampler, and not the posterior.
    _SAMPLE_STATS: ClassVar[tuple[str, ...]] = ()

    @property
    def classes(self) -> NDArray[Any]:
        """The classes, in the order of the columns of `clean_proba`."""
        return self._source.classes

    @property
    def labels(self) -> pd.Series:
        """Each row's likeliest true label, in the coding of the labels given."""
        return pd.Series(self.classes[self._proba.argmax(axis=1)], self._source.index, name="label")

    @property
    def clean_proba(self) -> pd.DataFrame:
        """The probability of each row's true label, rows by classes."""
        return pd.DataFrame(self._proba, self._source.index, self.classes, copy=True)

    @property
    def prevalence(self) -> pd.DataFrame:
        """Each class's true share of the rows: its ``mean``, ``lower`` and ``upper``."""
        return summarise(self._draws["prevalence"], pd.Index(self.classes, name="true"))

    @property
    def checks(self) -> pd.DataFrame:
        """Each checked row's ``true_label``, and whether it counts as ``sampled``.

        `verify` and the option ``verified=`` take this frame as it is.
        """
        columns = {
            "true_label": self.classes[self._checks.truth],
            "sampled": self._sample.in_sample,
        }
        return pd.DataFrame(columns, self._source.index[self._checks.rows], copy=True)

    @property
    def verified(self) -> pd.Series:
        """The true labels of the checked rows. Use `checks` to pass them to a new result."""
        if 0 < len(self._sampled) < len(self._checks):
            warn(
                "verified does not say which checks are a sample, and some of these are not. "
                "Given to a new result, those would bias it. Use checks instead."
            )
        return self.checks["true_label"]

    def suspects(self, n: int | None = None) -> pd.DataFrame:
        """Rank the unchecked rows by the probability that their label is wrong.

        These are the rows most worth another look. They are no sample: see `to_check`.

        Parameters
        ----------
        n : int, optional
            The number of rows. By default, all that are more likely wrong than right, and at
            least ten.

        Returns
        -------
        pandas.DataFrame
            Under the rows' names: the index of pandas inputs, or else the rows' positions. Where
            each row was given a label, the columns are that ``label``, the ``likelier_label`` and
            the ``flip_probability``. Otherwise they are the likeliest ``label`` and its
            ``probability``.
        """
        rows = self._unchecked_rows
        doubt = self._doubt[rows]
        if n is None:
            n = max(int(np.count_nonzero(doubt > 0.5)), _LEAST_SUSPECTS)
        order = np.argsort(-doubt, kind="stable")
        return self._describe(rows[order[: check_count("n", n, 0)]])

    def to_check(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Choose a fair sample of the unchecked rows, the doubtful ones more often.

        A row's chance is proportional to sqrt(1 - sum of p^2), over its classes' probabilities p,
        and the rows are spread over all classes and levels of doubt. The result remembers them, so
        that `verify` can tell them from rows that were found in other ways.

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
        return self._offer(n, self._check_weights(), rng)

    def verify(self, verified: Verified, *, sampled: bool | None = None) -> Self:
        """Return a new result that also knows the true labels of these rows.

        The same checks give the same result, in any order and in any batches.

        Parameters
        ----------
        verified : dict, pandas.Series or pandas.DataFrame
            From each checked row, named as in `to_check`, to its true label. Include the rows
            whose label was right. A gap, such as NaN, is a row that was not checked. A vector
            with an entry for every row will do too, and so will a frame like `checks`.
        sampled : bool, optional
            True if the rows were chosen at random or by `to_check`: they then calibrate all the
            other rows. False if a hint led to them, such as a complaint or `suspects`: they then
            settle only themselves. By default the rows that `to_check` offered are the sample, and
            if you checked none of those, or only some by chance, all the checks are.

        Warns
        -----
        BayesNoiseWarning
            If chance cannot explain checks that would count as a sample by default, as when all of
            them found errors. They then settle only their own rows.
        """
        checks = self._checks.add(verified, self._source.index, self.classes, sampled)
        if sampled is None and _lost_its_index(verified, self._offers):
            warn(
                f"verified has the default index, so it names the rows 0 to {len(verified) - 1}. "
                "If it answers the rows of to_check, pass pd.Series(answers, rows.index)."
            )
        return self._with_checks(checks)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each class's prevalence with its interval, on `ax` if given, and return the axes."""
        ax = plots.plot_intervals(self.prevalence, "true share of the rows", ax)
        ax.set_title(f"Prevalence {self._basis}", size="medium")
        return ax

    def to_arviz(self, *, draws: int | None = None, chains: int = CHAINS, rng: Seed = None) -> Any:
        """Return posterior draws, in the container of the installed ArviZ.

        ``posterior`` has ``prevalence`` over ``true``, and what this kind of result adds.
        ``observed_data`` has the labels and the checks, as positions among the classes and the
        rows. An export cannot be turned back into a result: use `save` for that.

        Parameters
        ----------
        draws, chains : int, optional
            The draws in each chain, and the chains. By default they are the very draws behind
            this result's intervals. Independent draws are dealt into chains too.
        rng : int or numpy.random.Generator, optional
            Seeds new draws.
        """
        from bayesnoise._base.arviz import export

        chains = check_count("chains", chains)
        length = self._chain_length if draws is None else check_count("draws", draws)
        if (chains, length) == (CHAINS, self._chain_length) and rng is None:
            drawn = {name: values.copy() for name, values in self._draws.items()}
        elif chains * length > MOST_DRAWS:
            raise ValueError(
                f"draws times chains is {chains * length:,}. The limit is {MOST_DRAWS:,}."
            )
        else:
            generator = self._stream(DRAWING) if rng is None else np.random.default_rng(rng)
            drawn = self._draw(chains, length, generator)

        groups: dict[str, dict[str, Any]] = {}
        for name, values in drawn.items():
            group = "sample_stats" if name in self._SAMPLE_STATS else "posterior"
            groups.setdefault(group, {})[name] = values.reshape(chains, length, *values.shape[1:])
        observed = self._observed()
        if len(self._checks):
            observed["checked_row"] = self._checks.rows
            observed["true_label"] = self._checks.truth
            observed["sampled"] = self._sample.in_sample.astype(np.int8)
        groups["observed_data"] = {name: values.copy() for name, values in observed.items()}
        dims = dict.fromkeys(("checked_row", "true_label", "sampled"), ("check",)) | self._dims()
        facts = self._facts()
        if self._cautions:
            facts["caution"] = " ".join(self._cautions)
        return export(groups, dims=dims, coords=self._coords(), attrs=facts)

    def save(self, path: str | PathLike[str]) -> None:
        """Write this result to one netCDF file, from which `load` resumes it.

        The file holds the inputs, the checks, the rows that `to_check` offered and the seed. If
        writing fails or is interrupted, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str or path-like
            The file to write or replace.
        """
        from bayesnoise._real_labels.storage import write

        state = {
            "seed": self._seed,
            "checked_row": self._checks.rows,
            "true_label": self._checks.truth,
            "stated": self._checks.stated,
            "offered_row": np.concatenate([np.empty(0, np.intp), *self._offers]),
            "offer_size": np.array([len(offer) for offer in self._offers], np.intp),
        }
        write(path, type(self).__name__, state | self._stored_source())

    @classmethod
    def _restore(cls, stored: dict[str, Any]) -> Self:
        """Return the result that `save` stored."""
        checks = Checks(stored["checked_row"], stored["true_label"], stored["stated"])
        offers = np.split(stored["offered_row"], stored["offer_size"].cumsum())[:-1]
        return cls(cls._restored_source(stored), stored["seed"], checks, offers)

    # What each kind of result supplies.

    def _unchecked_proba(self) -> Floats:
        """Return a new array of rows by classes. Its checked rows will be overwritten."""
        raise NotImplementedError

    def _draw(self, chains: int, length: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Return joint draws by name, ``prevalence`` among them. Chain follows chain on axis 0."""
        raise NotImplementedError

    def _stored_source(self) -> dict[str, Any]:
        """Return the inputs by name, as `storage.write` takes them."""
        raise NotImplementedError

    @classmethod
    def _restored_source(cls, stored: dict[str, Any]) -> Source:
        """Return the source that `_stored_source` described."""
        raise NotImplementedError

    def _observed(self) -> dict[str, NDArray[Any]]:
        """Return the labels, for the export."""
        raise NotImplementedError

    # What it may change.

    @property
    def _chain_length(self) -> int:
        # With 2,000 draws in all, the end of an interval is off by about 1.5% of the width.
        return 500

    def _dims(self) -> dict[str, list[str]]:
        return self._DIMS

    def _coords(self) -> dict[str, Any]:
        return {"true": self.classes, "given": self.classes}

    def _facts(self) -> dict[str, Any]:
        return {}

    @cached_property
    def _cautions(self) -> tuple[str, ...]:
        return (self._sample.caution,) if self._sample.caution else ()

    @cached_property
    def _draws(self) -> dict[str, Floats]:
        return self._draw(CHAINS, self._chain_length, self._stream(DRAWING))

    @cached_property
    def _doubt(self) -> Floats:
        """The probability that each row's reported label is wrong."""
        return 1 - self._proba.max(axis=1)

    def _check_weights(self) -> Floats:
        return neyman_weights(self._proba)

    def _check_order(self) -> Ints:
        """Return the rows in an order that keeps similar ones together."""
        return np.lexsort((self._doubt, self._source.guess))

    def _describe(self, rows: Ints) -> pd.DataFrame:
        proba = self._proba[rows]
        columns = {"label": self.classes[proba.argmax(axis=1)], "probability": proba.max(axis=1)}
        return pd.DataFrame(columns, self._source.index[rows])

    # What they share.

    def _with_checks(self, checks: Checks) -> Self:
        """Return the result for these checks, and warn of whatever may mislead in it."""
        result = replace(self, _checks=checks, _offers=list(self._offers))
        for caution in result._cautions:
            warn(caution)
        return result

    def _stream(self, use: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, use])

    @cached_property
    def _sample(self) -> Sample:
        return Sample.among(self._checks, self._offers, self._source.guess, self._source.doubt)

    @cached_property
    def _sampled(self) -> Checks:
        """The checks that may inform the calibration."""
        return self._checks[self._sample.in_sample]

    @property
    def _unchecked_rows(self) -> Ints:
        return np.flatnonzero(self._checks.unchecked(len(self._source.index)))

    @cached_property
    def _proba(self) -> Floats:
        proba = self._unchecked_proba()
        proba[self._checks.rows] = 0
        proba[self._checks.rows, self._checks.truth] = 1
        return proba

    def _offer(self, n: int, weights: Floats, rng: Seed) -> pd.DataFrame:
        n = check_count("n", n, 0)
        check_distinct_rows(self._source.index)
        order = self._check_order()
        rows = order[self._checks.unchecked(len(order))[order]]
        chosen = choose_rows(rows, weights[rows], n, np.random.default_rng(rng))
        self._offers.append(chosen)
        return self._describe(chosen)

    def _describe_given(self, rows: Ints, proba: Floats) -> pd.DataFrame:
        """Describe rows whose guess is a label that the user gave. `proba` is theirs alone."""
        columns = {
            "label": self.classes[self._source.guess[rows]],
            "likelier_label": self.classes[proba.argmax(axis=1)],
            "flip_probability": self._doubt[rows],
        }
        return pd.DataFrame(columns, self._source.index[rows])

    @property
    def _basis(self) -> str:
        """What the result rests on, for a title."""
        if not self._unchecked_rows.size:
            return "with every row checked"
        if len(self._sampled):
            return f"after {len(self._sampled):,} sampled checks"
        return "before any sampled check"

    def _check_facts(self) -> list[tuple[str, Any]]:
        """Return the display's lines on the checks and the cautions."""
        sampled = len(self._sampled)
        others = len(self._checks) - sampled
        if not self._unchecked_rows.size:
            text = f"all {len(self._checks):,}"
        elif not len(self._checks):
            text = "none: label the rows of to_check(50), then verify() them"
        elif not others:
            text = f"{sampled:,}, all sampled"
        else:
            text = f"{sampled:,} sampled, and {others:,} others that settle only themselves"
        cautions = [("caution", fill(caution, 80)) for caution in self._cautions]
        return [("checked rows", text), *cautions]
