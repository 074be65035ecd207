"""Deciding what a column holds, and converting it. Nothing ambiguous is guessed."""

import datetime as dt
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import factorise

Kind = Literal["number", "flag", "date", "category"]

MISSING, UNSEEN = -1, -2

_MISSING_MARKS = {
    "",
    "?",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "<na>",
    "nat",
}
_FLAGS = {"false": 0.0, "true": 1.0}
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
_FEW_LEVELS = 10


def infer_kind(name: str, values: NDArray[Any]) -> Kind:
    """Return what a column holds. `name` is how messages refer to it."""
    if values.dtype.kind == "f" and np.isnan(values[0]) and np.isnan(values).all():
        return "category"  # An empty column has no type, and categories accept anything later.
    if values.dtype.kind in "biufmM":
        return {"b": "flag", "M": "date"}.get(values.dtype.kind, "number")  # type: ignore[return-value]
    distinct, codes = factorise(name, values)
    kinds = [_parse(cell)[0] for cell in distinct]
    present = set(kinds) - {None}
    if not present:
        return "category"
    if present <= {"flag", "number"}:
        return "flag" if present == {"flag"} else "number"
    if present == {"date"}:
        return "date"
    text = [cell for cell, kind in zip(distinct, kinds, strict=True) if kind == "category"]
    strange = [cell for cell in text if not _FORMATTED.fullmatch(str(cell).strip())]
    rows = np.bincount(codes, minlength=len(distinct))
    filled = sum(n for n, kind in zip(rows, kinds, strict=True) if kind is not None)
    parsed = sum(n for n, kind in zip(rows, kinds, strict=True) if kind in ("number", "date"))
    doubt = f"{name} seems to hold numbers or dates, but {some(text or distinct, 3)} cannot be read"
    remedy = "Convert the column, or give it a categorical type."
    if len(distinct) > _FEW_LEVELS and (not strange or parsed >= _MOSTLY * filled):
        raise ValueError(f"{doubt} without guessing. {remedy}")
    if len(distinct) < filled / 2 and (not strange or kinds.count("number") > 2 * len(text)):
        warn(f"{doubt} as such, so its values count as unordered categories. {remedy}")
    return "category"


def to_numbers(name: str, values: NDArray[Any], kind: Kind) -> Floats:
    """Convert to floats with NaN for missing. Dates become seconds since 1970, in UTC."""
    if values.dtype.kind in "mM":
        if (values.dtype.kind == "M") != (kind == "date"):
            raise ValueError(f"{name} holds times, but it held {kind}s in the fit.")
        origin = np.datetime64(0, "s") if kind == "date" else np.timedelta64(0, "s")
        return (values - origin) / np.timedelta64(1, "s")
    if values.dtype.kind in "biuf" and (kind != "date" or np.isnan(values).all()):
        numbers = values.astype(float)
    else:
        distinct, codes = factorise(name, values)
        parsed = [_parse(cell) for cell in distinct]
        allowed = (None, "date") if kind == "date" else (None, "number", "flag")
        if wrong := [c for c, (k, _) in zip(distinct, parsed, strict=True) if k not in allowed]:
            raise ValueError(f"{name} should hold {kind}s, but has {some(wrong, 3)}.")
        numbers = np.array([value for _, value in parsed], dtype=float)[codes]
    if np.isinf(numbers).any():
        raise ValueError(f"{name} holds infinity. Replace it by a finite number, or by NaN.")
    if values.dtype.kind != "f" and (large := np.abs(numbers) >= 2**53).any():
        _check_still_distinct(name, values[large], numbers[large])
    return numbers


def to_codes(name: str, values: NDArray[Any], categories: Sequence[str]) -> NDArray[np.int32]:
    """Convert to positions in `categories`, or to `MISSING` or `UNSEEN`."""
    distinct, codes = factorise(name, values)
    position = {"": MISSING} | {category: j for j, category in enumerate(categories)}
    found = np.array([position.get(category_text(c), UNSEEN) for c in distinct], np.int32)
    unseen = [cell for cell, code in zip(distinct, found, strict=True) if code == UNSEEN]
    if numbers := [cell for cell in unseen if isinstance(cell, Real)]:
        # Reading a file turns the codes "01" and "1.0" into the number 1.
        numerals = {float(text) for text in categories if _NUMBER.fullmatch(text)}
        recoded = values.dtype.kind in "biuf" and found.max() < 0 and categories and not numerals
        if recoded or numerals.intersection(numbers):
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


def near_duplicates(categories: Sequence[str]) -> tuple[str, str] | None:
    """Return two categories that differ only in case, width, spacing or a final full stop."""
    spellings: dict[str, str] = {}
    for text in categories:
        key = " ".join(unicodedata.normalize("NFKC", text).split()).rstrip(".")
        # Single letters are codes, in which case often matters.
        if (other := spellings.setdefault(key.casefold() if len(key) > 1 else key, text)) != text:
            return other, text
    return None


def _check_still_distinct(name: str, values: NDArray[Any], numbers: Floats) -> None:
    if len(factorise(name, values)[0]) != len(np.unique(numbers)):
        raise ValueError(
            f"{name} holds integers too large to tell apart as floats. Subtract an offset, or "
            "drop the column if it is an ID."
        )


def _parse(cell: Any) -> tuple[Kind | None, float]:
    if isinstance(cell, bool | np.bool_):
        return "flag", float(cell)
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return "number", float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    if isinstance(cell, Real | Decimal):
        return "number", float(cell)
    if isinstance(cell, complex):
        raise ValueError(f"Complex data not supported: X holds {cell}.")
    text = unicodedata.normalize("NFKC", category_text(cell)).replace("\u2212", "-")
    if text.lower() in _MISSING_MARKS:
        return None, np.nan
    if text.lower() in _FLAGS:
        return "flag", _FLAGS[text.lower()]
    if _NUMBER.fullmatch(text):
        return "number", float(text)
    if _ISO_DATE.fullmatch(text):
        try:
            moment = dt.datetime.fromisoformat(text.replace("/", "-"))
        except ValueError:
            return "category", np.nan
        return "date", moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
    return "category", np.nan
