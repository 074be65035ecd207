"""Deciding what a column holds, and converting it. Nothing ambiguous is guessed."""

import datetime as dt
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats, Ints
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import LARGEST_EXACT_FLOAT, factorise
from bayesnoise._inputs.spelling import FLAGS, spelled_alike

Kind = Literal["number", "flag", "date", "category"]

# The codes of a cell without a category, and of one whose category the fit did not have.
MISSING = -1
UNSEEN = -2

# What stands for a gap among numbers or dates, where it cannot be a value. In lower case.
_MISSING_MARK = re.compile(r"|\?|--?|\.|na|#?n/a|nan|null|none|<na>|nat")
_KIND_OF_DTYPE: dict[str, Kind] = {
    "b": "flag",
    "i": "number",
    "u": "number",
    "f": "number",
    "m": "number",  # A duration, in seconds.
    "M": "date",
}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}([-/])\d\d\1\d\d([T ].*)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
# Numbers and dates as a spreadsheet shows them, whose meaning depends on the locale.
_FORMATTED = re.compile(
    r"[-+(]?[$€£]? ?[-+]?\d[\d.,' \u00a0\u202f]*[%$€£]?[-)]?"
    rf"|(\d{{1,4}}[-/. ](\d\d?|{_MONTH})[-/. ]|{_MONTH} \d\d?,? )\d{{1,4}}( .*)?",
    re.IGNORECASE,
)
# Text with a few words among this share of numbers is a damaged column, and not a categorical one.
_MOSTLY = 0.8
# So few values can serve as categories, even if they were meant as numbers.
_FEW_LEVELS = 10


def infer_kind(name: str, values: NDArray[Any]) -> Kind:
    """Return what a column holds. `name` is how messages refer to it."""
    if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
        return "category"  # An empty column has no type, and categories accept anything later.
    if values.dtype.kind in _KIND_OF_DTYPE:
        return _KIND_OF_DTYPE[values.dtype.kind]
    distinct, codes = factorise(name, values)
    kinds = [_parse(cell).kind for cell in distinct]
    present = set(kinds) - {None}
    if not present:
        return "category"
    if present == {"flag"}:
        return "flag"
    if present <= {"flag", "number"}:
        return "number"
    if present == {"date"}:
        return "date"
    _check_not_damaged(name, distinct, kinds, np.bincount(codes, minlength=len(distinct)))
    return "category"


def _check_not_damaged(
    name: str, distinct: list[Any], kinds: list[Kind | None], counts: Ints
) -> None:
    """Refuse, or warn of, text that seems meant as numbers or dates.

    `kinds` and `counts` give the kind and the number of rows of each distinct cell.
    """
    text = [cell for cell, kind in zip(distinct, kinds, strict=True) if kind == "category"]
    all_formatted = all(_FORMATTED.fullmatch(str(cell).strip()) for cell in text)
    n_filled = counts[[kind is not None for kind in kinds]].sum()
    n_parsed = counts[[kind in ("number", "date") for kind in kinds]].sum()
    doubt = f"{name} seems to hold numbers or dates, but {some(text or distinct, 3)} cannot be read"
    remedy = "Convert the column, or give it a categorical type."

    rows_mostly_parse = n_parsed >= _MOSTLY * n_filled
    if len(distinct) > _FEW_LEVELS and (all_formatted or rows_mostly_parse):
        raise ValueError(f"{doubt} without guessing. {remedy}")

    levels_repeat = len(distinct) < n_filled / 2
    levels_are_mostly_numbers = kinds.count("number") > 2 * len(text)
    if levels_repeat and (all_formatted or levels_are_mostly_numbers):
        warn(f"{doubt} as such, so its values count as unordered categories. {remedy}")


def to_numbers(name: str, values: NDArray[Any], kind: Kind) -> Floats:
    """Convert to floats with NaN for missing. Dates become seconds since 1970, in UTC."""
    if values.dtype.kind in "mM":
        return _to_seconds(name, values, kind)
    # A column of dates that is now empty has the type of its NaNs.
    if values.dtype.kind in "biuf" and (kind != "date" or np.isnan(values).all()):
        numbers = values.astype(float)
    else:
        numbers = _parse_all(name, values, kind)
    if np.isinf(numbers).any():
        raise ValueError(f"{name} holds infinity. Replace it by a finite number, or by NaN.")
    if values.dtype.kind != "f":
        is_large = np.abs(numbers) >= LARGEST_EXACT_FLOAT
        _check_still_distinct(name, values[is_large], numbers[is_large])
    return numbers


