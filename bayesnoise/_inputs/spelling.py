"""When two cells are one value written in two ways, such as "Yes" and "yes ", or 1 and "1.0"."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

FLAGS = {"false": False, "true": True}

# Without exponents, since "1e3" may be a name.
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")
# Zero-width characters and the byte order mark, which come along with pasted text.
_INVISIBLE = re.compile("[\u200b-\u200d\u2060\ufeff]")
# What joins the words of "not spam", "not_spam" and "not-spam". The sign in "A-" joins nothing.
_JOINER = re.compile(r"(?<=\w)[\s_-]+(?=\w)")


def is_number(cell: Any) -> bool:
    """Return whether a cell is a number or a boolean, as opposed to text that spells one."""
    return isinstance(cell, Real | Decimal | np.bool_)


def plain_value(cell: Any) -> Hashable:
    """Undo what a text file does to a cell: " 1.0" is the number 1, and "TRUE" is True.

    Other text loses only the spaces around it.
    """
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if _NUMERAL.fullmatch(text):
        exact = Decimal(text)  # A float would merge long numerals.
        return int(exact) if exact == exact.to_integral_value() else float(exact)
    return FLAGS.get(text.lower(), text)


def as_it_looks(cell: Any) -> Any:
    """Remove from text what cannot be seen: spaces around it, and how its accents are stored."""
    if not isinstance(cell, str):
        return cell
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", cell).strip())


def spelling(cell: Any) -> Hashable:
    """Return what all the spellings of a label share.

    They may differ in case, spacing, Unicode form, quotes, a final full stop, or in being a number
    or its text.
    """
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if not isinstance(cell, str):
        return cell
    text = unicodedata.normalize("NFKC", as_it_looks(cell)).replace("\N{MINUS SIGN}", "-")
    # A label that is all punctuation, as in tagging parts of speech, keeps it.
    text = text.strip("\"'").rstrip(".") or text
    return plain_value(_JOINER.sub(" ", text).casefold())


def spelled_alike(cells: Iterable[Any], key: Callable[[Any], Hashable] = spelling) -> list[Any]:
    """Return the first two of some distinct cells that have the same `key`, or an empty list."""
    first_with: dict[Hashable, Any] = {}
    for cell in cells:
        shared = key(cell)
        if shared in first_with:
            return [first_with[shared], cell]
        first_with[shared] = cell
    return []
