"""The one reader of labels, for any number of classes.

Inside the package a label is a *code*: its position among the classes, or `MISSING` for a gap.
Results go back to the user's labels only when they are shown. The reader never guesses:

- None, NaN, a masked or blank cell, and the text of a missing value are gaps.
- A number and its text, such as 1 and "1", are one label, since reading a file mixes the two.
- So are texts that look the same, such as "yes" and "yes ".
- Other spellings of one label, such as "Yes" and "yes", are refused. Once the classes are known,
  a label belongs to the one class that it spells.
"""

from __future__ import annotations

from collections import Counter
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Ints, LabelsLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import LARGEST_EXACT_FLOAT, as_array, factorise, is_dask
from bayesnoise._inputs.markers import is_gap, suspected_marker
from bayesnoise._inputs.spelling import as_it_looks, is_number, plain_value, spelled_alike, spelling

MISSING = -1


def read_classes(
    name: str, values: NDArray[Any], classes: ArrayLike | None = None, *, missing: Any = None
) -> tuple[NDArray[Any], Ints]:
    """Return the classes of an array of labels, and each label's code, or `MISSING` for a gap.

    The classes are the distinct labels in sorted order, unless `classes` lists them. `missing` is
    a further marker of gaps, or a list of them. `name` is how messages refer to the labels.
    """
    found, positions = factorise(name, values.ravel())
    labels = list(compress(found, ~gap_mask(found, missing)))
    if classes is None:
        known = _sorted_classes(name, labels, values.dtype)
        if len(labels) < len(found):
            known = whole_as_integers(known)
    else:
        known = _listed_classes(classes)
    code_of = _match(name, labels, known)
    codes = np.array([code_of.get(cell, MISSING) for cell in found], dtype=np.intp)
    return frozen(known), frozen(codes[positions].reshape(values.shape))


def read_labels(
    y: LabelsLike, classes: ArrayLike | None = None, *, name: str = "y"
) -> tuple[NDArray[Any], Ints]:
    """Return the classes and the codes of `y`, which must have one label in every row."""
    known, codes = read_classes(name, label_vector(y, name), classes)
    refuse_gaps(name, known, codes)
    if classes is None:
        _warn_of_marker(name, known.tolist())
    return known, codes


def label_vector(y: LabelsLike, name: str = "y") -> NDArray[Any]:
    """Return `y` as a vector with at least one label."""
    values = as_array(name, y.compute() if is_dask(y) else y)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one label a row, but has shape {values.shape}.")
    if len(values) == 0:
        raise ValueError(f"{name} is empty: there are no rows to learn from.")
    return values


def refuse_gaps(name: str, classes: NDArray[Any], codes: Ints) -> None:
    """Refuse a vector of codes in which a row has no label."""
    gaps = np.flatnonzero(codes == MISSING)
    if gaps.size:
        others = f"beside the values {some(classes)}" if len(classes) else "and no label at all"
        raise ValueError(
            f"{name} has a missing label (NaN, None or blank) at the positions {some(gaps)}, "
            f"{others}. Drop those rows."
        )


def whole_as_integers(values: NDArray[Any]) -> NDArray[Any]:
    """Return floats as integers if all are whole, for labels that only a NaN made floats."""
    if values.dtype.kind != "f":
        return values
    is_whole = values == np.round(values)
    is_exact = np.abs(values, dtype=float) < LARGEST_EXACT_FLOAT
    return values.astype(np.int64) if np.all(is_whole & is_exact) else values


def gap_mask(cells: list[Any], missing: Any = None) -> Bools:
    """Return which cells from `factorise` are gaps, or are among the markers in `missing`."""
    mask = np.array([is_gap(cell) for cell in cells], dtype=bool)
    if missing is None:
        return mask
    listed = list(missing) if isinstance(missing, set | frozenset) else missing
    markers, _ = factorise("missing", np.array(listed, dtype=object).ravel())
    # The marker -1 also matches the text "-1", which is what it becomes in a column of words.
    plain_markers = set(map(plain_value, markers))
    return mask | np.array([plain_value(cell) in plain_markers for cell in cells], dtype=bool)


def _sorted_classes(name: str, labels: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return the classes that some distinct labels stand for."""
    if dtype.kind not in "OUST":  # Numbers and dates have one type and one spelling.
        return np.array(sorted(labels), dtype)
    looks = Counter(map(as_it_looks, labels))
    # A label keeps its own spelling, unless another looks the same.
    merged = [label if looks[as_it_looks(label)] == 1 else as_it_looks(label) for label in labels]
    labels = list(dict.fromkeys(merged))
    texts = [label for label in labels if isinstance(label, str | bytes)]
    if alike := spelled_alike(texts):
        raise ValueError(
            f"{name} has the values {some(labels)}, of which {alike[0]!r} and {alike[1]!r} are "
            "one label spelled two ways: they differ only in case or spaces, or in format. "
            "Spell each class in one way, or rename one if they do differ. Where there is a "
            "classes= option, listing the classes settles it too."
        )
    values: list[Any] = list(map(plain_value, labels)) if any(map(is_number, labels)) else labels
    distinct = set(values)
    try:
        classes = np.array(sorted(distinct)).reshape(len(distinct))
    except (TypeError, ValueError) as error:
        raise _mixed_types(name, labels) from error
    has_integers = any(isinstance(value, int) for value in values)
    return whole_as_integers(classes) if has_integers else classes


def _mixed_types(name: str, labels: list[Any]) -> TypeError:
    one_of_each = {type(label): label for label in reversed(labels)}
    remedy = "Use one coding for all the labels."
    if marker := suspected_marker(labels):
        remedy = f"If {marker.value!r} marks a missing label, replace it with None."
    return TypeError(
        f"{name} must hold strings, numbers or booleans of one type, but mixes "
        f"{some(one_of_each.values())}. Its values are {some(labels)}. {remedy}"
    )


def _listed_classes(classes: ArrayLike) -> NDArray[Any]:
    listed = as_array("classes", classes)
    if listed.ndim != 1:
        raise TypeError(f"classes must be a list of labels, got {type(classes).__name__}.")
    distinct, _ = factorise("classes", listed)
    if len(distinct) < len(listed) or None in distinct:
        raise ValueError(f"classes must name each class once, but is {some(listed)}.")
    return listed.copy()


def _match(name: str, labels: list[Any], classes: NDArray[Any]) -> dict[Any, int]:
    """Return the code of each label: that of the class that it is, or else that it alone spells."""
    exact = {label: code for code, label in enumerate(classes.tolist())}
    code_of = {label: exact[label] for label in labels if label in exact}
    others = [label for label in labels if label not in exact]
    if not others:
        return code_of
    spellings = [spelling(label) for label in classes.tolist()]
    uses = Counter(spellings)
    spelled = {key: code for code, key in enumerate(spellings) if uses[key] == 1}
    if unknown := [label for label in others if spelling(label) not in spelled]:
        raise ValueError(
            f"{name} has labels that are not among the classes: {some(unknown)}. The classes are "
            f"{some(classes)}. Correct the labels, or list every class in classes=."
        )
    return code_of | {label: spelled[spelling(label)] for label in others}


def _warn_of_marker(name: str, classes: list[Any]) -> None:
    # Without the marker there must still be two classes, and -1, 0 and 1 are a common scale.
    if len(classes) < 3 or classes == [-1, 0, 1]:
        return
    if marker := suspected_marker(classes):
        warn(
            f"{name} has the values {some(classes)}, of which {marker.value!r} looks like a marker "
            "of a missing label, but counts as a class. If it is a marker, drop those rows. If it "
            "is a class, rename it."
        )