def _to_seconds(name: str, times: NDArray[Any], kind: Kind) -> Floats:
    are_dates = times.dtype.kind == "M"
    if are_dates != (kind == "date"):
        raise ValueError(f"{name} holds times, but it held {kind}s in the fit.")
    origin = np.datetime64(0, "s") if are_dates else np.timedelta64(0, "s")
    return (times - origin) / np.timedelta64(1, "s")


def _parse_all(name: str, values: NDArray[Any], kind: Kind) -> Floats:
    distinct, codes = factorise(name, values)
    parsed = [_parse(cell) for cell in distinct]
    allowed = (None, "date") if kind == "date" else (None, "number", "flag")
    is_wrong = [each.kind not in allowed for each in parsed]
    if wrong := list(compress(distinct, is_wrong)):
        raise ValueError(f"{name} should hold {kind}s, but has {some(wrong, 3)}.")
    numbers = np.array([each.number for each in parsed], dtype=float)
    return numbers[codes]


def to_codes(name: str, values: NDArray[Any], categories: Sequence[str]) -> NDArray[np.int32]:
    """Convert to positions in `categories`, or to `MISSING` or `UNSEEN`."""
    distinct, codes = factorise(name, values)
    position = {"": MISSING} | {category: j for j, category in enumerate(categories)}
    found = np.array([position.get(category_text(cell), UNSEEN) for cell in distinct], np.int32)
    unseen = compress(distinct, found == UNSEEN)
    if numbers := [cell for cell in unseen if isinstance(cell, Real)]:
        numerals = {float(text) for text in categories if _NUMBER.fullmatch(text)}
        # Reading a file turns the codes "01" and "1.0" into the number 1.
        lost_their_text = bool(numerals.intersection(numbers))
        were_words = bool(categories) and not numerals
        are_recoded = were_words and values.dtype.kind in "biuf" and found.max() < 0
        if lost_their_text or are_recoded:
            raise ValueError(
                f"{name} holds {some(numbers, 3)}, but its categories are {some(categories)}. "
                "Code it as in the fit."
            )
    return found[codes]


def category_text(cell: Any) -> str:
    """Return the text that identifies a category: 2, 2.0 and " 2" are one. Missing is empty."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip()


def near_duplicates(categories: Sequence[str]) -> list[str]:
    """Return two categories that differ only in case, width, spacing or a final full stop."""
    return spelled_alike(categories, _loose_text)


def _loose_text(category: str) -> str:
    words = unicodedata.normalize("NFKC", category).split()
    text = " ".join(words).rstrip(".")
    # Single letters are codes, in which case often matters.
    return text.casefold() if len(text) > 1 else text


def _check_still_distinct(name: str, values: NDArray[Any], numbers: Floats) -> None:
    distinct, _ = factorise(name, values)
    if len(distinct) != len(np.unique(numbers)):
        raise ValueError(
            f"{name} holds integers too large to tell apart as floats. Subtract an offset, or "
            "drop the column if it is an ID."
        )


class _Parsed(NamedTuple):
    """What a cell holds, with None for a gap, and its value as a float if it has one."""

    kind: Kind | None
    number: float = np.nan


def _parse(cell: Any) -> _Parsed:
    if isinstance(cell, bool | np.bool_):
        return _Parsed("flag", float(cell))
    if isinstance(cell, dt.timedelta | np.timedelta64):
        seconds = np.timedelta64(cell) / np.timedelta64(1, "s")
        return _Parsed("number", float(seconds))
    if isinstance(cell, Real | Decimal):
        return _Parsed("number", float(cell))
    if isinstance(cell, complex):
        raise ValueError(f"Complex data not supported: X holds {cell}.")
    text = unicodedata.normalize("NFKC", category_text(cell))
    return _parse_text(text.replace("\N{MINUS SIGN}", "-"))


def _parse_text(text: str) -> _Parsed:
    if _MISSING_MARK.fullmatch(text.lower()):
        return _Parsed(None)
    if text.lower() in FLAGS:
        return _Parsed("flag", float(FLAGS[text.lower()]))
    if _NUMBER.fullmatch(text):
        return _Parsed("number", float(text))
    if not _ISO_DATE.fullmatch(text):
        return _Parsed("category")
    try:
        moment = dt.datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:  # It has the form of a date, but is none, like 2024-13-45.
        return _Parsed("category")
    zoned = moment.replace(tzinfo=moment.tzinfo or dt.UTC)
    return _Parsed("date", zoned.timestamp())
