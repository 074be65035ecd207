"""Whether a posterior's training errors can be read as flipped labels.

The model y = h(x) XOR Ber(eta) says that errors are rarer than a coin's, as common in one true
class as in the other, and independent of the features. Each check looks for one clear departure,
and returns its message, or None. All take `mass`, which holds Q(h(x_i) = label) for each training
row and label.
"""

from typing import Any

import numpy as np

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats
from bayesnoise._base.warnings import warn
from bayesnoise._core.voting import wrong_and_right
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table

REVERSED = (
    "The predictions look reversed: they give the opposite label more often than not. Check "
    "whether the two classes are swapped in them or in y."
)

# Standard errors by which a pattern must exceed chance. Four keeps false alarms below 1 in 10,000.
_CLEAR = 4.0
# With fewer rows than this, a normal approximation shows no pattern reliably.
_FEWEST_ROWS = 30
# A vote defends a label on a row if it gives it half the mass, with a little slack for a tie.
_DEFENDED = 0.49
# A vote is nearly constant if it gives the rarer label to less than this share of as many rows.
_NEARLY_NONE = 0.2
# Two flip rates differ materially if they are this far apart, and one is this many times the other.
_MATERIAL_GAP = 0.1
_MATERIAL_RATIO = 3
# Real labels are seldom flipped this often, so a higher error is put down to the class.
_IMPLAUSIBLE_ERROR = 0.38
# A row's error is compared with those of this many nearest rows, in a sample of bounded size.
_NEIGHBOURS = 5
_MAX_COMPARED_ROWS = 1000
# A cluster cannot be seen among fewer errors than about this.
_FEWEST_ERRORS = 5
# Errors cluster materially if neighbours' errors correlate this much.
_MATERIAL_CORRELATION = 1 / 3
# A column adds at most 1 to a distance. Two different categories add this much.
_CATEGORY_DISTANCE = np.float32(0.5)
# A trace of noise breaks ties between equal rows, which would all share the same neighbours.
_JITTER = 1e-4


def warn_about_flips(mass: Floats, labels: Labels, rows: Any = None) -> None:
    """Warn if the errors cannot be read as flips."""
    message = reversed_classes(mass, labels) or constant_winner(mass, labels)
    if message:  # Either would also trip the checks below.
        warn(message)
        return
    for message in (asymmetric_flips(mass, labels), poor_fit(mass, labels, rows)):
        if message:
            warn(message)


def reversed_classes(mass: Floats, labels: Labels) -> str | None:
    """Notice a vote that is clearly worse than a coin on the rows of both labels."""
    errors, _ = wrong_and_right(mass, labels.bits)
    two_standard_errors = 1 / np.sqrt(len(errors))
    if errors.mean() < 0.5 + two_standard_errors:
        return None
    by_label = (errors[labels.bits], errors[~labels.bits])
    if all(own.mean() > 0.5 for own in by_label if len(own)):
        return REVERSED
    return None


def constant_winner(mass: Floats, labels: Labels) -> str | None:
    """Notice a vote that gives almost none of the rarer label's rows that label."""
    m = len(mass)
    rarer = int(labels.bits.mean() < 0.5)
    rare_rows = np.count_nonzero(labels.bits == rarer)
    region = mass[:, rarer] > _DEFENDED  # The rows to which the vote gives the rarer label.
    region_size = np.count_nonzero(region)
    if m < _FEWEST_ROWS or rare_rows == 0 or region_size > _NEARLY_NONE * rare_rows:
        return None
    if region_size >= _FEWEST_ROWS:
        # A small region that is about as clean as the rest is a rare class, rightly found.
        error_inside = 1 - np.mean(labels.bits[region] == rarer)
        error_outside = rare_rows / m
        if error_inside < 2 * error_outside:
            return None
    return (
        "A constant hypothesis, or nearly one, has won: almost all of the "
        f"{rare_rows} rows labelled {some(labels.classes[[rarer]])} look flipped. More likely that "
        "label is rare and the classes overlap, so do not read the errors as label noise."
    )


def asymmetric_flips(mass: Floats, labels: Labels) -> str | None:
    """Notice that one true class is flipped far more often than the other."""
    sizes = mass.sum(axis=0)
    if sizes.min() < _FEWEST_ROWS / 2:
        return None
    first_flipped = mass[labels.bits, 0].sum()
    second_flipped = mass[~labels.bits, 1].sum()
    flipped = np.array([first_flipped, second_flipped])
    rates = flipped / sizes

    # The usual test of two proportions.
    pooled = flipped.sum() / len(mass)
    standard_error = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    if np.ptp(rates) < max(_MATERIAL_GAP, _CLEAR * standard_error):
        return None
    if rates.max() < _MATERIAL_RATIO * rates.min():
        return None
    return (
        f"The noise is not symmetric: {rates[0]:.0%} of the true {some(labels.classes[:1])} rows "
        f"look flipped, but {rates[1]:.0%} of the true {some(labels.classes[1:])} rows. One rate "
        "describes neither. See class_conditional."
    )


def poor_fit(mass: Floats, labels: Labels, rows: Any) -> str | None:
    """Notice errors that are too many, or too close together, to be independent flips."""
    errors, _ = wrong_and_right(mass, labels.bits)
    if len(errors) < _FEWEST_ROWS:
        return None
    if isinstance(rows, Table) and _errors_cluster(errors, rows):
        sign = "its errors cluster in the features, which independent flips would not"
    elif errors.mean() > _IMPLAUSIBLE_ERROR:
        sign = f"it errs on {errors.mean():.0%} of the rows"
    else:
        return None
    return (
        f"The class fits poorly: {sign}. Much of the noise is probably the class's own error. "
        "Try a richer class."
    )


def _errors_cluster(errors: Floats, rows: Table) -> bool:
    """Test Moran's I, which is 0 for independent flips and 1 where the features decide who errs."""
    chosen = np.arange(len(errors))
    if len(errors) > _MAX_COMPARED_ROWS:
        chosen = np.random.default_rng(0).choice(chosen, _MAX_COMPARED_ROWS, replace=False)
    centred = errors[chosen] - errors[chosen].mean()
    sum_of_squares = centred @ centred
    if sum_of_squares < _FEWEST_ERRORS:
        return False
    distances = _distances(rows.take(chosen))
    nearest = np.argpartition(distances, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    among_neighbours = centred[nearest].mean(axis=1)
    correlation = centred @ among_neighbours / sum_of_squares
    standard_error = np.sqrt(2 / (_NEIGHBOURS * len(centred)))
    return bool(correlation > max(_MATERIAL_CORRELATION, _CLEAR * standard_error))


def _distances(rows: Table) -> Floats:
    """Return the distance between each two rows, with numbers compared by their ranks."""
    n = len(rows)
    distances = np.random.default_rng(0).random((n, n), np.float32) * _JITTER
    for field, values in zip(rows.schema.fields, rows.columns, strict=True):
        if field.kind == "category":
            distances += _CATEGORY_DISTANCE * (values[:, None] != values)
        else:
            ranks = np.searchsorted(np.sort(values), values)
            quantiles = (ranks / n).astype(np.float32)
            distances += np.abs(quantiles[:, None] - quantiles)
    np.fill_diagonal(distances, np.inf)  # A row is not its own neighbour.
    return distances.astype(float)
