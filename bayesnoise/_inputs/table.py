"""A user's features as the classes see them: numbers with NaN, and category codes."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Ints, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import factorise
from bayesnoise._inputs.frames import RawColumn, locate, split_columns
from bayesnoise._inputs.parsing import (
    UNSEEN,
    Kind,
    category_text,
    infer_kind,
    near_duplicates,
    to_codes,
    to_numbers,
)

# Such as id, user_id, CustomerId, index, or what pandas calls an index that it reads back.
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|index|unnamed: \d+)|.*[a-z]I[dD]")
# With fewer distinct values than this, nothing tells an ID from a feature.
_FEWEST_IDS = 20
# A few rows of an ID may repeat, so only this share of them need be distinct.
_DISTINCT_IDS = 0.9
# One new row may well have a new category. Several, with no known one, suggest another coding.
_FEWEST_UNSEEN = 2


@dataclass(frozen=True)
class Field:
    """One usable column.

    `key` is its name in a frame or its position in an array, and `label` is how it prints.
    Every kind but ``"category"`` is held as floats.
    """

    key: Hashable
    label: str
    position: int
    kind: Kind
    categories: tuple[str, ...] = ()

    def convert(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a read-only copy of the column, as floats or as category codes."""
        name = _mention(self.key)
        if self.kind == "category":
            return frozen(to_codes(name, values, self.categories))
        return frozen(to_numbers(name, values, self.kind))


@dataclass(frozen=True)
class Schema:
    """How the training columns were read, so that new rows are read in the same way."""

    fields: tuple[Field, ...]
    names: tuple[Hashable, ...] | None
    width: int

    def read(self, X: TableLike) -> Table:
        """Read new rows. A table of this schema passes through."""
        if isinstance(X, Table) and X.schema == self:
            return X
        names, raw, n_rows = split_columns(X)
        wanted = [field.position for field in self.fields]
        found = locate(names, len(raw), self.names, self.width, wanted)
        pairs = zip(self.fields, found, strict=True)
        columns = tuple(field.convert(raw[j].values) for field, j in pairs)
        table = Table(self, columns, n_rows)
        _warn_if_all_unseen(table, _FEWEST_UNSEEN)
        return table


@dataclass(frozen=True, eq=False)
class Table:
    """A private copy of some rows, with one array for each field of the schema."""

    schema: Schema
    columns: tuple[NDArray[Any], ...]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def take(self, rows: Ints | Bools | slice) -> Table:
        """Return the rows with these positions."""
        positions = np.arange(self.n_rows)[rows]
        columns = tuple(column[positions] for column in self.columns)
        return Table(self.schema, columns, len(positions))


def row_kinds(*tables: Table) -> NDArray[np.intp]:
    """Give equal rows equal numbers, through tables of one schema in turn."""
    columns = np.hstack([table.columns for table in tables])
    # In single precision, so that a copy in another type still matches.
    with np.errstate(over="ignore"):
        cells = columns.T.astype(np.float32, order="C")
    # Compared as bytes, two rows with NaN in one place are equal.
    row_bytes = cells.itemsize * cells.shape[1]
    rows = cells.view(f"V{row_bytes}").ravel()
    _, kinds = np.unique(rows, return_inverse=True)
    return kinds


def read_table(
    X: TableLike,
    declared: Mapping[Hashable, Sequence[Any] | None] | None = None,
    *,
    text_is_used: bool = False,
) -> Table:
    """Read training rows, leaving out IDs and free text with a warning. A table passes through.

    `declared` fixes how some columns are read, whatever they hold: a key maps to the column's
    categories, or to None for an ordered column. With `text_is_used`, something else reads the
    columns that are left out, so there is no warning, and the table may have no fields.
    """
    if isinstance(X, Table):
        return X
    names, raw, n_rows = split_columns(X)
    if n_rows == 0 or not raw:
        raise ValueError(f"X has no {'columns' if n_rows else 'rows'}.")
    declared = declared or {}
    keys = names or tuple(range(len(raw)))
    if unknown := [key for key in declared if key not in keys]:
        raise ValueError(f"X has no column {some(unknown)}. Its columns are {some(keys)}.")
    fields = []
    ignored = []
    for position, (key, column) in enumerate(zip(keys, raw, strict=True)):
        kind, categories = _describe(key, column, declared)
        if key not in declared and _is_identifier(key, column, kind, categories):
            ignored.append(key)
            continue
        label = key if isinstance(key, str) else f"x[{key}]"
        fields.append(Field(key, label, position, kind, categories))
        if not column.categorical and (pair := near_duplicates(categories)):
            warn(f"{_mention(key)} has {pair[0]!r} and {pair[1]!r} as different categories.")
    if not fields and not text_is_used:
        raise ValueError(f"X has only IDs or free text, in the columns {some(ignored)}.")
    if ignored and not text_is_used:
        warn(
            f"Ignoring the columns {some(ignored)}: most rows have a value of their own, as with "
            "IDs or free text. Drop them to silence this, or give one a categorical type to use it."
        )
    columns = tuple(field.convert(raw[field.position].values) for field in fields)
    schema = Schema(tuple(fields), names, len(raw))
    table = Table(schema, columns, n_rows)
    _warn_if_all_unseen(table, fewest=1)
    return table


def _warn_if_all_unseen(table: Table, fewest: int) -> None:
    for field, codes in zip(table.schema.fields, table.columns, strict=True):
        if not field.categories:
            continue
        n_unseen = np.count_nonzero(codes == UNSEEN)
        if n_unseen >= fewest and codes.max() < 0:
            warn(
                f"{_mention(field.key)} has none of its categories, {some(field.categories)}, so "
                "it tells no rows apart. Check how it is coded."
            )


def _mention(key: Hashable) -> str:
    return f"Column {key!r} of X"


def _describe(
    key: Hashable, column: RawColumn, declared: Mapping[Hashable, Sequence[Any] | None]
) -> tuple[Kind, tuple[str, ...]]:
    """Return what a column holds, and its categories if it has any."""
    name = _mention(key)
    if (categories := declared.get(key)) is not None:
        return "category", tuple(dict.fromkeys(map(category_text, categories)))
    if key in declared:  # As ordered. Text then fails to convert, with a message that quotes it.
        kind = infer_kind(name, column.values)
        return ("number" if kind == "category" else kind), ()
    kind = "category" if column.categorical else infer_kind(name, column.values)
    if kind != "category":
        return kind, ()
    distinct, _ = factorise(name, column.values)
    found = set(map(category_text, distinct)) - {""}
    return kind, tuple(sorted(found))


def _is_identifier(key: Hashable, column: RawColumn, kind: Kind, categories: Sequence[str]) -> bool:
    """Return whether a column is text that seldom repeats, or distinct numbers named like an ID."""
    name = _mention(key)
    if kind == "category":
        if column.categorical or len(categories) < _FEWEST_IDS:
            return False
        codes = to_codes(name, column.values, categories)
        n_filled = int(np.count_nonzero(codes >= 0))
        return len(categories) > n_filled / 2
    is_named_like_id = isinstance(key, str) and _ID_NAME.fullmatch(key)
    if kind != "number" or not is_named_like_id:
        return False
    distinct, _ = factorise(name, column.values)
    return len(distinct) >= max(_FEWEST_IDS, _DISTINCT_IDS * len(column.values))
