"""Checked rows as users report them, kept in a form that no order or batching can change.

Inside the package a label is a *code*, its position among the classes, and a row is its position
in the table. Results go back to the user's labels and index only when they are shown.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnoise._base.checks import check_choice, some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Ints
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.classes import MISSING, label_vector, read_classes

Verified: TypeAlias = "Mapping[Hashable, Any] | pd.Series | pd.DataFrame | NDArray[Any]"

# What the user said of a check. Where a row is reported twice, the highest stands: a row that a
# hint names is not like the unchecked rows, even if a sample happened to hold it too.
UNSTATED = 0
SAMPLED = 1
HINTED = 2


def _empty() -> Ints:
    return np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Checks:
    """The checked rows in ascending order, their true codes, and what was `stated` of each."""

    rows: Ints = field(default_factory=_empty)
    truth: Ints = field(default_factory=_empty)
    stated: Ints = field(default_factory=_empty)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Bools | Ints) -> Checks:
        return Checks(self.rows[chosen], self.truth[chosen], self.stated[chosen])

    def unchecked(self, size: int) -> Bools:
        """Return whether each of `size` rows is still unchecked."""
        mask = np.ones(size, dtype=bool)
        mask[self.rows] = False
        return mask

    def wrong(self, labels: Ints) -> Bools:
        """Return whether each check found its row's label wrong."""
        return labels[self.rows] != self.truth

    def add(
        self,
        verified: Verified | None,
        index: pd.Index,
        classes: NDArray[Any],
        sampled: bool | None = None,
    ) -> Checks:
        """Return these checks with the user's. A repeated check counts once.

        `index` names the rows. It is a `pandas.RangeIndex` where the user's rows have no names.
        """
        if verified is None:
            return self
        new = _read(verified, index, classes, sampled)
        rows = np.concatenate([self.rows, new.rows])
        truth = np.concatenate([self.truth, new.truth])
        distinct, first, group = np.unique(rows, return_index=True, return_inverse=True)
        if (conflicts := rows[truth != truth[first[group]]]).size:
            raise ValueError(
                f"verified has conflicting checks: the rows {some(index[np.unique(conflicts)])} "
                "were checked twice, with different labels. Give each row one label. To correct "
                "an earlier check, edit result.checks and start again with it as verified=."
            )
        stated = np.full(len(distinct), UNSTATED)
        np.maximum.at(stated, group, np.concatenate([self.stated, new.stated]))
        if (kept_out := new.rows[new.stated < stated[group[len(self) :]]]).size and sampled:
            warn(
                f"The rows {some(index[kept_out], 3)} were marked sampled=False before, and stay "
                "so. To change that, edit result.checks and start again with it as verified=."
            )
        return Checks(frozen(distinct), frozen(truth[first]), frozen(stated))


def verified_labels(verified: Verified) -> NDArray[Any]:
    """Return the labels in any form of `verified`, gaps included, without their rows."""
    if isinstance(verified, pd.DataFrame):
        verified = _split_frame(verified)[0]
    if isinstance(verified, Mapping):
        return np.fromiter(verified.values(), dtype=object, count=len(verified))
    if isinstance(verified, pd.Series):
        return verified.to_numpy(dtype=object)
    return label_vector(verified, "verified")


def check_distinct_rows(index: pd.Index) -> None:
    """Refuse an index under which a checked row could not be found again."""
    if not index.is_unique:
        raise ValueError(
            f"The labels' index has duplicates ({some(index[index.duplicated()].unique(), 3)}), "
            "so a check cannot name its row. Use .reset_index(drop=True) on the inputs."
        )


def _read(verified: Verified, index: pd.Index, classes: NDArray[Any], sampled: Any) -> Checks:
    """Return one report's checks, in its own order. A gap is a row that was not checked."""
    if sampled is not None:
        sampled = check_choice("sampled", sampled, (True, False))
    if isinstance(verified, pd.DataFrame):
        _check_names_are_the_index(verified, len(index))
        verified, column = _split_frame(verified)
        sampled = column if sampled is None else sampled
    names = _row_names(verified, len(index))
    labels = verified_labels(verified)
    is_mask = len(labels) == len(index) and pd.api.types.infer_dtype(labels, False) == "boolean"
    if is_mask and classes.dtype != bool:
        raise ValueError(
            "verified holds booleans, like a mask of the checked rows. Give each checked row's "
            f"true label, one of {some(classes)}, and NaN for the others."
        )
    truth = _true_codes(labels, classes)
    filled = np.flatnonzero(truth != MISSING)
    rows = filled if names is None else _positions(names[filled], index)
    stated = np.broadcast_to(_statements(sampled), truth.shape)
    return Checks(rows, truth[filled], stated[filled])


def _check_names_are_the_index(frame: pd.DataFrame, rows: int) -> None:
    """Refuse checks whose rows' names have become a column, as after a trip through a file."""
    others = frame.columns.drop(["true_label", "sampled"], errors="ignore")
    is_numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0
    if is_numbered and len(others) and "true_label" in frame and 0 < len(frame) < rows:
        raise ValueError(
            f"verified has the default index, and the further columns {some(others)}. If one of "
            "those names the rows, use .set_index(that column). Otherwise drop them."
        )


def _split_frame(frame: pd.DataFrame) -> tuple[pd.Series, pd.Series | None]:
    if "true_label" not in frame.columns:
        raise ValueError(
            f"verified is a frame with the columns {some(frame.columns)}. It needs a column "
            "true_label, and may have a column sampled, as result.checks does."
        )
    return frame["true_label"], frame.get("sampled")


def _statements(sampled: pd.Series | bool | None) -> Ints:
    values = pd.Series(sampled, dtype=object) if sampled is not None else pd.Series([None])
    is_sampled = values.isin([True])
    is_hinted = values.isin([False])
    if (odd := values[~(is_sampled | is_hinted | values.isna())]).size:
        raise ValueError(f"The column sampled must hold True or False, but has {some(odd, 3)}.")
    return np.select([is_sampled, is_hinted], [SAMPLED, HINTED], UNSTATED)


def _row_names(verified: Any, rows: int) -> pd.Index | None:
    """Return the rows' names, or None for a vector that has an entry for every row."""
    if isinstance(verified, Mapping):
        return pd.Index(list(verified))
    if isinstance(verified, pd.Series):
        return verified.index
    if np.shape(verified) != (rows,):
        kind = f"{type(verified).__module__.partition('.')[0]}.{type(verified).__name__}"
        raise TypeError(
            "verified must be a dict or a pandas Series from each checked row to its true label, "
            f"such as {{17: 'spam'}}, or a vector with an entry for each of the {rows:,} rows and "
            f"gaps where unchecked. Got {kind} of shape {np.shape(verified)}."
        )
    return None


def _positions(names: pd.Index, index: pd.Index) -> Ints:
    if names.empty:
        return _empty()
    check_distinct_rows(index)
    positions = index.get_indexer(names.tolist())
    if (absent := names[positions < 0]).size:
        raise ValueError(
            f"verified names rows that do not exist: {some(absent)}. The {len(index):,} rows are "
            f"named {some(index[:4], 3)}, as in the index of to_check()."
        )
    return positions


def _true_codes(labels: NDArray[Any], classes: NDArray[Any]) -> Ints:
    # True equals 1 in Python, but here it more likely means "the label was right".
    if len(classes) > 2 and any(isinstance(label, bool | np.bool_) for label in labels):
        raise ValueError(
            f"verified holds booleans. Give each row's true label, one of {some(classes)}."
        )
    return read_classes("verified", labels, classes)[1]
