"""The one reader of labels and the one naming of rows, alone and behind each entry point."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import bayesnoise as bn
from bayesnoise._inputs.classes import MISSING, read_classes, read_labels
from bayesnoise._inputs.rows import row_names


def cells(*values):
    return np.array(values, dtype=object)


@given(st.lists(st.none() | st.integers(-(2**62), 2**62), min_size=1), st.data())
def test_numbers_are_read_back_whichever_were_turned_into_text(numbers, data):
    as_text = [data.draw(st.booleans()) and i > 0 for i in range(len(numbers) + 1)]
    numbers = [7, *numbers]
    written = [
        ("nan" if number is None else f" {number}.0") if text else number
        for number, text in zip(numbers, as_text, strict=True)
    ]
    classes, codes = read_classes("y", cells(*written))
    assert [None if code == MISSING else classes[code] for code in codes] == numbers


def test_a_table_keeps_its_shape_and_booleans_their_type():
    classes, codes = read_classes("y", cells([True, "FALSE"], ["?", False]), missing="?")
    assert classes.dtype == bool
    assert codes.tolist() == [[1, 0], [MISSING, 0]]


def test_text_stays_text_where_no_label_is_a_number():
    assert read_labels(["02", "01"])[0].tolist() == ["01", "02"]


@pytest.mark.parametrize("odd", ["caf\u00e9 ", "\u00a0caf\u00e9", "\ufeffcaf\u00e9", "cafe\u0301"])
def test_texts_that_look_the_same_are_one_class(odd):
    classes, codes = read_labels([odd, "tea ", "caf\u00e9"])
    assert classes.tolist() == ["caf\u00e9", "tea "]
    assert codes.tolist() == [0, 1, 0]


TWO_SPELLINGS = [
    ("yes", "Yes"),
    ("yes", "yes."),
    ("yes", '"yes"'),
    ("yes", b"yes"),
    ("not spam", "not_spam"),
    ("not spam", "not\u00a0 spam"),
    ("1", "1.0"),
    ("-1", "\u22121"),
    ("True", "TRUE"),
]


@pytest.mark.parametrize(("usual", "odd"), TWO_SPELLINGS)
def test_two_spellings_are_refused_until_the_classes_are_listed(usual, odd):
    y = cells("other", usual, odd)
    with pytest.raises(ValueError, match="spelled two ways"):
        read_labels(y)
    assert read_labels(y, ["other", usual])[1].tolist() == [0, 1, 1]
    assert read_labels(y, y)[1].tolist() == [0, 1, 2]


def test_a_label_that_spells_two_classes_is_refused():
    with pytest.raises(ValueError, match="not among the classes: 'AB'"):
        read_labels(["AB"], ["ab", "Ab"])


@pytest.mark.parametrize("y", [["no", "yes", "?"], [0, 1, 2, -1], [1, 2, 99], ["0", "1", "NA"]])
def test_a_marker_among_the_labels_is_warned_of(y):
    with pytest.warns(bn.BayesNoiseWarning, match="marker of a missing label"):
        read_labels(y)
    read_labels(y, classes=y)


@pytest.mark.parametrize("y", [[-1, 0, 1], [-1, 1], [0, 99], range(100), [".", ",", "noun"]])
def test_ordinary_classes_are_not_taken_for_markers(y):
    assert len(read_labels(list(y))[0]) == len(y)


ENTRY_POINTS = {
    "a tally": lambda y: bn.Stumps().tally(np.arange(len(y)), y),
    "label_noise": lambda y: bn.label_noise(y, np.full((len(y), 2), 0.5)),
    "the estimator": lambda y: bn.NoisyLabelClassifier().fit(np.eye(len(y)), y),
    "consensus": lambda y: bn.consensus(np.column_stack([y, y])),
}


@pytest.mark.parametrize("call", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
@pytest.mark.parametrize("others", [["no"], ["no", "maybe"]])
def test_every_entry_point_refuses_two_spellings_alike(call, others):
    with pytest.raises(ValueError, match="'yes' and 'Yes' are one label spelled two ways"):
        call(["yes", "Yes", *others] * 5)


NAMED = pd.Series(0, index=[7, 3, 5])
PLAIN = pd.Series([0, 0, 0])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (np.zeros(3), None, [0, 1, 2]),
        (NAMED, np.zeros(3), [7, 3, 5]),
        (NAMED, NAMED.to_frame(), [7, 3, 5]),
        (NAMED, PLAIN, [7, 3, 5]),
        (xr.DataArray(NAMED), [0, 0, 0], [7, 3, 5]),
    ],
)
def test_rows_are_named_alike_whichever_input_has_the_index(first, second, expected):
    assert row_names(3, y=first, X=second).tolist() == expected
    assert row_names(3, y=second, X=first).tolist() == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [(NAMED, NAMED[::-1]), (PLAIN, PLAIN[::-1]), (NAMED, pd.Series(0, list("abc")))],
)
def test_indexes_that_conflict_are_refused(first, second):
    for y, X in ((first, second), (second, first)):
        with pytest.raises(ValueError, match=r"index of X does not match.*X\.loc\[y\.index\]"):
            row_names(3, y=y, X=X)
