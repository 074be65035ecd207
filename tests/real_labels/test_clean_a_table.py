"""The example's loop on a file, over several runs, with a person who fills in its sheet."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesnoise as bn

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "clean_a_table.py"))
check_file = EXAMPLE["check_file"]

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"dose, in mg": rng.normal(size=120).round(2), "site": ["Ayr", "Cork"] * 60})
TRUTH = np.where(TABLE["dose, in mg"] > 0, "mild", "severe")
TABLE["pain"] = np.where(rng.random(120) < 0.15, rng.permutation(TRUTH), TRUTH)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_commas_semicolons_and_tabs_give_one_table(tmp_path, separator, encoding):
    TABLE.to_csv(tmp_path / "visits.csv", sep=separator, encoding=encoding, index=False)
    read = EXAMPLE["read_csv"](tmp_path / "visits.csv")
    assert read.to_dict("list") == TABLE.astype(str).to_dict("list")


def test_a_spreadsheets_empty_rows_and_columns_are_dropped(tmp_path):
    (tmp_path / "visits.csv").write_text("dose; pain;\n1; None;\n;;\n2; mild;\n", encoding="utf-8")
    read = EXAMPLE["read_csv"](tmp_path / "visits.csv")
    assert read.to_dict("list") == {"dose": ["1", "2"], "pain": ["None", "mild"]}


def fill_in(sheet, count, truth=TRUTH):
    """Answer the first rows, and save the sheet with semicolons, as a spreadsheet may."""
    rows = EXAMPLE["read_csv"](sheet)
    positions = rows["row"].astype(int).to_numpy()
    rows["true_label"] = np.where(rows.index < count, truth[positions], "")
    rows.to_csv(sheet, sep=";", index=False)
    return positions


def test_the_loop_resumes_without_fitting_again(tmp_path, monkeypatch):
    path = tmp_path / "visits.csv"
    sheet = tmp_path / "visits.checks.csv"
    TABLE.to_csv(path, sep=";", index=False)
    check_file(path)
    assert "pain" not in sheet.read_text(encoding="utf-8")
    monkeypatch.delattr(bn.NoisyLabelClassifier, "fit")

    first = fill_in(sheet, 1, truth=np.where(TRUTH == "mild", "severe", "mild"))  # A slip.
    assert len(check_file(path).checks) == 1
    assert fill_in(sheet, 50).tolist() == first.tolist()
    check_file(path)
    saved = bn.load(tmp_path / "visits.checks.nc").checks
    assert saved["true_label"].to_dict() == dict(zip(first, TRUTH[first], strict=True))

    assert len(set(fill_in(sheet, 100))) == 100
    check_file(path)
    fill_in(sheet, 120)
    assert check_file(path).rate.mean == pytest.approx(np.mean(TABLE["pain"] != TRUTH))

    TABLE[1:].to_csv(path, index=False)
    with pytest.raises(SystemExit, match="labels have changed"):
        check_file(path)
    with pytest.raises(SystemExit, match="no column 'grade'"):
        check_file(path, "grade")
