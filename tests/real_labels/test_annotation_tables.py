"""Annotators' labels as users bring them: every form of one table, and tables that are not one."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import bayesnoise as bn
from bayesnoise._real_labels.annotators.annotations import read_annotations
from bayesnoise._real_labels.probabilities import read_annotations_and_probabilities


def annotate(rows, annotators, classes, accuracy=0.8, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=(rows, 1))
    guesses = rng.integers(classes, size=(rows, annotators))
    return np.where(rng.random(guesses.shape) < accuracy, truth, guesses)


def long_form(table):
    wide = pd.DataFrame(table).rename_axis("task").reset_index()
    return wide.melt("task", var_name="worker", value_name="label")


def as_codes(data):
    """Return the table of rows by annotators, with -1 for a gap."""
    table = np.full((len(data.index), len(data.names)), -1)
    table[data.row, data.annotator] = data.label
    return table


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


rng = np.random.default_rng(1)
FULL = annotate(80, 5, 3)
CODES = np.where(rng.random(FULL.shape) < 0.2, -1, FULL)
CODES[3] = -1  # No one labelled this row.
NAMES = np.array(["cat", "dog", "fox", None], dtype=object)
WIDE = pd.DataFrame(NAMES[CODES], [f"row {i:02}" for i in range(80)], list("abcde"))
LONG = long_form(WIDE)
LINES = long_form(FULL).astype(int)
FLOATS = np.where(CODES < 0, np.nan, CODES)
COLUMNS = {name: NAMES[CODES[:, j]].tolist() for j, name in enumerate(WIDE)}

FORMS = {
    "frame": (WIDE, None),
    "codes": (CODES, -1),
    "codes as text": (CODES.astype(str), -1),
    "lists": (NAMES[CODES].tolist(), None),
    "floats": (FLOATS, None),
    "masked": (np.ma.masked_less(CODES, 0), None),
    "nullable": (pd.DataFrame(FLOATS).astype("Int64"), None),
    "categories": (WIDE.astype("category"), None),
    "blanks": (WIDE.fillna(" "), None),
    "a spreadsheet's gaps": (WIDE.fillna("#N/A"), None),
    "pandas' gaps as text": (WIDE.fillna("<NA>"), None),
    "markers": (WIDE.fillna({"a": " ?"}).fillna("pass"), {"?", "pass"}),
    "a marker in one column": (through_csv(pd.DataFrame(FLOATS).fillna({1: -9})), "-9"),
    "a word in one column": (through_csv(pd.DataFrame(FLOATS, dtype=object).fillna({1: "?"})), "?"),
    "dict": (COLUMNS, None),
    "polars": (pl.DataFrame(COLUMNS), None),
    "arrow": (pa.table(COLUMNS), None),
    "long": (LONG, None),
    "long shuffled": (LONG.sample(frac=1, random_state=0).assign(seconds=3.5), None),
    "long categories": (LONG.astype("category"), None),
    "long polars": (pl.DataFrame(LONG.fillna("").to_dict("list")), None),
}


@pytest.mark.parametrize(("labels", "missing"), FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_labels(labels, missing):
    data = read_annotations(labels, missing)
    np.testing.assert_array_equal(as_codes(data), CODES)
    assert list(map(str, data.classes)) in (["cat", "dog", "fox"], ["0", "1", "2"])


def test_one_column_of_text_among_many_classes():
    codes = annotate(60, 2, 50, accuracy=0.9)
    table = pd.DataFrame(codes).astype({0: str})
    data = read_annotations(table)
    np.testing.assert_array_equal(data.classes[as_codes(data)], codes)


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_time_stamps_keep_their_names(unit, zone):
    days = pd.date_range("2024-01-01", periods=80, tz=zone, unit=unit)
    data = read_annotations(LINES.assign(task=days[LINES["task"]], worker=days[LINES["worker"]]))
    assert data.index.tolist() == days.tolist()
    assert data.names.tolist() == days[:5].tolist()


def test_listed_classes_settle_spellings_and_markers():
    table = WIDE.assign(a=WIDE["a"].str.title(), b=WIDE["b"] + " ")
    np.testing.assert_array_equal(as_codes(read_annotations(table, classes=NAMES[:3])), CODES)
    data = read_annotations(np.where(CODES < 0, 99, CODES), classes=[99, 0, 1, 2])
    np.testing.assert_array_equal(as_codes(data), CODES + 1)


def renamed(column, change):
    """Two exports joined, of which the first writes `column` in another way."""
    first = LINES.index < 40
    return pd.concat([LINES[first].assign(**{column: change(LINES[column])[first]}), LINES[~first]])


COUNTS = np.stack([(k == FULL).sum(axis=1) for k in range(3)], axis=1)
TAGS = [(task, worker, k) for task, k in np.argwhere(COUNTS) for worker in "abc"]
TEXT = LONG.dropna()
REFUSED = [
    ("use bn.label_noise", FULL[:, 0]),
    ("is empty", np.empty((0, 3))),
    ("every cell is a gap", np.full((4, 3), np.nan)),
    ("labels has duplicate column", WIDE.rename(columns={"b": "a"})),
    ("sparse matrix", sparse.eye_array(3)),
    ("labels is a lazy frame", pl.LazyFrame({"a": [0, 1]})),
    ("not single values", pd.DataFrame({"a": [["cat"], ["dog"]], "b": ["cat", "dog"]})),
    ("mixes .*'cat'", pd.DataFrame({"a": [0, 1], "b": ["cat", "dog"]})),
    ("The limit is", np.tile(np.arange(1000)[:, None], 21)),
    ("spelled two ways", WIDE.assign(a=WIDE["a"].str.upper())),
    ("spelled two ways", pd.DataFrame({"a": ["0", "1"], "b": ["0.0", "1.0"]})),
    *[
        (f"missing={code}", np.where(CODES < 0, code, CODES))
        for code in (-1, -99, 9, 99, 255, np.inf)
    ],
    ("missing='99'", np.where(CODES < 0, 99, CODES).astype(str)),
    ("missing='None'", np.where(CODES < 0, "None", CODES.astype(str))),
    ("missing=-1", WIDE.astype(object).fillna(-1)),
    *[("looks like a marker", WIDE.fillna(sign)) for sign in ("?", "N/A", "NULL", "-", ".")],
    ("long form needs the names", LONG.rename(columns={"task": "item"})),
    ("long form needs the names", LONG.rename(columns=str.title)),
    ("long form needs the names", LINES[:6].set_axis(["image", "user", "answer"], axis=1)),
    ("looks like the long form", TEXT.set_axis(["image", "who", "answer"], axis=1)),
    ("looks like the long form", long_form(annotate(30, 25, 2)).to_numpy(int)),
    ("looks like the long form", long_form(annotate(12, 3, 2)).to_numpy(int)),
    ("move the rows' names", WIDE.rename_axis("task").reset_index()),
    ("such as 'image'.*free text", WIDE.assign(image=range(80))),
    ("such as 'day'", pd.DataFrame(FULL).assign(day=pd.date_range("2024-01-01", periods=80))),
    ("names, scores or free text", rng.random((30, 3))),
    ("looks like a header", np.vstack([list("abcde"), NAMES[FULL]])),
    ("workers in the index", TEXT.set_index(["task", "worker"])),
    ("no worker at the positions 5", LONG.assign(worker=LONG["worker"].mask(LONG.index == 5))),
    ("no task at the positions 5", LONG.assign(task=LONG["task"].mask(LONG.index == 5, ""))),
    ("tasks .* one name written in two ways", renamed("task", lambda task: task.astype(str))),
    ("workers .* one name written", renamed("worker", lambda name: name.astype(str) + ".0")),
    ("one name written", TEXT.assign(task=TEXT["task"] + np.where(TEXT["worker"] == "a", " ", ""))),
    ("as with tags", pd.DataFrame(TAGS, columns=LONG.columns)),
    ("adds up to 5", COUNTS),
    ("adds up to 5", np.where(COUNTS, COUNTS, np.nan)),
    ("adds up to 1", COUNTS / 5),
    ("adds up to 1", np.eye(3, dtype=bool)[FULL[:, 0]]),
]


@pytest.mark.parametrize(("message", "labels"), REFUSED, ids=[text for text, _ in REFUSED])
def test_what_is_not_a_table_of_labels_is_refused(message, labels):
    with pytest.raises((TypeError, ValueError), match=message):
        read_annotations(labels)


DOUBTFUL = [
    ("missing='skip'", WIDE.fillna("skip")),
    ("missing='None'", WIDE.fillna("None")),
    ("missing=-1", np.where(CODES < 0, -1, CODES % 2)),
    ("missing=1000", np.where(CODES < 0, 1000, CODES)),
    ("missing=9", np.where(CODES < 0, 9, annotate(80, 5, 5) + 1)),
    ("annotators 'e' often give values", WIDE.assign(e=WIDE["e"].str[0])),
    ("annotators 'id'", pd.DataFrame({"id": range(12), "a": [0, 1] * 6, "b": [0, 1] * 6})),
    ("several labels, such as 'cat; dog'", WIDE.fillna({"a": "cat; dog"})),
    ("pass labels.T", FULL.T),
    ("pass labels.T", WIDE.T),
    ("counts of votes", np.stack([(k == CODES).sum(axis=1) for k in range(3)], axis=1)),
    ("differ only in case", pd.concat([TEXT, TEXT[:1].assign(worker="A")])),
]


@pytest.mark.parametrize(("message", "labels"), DOUBTFUL, ids=[text for text, _ in DOUBTFUL])
def test_a_doubtful_table_is_warned_of(message, labels):
    with pytest.warns(bn.BayesNoiseWarning, match=message):
        read_annotations(labels)


SOUND = {
    "a scale around zero": annotate(80, 4, 5) - 2,
    "signs": 2 * annotate(80, 4, 2) - 1,
    "a scale of three, with gaps": FLOATS - 1,
    "ten digits": annotate(80, 4, 10),
    "a hundred classes": annotate(300, 4, 100),
    "many classes and poor annotators": annotate(150, 3, 40, accuracy=0.5),
    "three of the digits": np.array([3, 4, 9])[FULL],
    "none as a class": np.array(["none", "racism", "sexism"])[FULL],
    "grades": np.array(["A", "A-", "A+"])[FULL],
    "plus and minus": np.array(["+", "-"])[FULL % 2],
    "a panel": annotate(10, 200, 3),
    "a transposed table in the long form": long_form(FULL.T),
    "one annotator called so": pd.DataFrame(FULL[:, :3], columns=["annotator", "expert", "model"]),
    "guesses": annotate(5, 100, 2, accuracy=0),
    "keyword rules": np.where(annotate(30, 60, 6) == np.arange(60) % 6, np.arange(60) % 6, np.nan),
    "one who always gives one class": np.column_stack([annotate(80, 3, 9), np.zeros(80)]),
    "repeated ratings": long_form(FULL).assign(worker=lambda lines: lines["worker"] % 2),
    "sections": LINES.assign(task="1." + LINES["task"].astype(str)),
}


@pytest.mark.parametrize("labels", SOUND.values(), ids=SOUND)
def test_sound_tables_raise_no_alarm(labels):
    data = read_annotations(labels)
    cells = labels["label"] if data.long_form else labels
    assert len(data.label) == pd.notna(np.asarray(cells)).sum()


def test_messages_use_the_arguments_name():
    with pytest.raises(ValueError, match=r"^verdicts has the values"):
        read_annotations(CODES, name="verdicts")


P = pd.DataFrame(rng.dirichlet([1, 1, 1], 80), WIDE.index, NAMES[:3])


def test_the_long_form_pairs_with_probabilities_by_task():
    shuffled = P.sample(frac=1, random_state=0)[["fox", "cat", "dog"]]
    data, matrix = read_annotations_and_probabilities(TEXT, shuffled, None, None)
    positions = WIDE.index.get_indexer(data.index)
    np.testing.assert_array_equal(as_codes(data), CODES[positions])
    np.testing.assert_allclose(matrix, P.to_numpy()[positions])
    assert (np.diff(data.row) >= 0).all()


def test_tasks_that_are_positions_pair_with_an_array():
    lines = long_form(FLOATS).dropna()
    data, _ = read_annotations_and_probabilities(lines, P.to_numpy(), None, None)
    np.testing.assert_array_equal(as_codes(data), CODES)


@pytest.mark.parametrize(
    ("labels", "probabilities", "message"),
    [
        (TEXT, P.to_numpy(), "no row for the tasks 'row 00'.*index is the tasks"),
        (TEXT, pd.concat([P, P[:1]]), "several rows for 'row 00'"),
        (WIDE, P[::-1], "index of probabilities does not match that of labels"),
        (WIDE, P[1:], "probabilities has 79 rows and labels has 80"),
    ],
)
def test_probabilities_for_other_rows_are_refused(labels, probabilities, message):
    with pytest.raises(ValueError, match=message):
        read_annotations_and_probabilities(labels, probabilities, None, None)
