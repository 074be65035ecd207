"""Values that people write where there is no label.

What only a program writes, such as "nan" or "#N/A", is a gap. Anything that could also be a class,
such as "?", "None" or 99, is never dropped. It is reported, and the user says which it is.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from bayesnoise._inputs.spelling import is_number, plain_value

# A missing value, as NumPy, pandas, R, databases and spreadsheets turn it into text.
_GAP_TEXTS = frozenset(
    ["", "nan", "NaN", "<NA>", "NaT", "\\N", "#N/A", "#NA", "#NULL!", "#VALUE!", "#REF!", "#DIV/0!"]
)
# In lower case. The signs are hardly ever a class, and the words sometimes are.
_GAP_SIGN = re.compile(r"\?+|[-\u2013\u2014]+|[._]|#?n[./]?a\.?|<na>|nan|\(?null\)?|\(blank\)")
_GAP_WORD = re.compile(
    r"abstain(ed)?|skip(ped)?|missing|undefined|un(labell?ed|rated)|no[ _](answer|label)"
)
# The codes of surveys for "no answer", and the largest unsigned byte and pair of bytes.
_GAP_CODES = frozenset([77, 88, 97, 98, 99, 255, 777, 888, 997, 998, 999, 9999, 99999, 65535])
# Surveys also use 9, after a scale that starts at 0 or 1 and ends by 7.
_SHORT_GAP_CODE = 9
_LONGEST_SHORT_SCALE = 7
# After such a scale, any number above this is suspect.
_FAR_OFF_SCALE = 50


@dataclass(frozen=True)
class Marker:
    """A class that looks like a marker of gaps, and whether it could hardly be anything else."""

    value: Any
    is_clear: bool


def is_gap(cell: Any) -> bool:
    """Return whether a cell from `factorise` holds no label."""
    return cell is None or (isinstance(cell, str) and cell.strip() in _GAP_TEXTS)


def suspected_marker(classes: list[Any]) -> Marker | None:
    """Return the class that looks like a marker of gaps, if there is one."""
    if len(classes) < 2:
        return None
    class_of = {plain_value(label): label for label in classes}
    numbers = sorted(value for value in class_of if is_number(value))  # type: ignore[type-var]
    words = [value for value in class_of if isinstance(value, str)]
    marker = _word_marker(words, beside_numbers=bool(numbers))
    if marker is None and numbers:
        marker = _number_marker(numbers, beside_words=bool(words))
    return None if marker is None else Marker(class_of[marker.value], marker.is_clear)


def _word_marker(words: list[str], *, beside_numbers: bool) -> Marker | None:
    # Among "+" and "-", or "." and ",", a sign is a class like the others.
    signs_are_classes = any(
        not any(map(str.isalnum, word)) and not _GAP_SIGN.fullmatch(word) for word in words
    )
    for word in words:
        if _GAP_SIGN.fullmatch(word.lower()) and not signs_are_classes:
            return Marker(word, is_clear=True)
        # str(None) has a capital. In lower case, "none" is a common class.
        if word == "None" or _GAP_WORD.fullmatch(word.lower()):
            return Marker(word, is_clear=beside_numbers and len(words) == 1)
    return None


def _number_marker(numbers: list[Any], *, beside_words: bool) -> Marker | None:
    """Look for a number that lies off the scale of the others. `numbers` is sorted."""
    lowest = numbers[0]
    highest = numbers[-1]
    if highest == math.inf:
        return Marker(highest, is_clear=True)
    if len(numbers) == 1:
        is_code = lowest < 0 or lowest in _GAP_CODES
        return Marker(lowest, is_clear=True) if is_code and beside_words else None
    if lowest < 0 and (marker := _negative_marker(numbers)):
        return marker
    scale = [number for number in numbers[:-1] if number not in _GAP_CODES]
    if not scale:
        return None
    is_far = highest > 2 * scale[-1] and highest != -lowest
    if highest in _GAP_CODES and is_far:
        return Marker(highest, is_clear=True)
    follows_short_scale = len(scale) > 1 and scale[0] <= 1 and scale[-1] <= _LONGEST_SHORT_SCALE
    if follows_short_scale and highest == _SHORT_GAP_CODE:
        return Marker(highest, is_clear=is_far)
    if follows_short_scale and highest > _FAR_OFF_SCALE:
        return Marker(highest, is_clear=False)
    return None


def _negative_marker(numbers: list[Any]) -> Marker | None:
    """Tell a negative marker from the low end of a scale around zero."""
    lowest, next_lowest = numbers[:2]
    if numbers == [-1, 0, 1]:
        return Marker(lowest, is_clear=False)
    if numbers == [-number for number in reversed(numbers)]:
        return None
    if next_lowest >= 0:
        return Marker(lowest, is_clear=True)
    if -lowest in _GAP_CODES or -lowest == _SHORT_GAP_CODE:
        return Marker(lowest, is_clear=lowest < 2 * next_lowest)
    return None
