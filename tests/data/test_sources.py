"""Files and frames of every kind, and the mistakes in them."""

import gzip

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import causal_pp as cp
from causal_pp.data.reading import read_data
from tests.data.files import CLEAN, NAMES, summary, written

EXPECTED = {"dose": (1, 2), "état": ("no", "yes")}, [[5, 3], [4, 0]]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", "|").replace("\n", "\r"),
        CLEAN.replace(",", " , ").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", ";").replace("1;no", "1,0;no"),
        "Trial of dose, 2020\n\nsep=,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("dose,état", "Dose ,ÉTAT").replace("1,no", "1.0,no"),
        'note,dose,état,count\n"two\nlines, one cell",1,yes,3\n,2,no,4\nx,1,no,5',
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    assert summary(written(tmp_path, content), weights="count") == EXPECTED


def test_every_kind_of_table_gives_the_same(tmp_path):
    frame = pd.read_csv(written(tmp_path, CLEAN))
    frame.to_parquet(tmp_path / "rows.parquet")
    zipped = written(tmp_path, gzip.compress(CLEAN.encode()), "rows.csv.gz")
    for data in (
        frame,
        pl.from_pandas(frame),
        pa.table(frame),
        tmp_path / "rows.parquet",
        str(zipped),
        frame.astype({"état": "category", "dose": float}),
    ):
        assert summary(data, weights="count") == EXPECTED
    assert summary(frame.loc[frame.index.repeat(frame["count"])]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("dose,état,count\n", "empty"),
        (CLEAN + "1,no\n", "Row 5 .* ragged"),
        (CLEAN + "1,no,2,9\n", "Row 5 .* ragged"),
        (CLEAN + "1,no,-2\n", "'count' has a negative"),
        (CLEAN + "1,no,0.5\n", "'count' has a fraction"),
        (CLEAN + "1,no,\n", "'count' has an empty"),
        (CLEAN + "1,no,many\n", "'count' holds 'many'"),
        (CLEAN + "1,Yes,1\n", "'yes', 'Yes'.*case='merge'"),
        (CLEAN + "1,yes.,1\n", "'yes', 'yes.'"),
        (CLEAN + "#REF!,no,1\n", "'dose' holds the error #REF!"),
        (CLEAN + "Total,Total,12\n", "'Total'.*last row"),
        (CLEAN + "Source: a survey,,1\n", "otherwise empty"),
        (CLEAN + "Total,,12\n", "'Total'.*note or a total"),
        (CLEAN + "1,,12\n", "last row .* sum of the others"),
        ("id,dose,état,count\n1,1,no,3\n2,2,yes,4\nTotal,3,,7\n\n", "last row .* marked 'Total'"),
        ("dose,état,dose,count\n1,no,2,1\n", "duplicate headers for 'dose'"),
        (CLEAN.replace("dose", "doses"), "no column 'dose'. Did you mean 'doses'"),
        (CLEAN.replace("count", "n"), "no count column 'count'"),
        ("dose,état,count\n1,,1\n2,NA,1\n", "'état' is wholly empty"),
        ("dose,état,count\n" + "".join(f"{n / 7},no,1\n" for n in range(150)), "'dose'.*continuous.*bins="),
    ],
)
def test_bad_files_are_refused_by_name(content, message, tmp_path):
    with pytest.raises(cp.CausalError, match=message):
        read_data(written(tmp_path, content), NAMES, weights="count")


def test_a_table_of_counts_is_not_taken_for_one_observation_in_each_row(tmp_path):
    for data in (written(tmp_path, CLEAN), pd.DataFrame({"dose": [1, 2], "état": ["no", "yes"], "Count": [7, 9]})):
        with pytest.raises(cp.CausalError, match="weights='count'"):
            read_data(data, NAMES)
    assert read_data(written(tmp_path, CLEAN + "1,no,5\n"), NAMES).counts.total == 4


def test_a_table_with_more_combinations_than_a_float_holds():
    names = [f"V{n}" for n in range(1100)]
    assert read_data(pd.DataFrame(dict.fromkeys(names, (0, 1))), names).counts.total == 2


def test_a_slip_in_an_optional_column_is_refused():
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-02"]), "cancer": [0, 1], "count": [5, 7]})
    model = cp.fit("day -> cancer", frame, weights="count")
    with pytest.raises(cp.CausalError, match="Did you mean 'cancr'"):
        model.log_prob(frame.rename(columns={"cancer": "cancr"}))
    with pytest.raises(cp.CausalError, match="no column 'n'"):
        cp.cross_check(model, frame, "P(cancer)", weights="n")
    with pytest.raises(cp.CausalError, match="no count column 'count'"):
        cp.bounds(
            model.diagram,
            frame,
            "P(cancer)",
            weights="count",
            experiments=[("day", frame.rename(columns={"count": "n"}))],
        )
