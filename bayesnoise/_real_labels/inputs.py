"""Labels of any number of classes, and checked rows, as users bring them.

Inside the package a label is a *code*, its position among the classes, and a row is its position
in the table. Results go back to the user's labels and index only when they are shown.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Ints, LabelsLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import as_array, factorise, is_blank
from bayesnoise._inputs.labels import label_vector

Verified: TypeAlias = "Mapping[Hashable, Any] | pd.Series"

MISSING = -1


def read_classes(
    name: str, values: NDArray[Any], classes: ArrayLike | None = None
) -> tuple[NDArray[Any], Ints]:
    """Return the classes of a vector of labels, and each label's code, or `MISSING` for a gap.

    The classes are the distinct labels in sorted order, unless the user has listed them.
    """
    found, positions = factorise(name, values)
    present = [label for label in found if not is_blank(label)]
    if classes is None:
        known = _sorted_classes(name, present, values.dtype)
    else:
        known = _listed_classes(classes)
    code_of = {label: code for code, label in enumerate(known.tolist())}
    if unknown := [label for label in present if label not in code_of]:
        raise ValueError(
            f"{name} has labels that are not among the classes: {some(unknown)}. The classes are "
            f"{some(known)}. Correct the labels, or list every class in classes=."
        )
    codes = np.array([code_of.get(label, MISSING) for label in found], dtype=np.intp)
    return frozen(known), frozen(codes[positions])


def read_labels(y: LabelsLike, classes: ArrayLike | None = None) -> tuple[NDArray[Any], Ints]:
    """Return the classes and the codes of `y`, which must have one label in every row."""
    known, codes = read_classes("y", label_vector(y), classes)
    if (gaps := np.flatnonzero(codes == MISSING)).size:
        raise ValueError(
            f"y has a missing label (NaN, None or blank) at the positions {some(gaps)}. "
            "Drop those rows."
        )
    return known, codes


def _sorted_classes(name: str, labels: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        classes = np.array(sorted(labels), None if dtype.kind in "OUS" else dtype)
        classes = classes.reshape(len(labels))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must hold strings, numbers or booleans of one type, but has {some(labels)}."
        ) from error
    spellings = [str(label).strip().casefold() for label in labels]
    counts = Counter(spellings)
    if alike := [label for label, key in zip(labels, spellings, strict=True) if counts[key] > 1]:
        warn(
            f"{name} has labels that differ only in case or spaces, and count as different "
            f"classes: {some(alike)}. Spell each class in one way."
        )
    return classes


def _listed_classes(classes: ArrayLike) -> NDArray[Any]:
    listed = as_array("classes", classes)
    if listed.ndim != 1:
        raise TypeError(f"classes must be a list of labels, got {type(classes).__name__}.")
    distinct, _ = factorise("classes", listed)
    if len(distinct) < len(listed) or None in distinct:
        raise ValueError(f"classes must name each class once, but is {some(listed)}.")
    return listed.copy()


@dataclass(frozen=True, eq=False)
class Checks:
    """The positions of the checked rows, in the order of checking, and their true codes."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    truth: Ints = field(default_factory=lambda: np.empty(0, np.intp))

    def __len__(self) -> int:
        return len(self.rows)

    def unchecked(self, size: int) -> Bools:
        """Return whether each of `size` rows is still unchecked."""
        mask = np.ones(size, dtype=bool)
        mask[self.rows] = False
        return mask

    def wrong(self, labels: Ints) -> Bools:
        """Return whether each check found its row's given label wrong."""
        return labels[self.rows] != self.truth

    def add(self, verified: Verified | None, index: pd.Index, classes: NDArray[Any]) -> Checks:
        """Return these checks followed by the user's. A repeated check counts once.

        `index` names the rows. It is a `pandas.RangeIndex` where the user's rows have no names.
        """
        if verified is None:
            return self
        names, labels = _names_and_labels(verified)
        rows = np.concatenate([self.rows, _positions(names, index)])
        truth = np.concatenate([self.truth, _true_codes(names, labels, classes)])
        _, first, group = np.unique(rows, return_index=True, return_inverse=True)
        if (conflicts := rows[truth != truth[first[group]]]).size:
            raise ValueError(
                f"verified has conflicting checks: the rows {some(index[np.unique(conflicts)])} "
                "were checked twice, with different labels. Give each row one label. To correct "
                "an earlier check, start again from the result without it."
            )
        first.sort()
        return Checks(frozen(rows[first]), frozen(truth[first]))


def check_distinct_rows(index: pd.Index) -> None:
    """Refuse an index under which a checked row could not be found again."""
    if not index.is_unique:
        raise ValueError(
            f"The labels' index has duplicates ({some(index[index.duplicated()].unique(), 3)}), "
            "so a check cannot name its row. Use .reset_index(drop=True) on the inputs."
        )


def _names_and_labels(verified: Verified) -> tuple[list[Hashable], NDArray[Any]]:
    if not isinstance(verified, Mapping | pd.Series):
        raise TypeError(
            "verified must be a dict or a pandas Series from each checked row to its true label, "
            f"such as {{17: 'spam'}}, but is of type {type(verified).__name__}."
        )
    pairs = list(verified.items())
    labels = np.fromiter((label for _, label in pairs), dtype=object, count=len(pairs))
    return [name for name, _ in pairs], labels


def _positions(names: list[Hashable], index: pd.Index) -> Ints:
    if not names:
        return np.empty(0, np.intp)
    check_distinct_rows(index)
    positions = index.get_indexer(names)
    if absent := [name for name, position in zip(names, positions, strict=True) if position < 0]:
        raise ValueError(
            f"verified names rows that do not exist: {some(absent)}. The {len(index):,} rows are "
            f"named {some(index[:4], 3)}, as in the index of to_check()."
        )
    return positions


def _true_codes(names: list[Hashable], labels: NDArray[Any], classes: NDArray[Any]) -> Ints:
    # True equals 1 in Python, but here it more likely means "the label was right".
    if len(classes) > 2 and any(isinstance(label, bool | np.bool_) for label in labels):
        raise ValueError(
            f"verified holds booleans. Give each row's true label, one of {some(classes)}."
        )
    _, codes = read_classes("verified", labels, classes)
    if gaps := [name for name, code in zip(names, codes, strict=True) if code == MISSING]:
        raise ValueError(
            f"verified has a missing label for the rows {some(gaps)}. Give the true label of "
            "every checked row, right or wrong, and leave the others out, as .dropna() does."
        )
    return codes
