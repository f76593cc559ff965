"""File input and output of the command line: compression, workbooks, Parquet, streaming and atomic writes."""

import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest

import rhofit as rf
from rhofit.cli.main import main
from rhofit.io import request, text
from rhofit.utils import limits

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "site": RNG.choice(["Gävle", "none", "=1+1"], 300),
        "day": [datetime(2024, 1, 1) + timedelta(hours=int(h)) for h in RNG.integers(0, 5000, 300)],
        "x": RNG.normal(5, 1, 300).round(3),
    }
).with_columns(y=(2 * pl.col("x") + 3 * (pl.col("site") == "=1+1") + RNG.normal(0, 0.3, 300)).round(3))
CSV = FRAME.write_csv().encode()
COMMANDS = [
    ["histogram", "--column", "x"],
    ["intensity", "--column", "day"],
    ["smooth", "--x", "x", "--y", "y"],
    ["regress", "--response", "y"],
    ["density", "--column", "y", "--by", "site"],
]


@pytest.fixture
def run_cli(tmp_path, capsys, monkeypatch):
    """Return a function that runs `command` on the file `name`, and returns (status, stdout, stderr).

    It first writes `data` to that file, unless `data` is None.
    """
    monkeypatch.chdir(tmp_path)

    def run_command(data, command, *options, name="data"):
        if data is not None:
            (tmp_path / name).write_bytes(data)
        return main([command, name, *options]), *capsys.readouterr()

    return run_command


def build_workbook_bytes(**sheets):
    workbook = openpyxl.Workbook()
    file = io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
            for cell in sheet[sheet.max_row]:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    workbook.save(file)
    return file.getvalue()


def build_parquet_bytes(frame, **options):
    frame.write_parquet(file := io.BytesIO(), **options)
    return file.getvalue()


def build_zip_bytes(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", data)
    return file.getvalue()


SHEET_ROWS = [
    ["Survey"],
    [],
    [None, *FRAME.columns],
    *([None, *row] for row in FRAME.rows()),
    [None, "Total", None, 1, 2],
]
FILE_CONTENTS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": build_zip_bytes(CSV),
    "xlsx": build_workbook_bytes(Notes=[["read me"]], Data=SHEET_ROWS),
    "parquet": build_parquet_bytes(FRAME),
    "parquet of text": build_parquet_bytes(FRAME.cast(pl.String)),
}


@pytest.mark.parametrize("file_format", FILE_CONTENTS)
def test_every_command_reads_every_file_format(run_cli, file_format, monkeypatch):
    for command in COMMANDS:
        expected = run_cli(CSV, *command, "--json")
        assert expected[0] == 0
        assert run_cli(FILE_CONTENTS[file_format], *command, "--json")[:2] == expected[:2]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILE_CONTENTS[file_format])))
    assert run_cli(None, *command, "--json", name="-")[:2] == expected[:2]


def test_spelling_variants_of_a_label_are_merged(run_cli):
    variant_csv = CSV.replace("Gävle".encode(), b"GA\xcc\x88VLE", 2).replace(b"none", b" None.", 1)
    _, stdout, stderr = run_cli(variant_csv, *COMMANDS[-1])
    assert stdout == run_cli(CSV, *COMMANDS[-1])[1]
    assert "'None.' as 'none'" in stderr
    assert len(json.loads(run_cli(b"g,x\n" + b"AA,1\nAa,2\naa,3\n" * 5, "histogram", "--by", "g", "--json")[1])) == 3


def test_unnamed_pandas_index_is_the_default_x_column(run_cli):
    data = b",level\n" + b"".join(b"2024-01-%02d,%d\n" % (day, 2 * day) for day in range(1, 29))
    output = run_cli(data, "smooth", "--y", "level", "--json")[1]
    assert output == run_cli(data, "smooth", "--x", "1", "--y", "level", "--json")[1]
    assert json.loads(output)["curve"]["x"][0].startswith("2024-01-01")
    assert "Histogram of level, from 28" in run_cli(data, "histogram")[1]


def test_sheet_option_selects_worksheet(run_cli):
    workbook = build_workbook_bytes(Old=[["x"], [1], [2], [4]], New=[["x"], [1], [2], [4], [8]])
    assert "read the sheet 'Old'" in run_cli(workbook, "histogram")[2]
    assert json.loads(run_cli(workbook, "histogram", "--sheet", "new", "--json")[1])["n"] == 4
    assert "did you mean 'New'" in run_cli(workbook, "histogram", "--sheet", "Nev")[2]


def test_workbook_time_and_boolean_cells_are_parsed(run_cli):
    workbook = build_workbook_bytes(
        Sheet=[["at", "ok"], *([time(hour, 30), hour > 11] for hour in range(24) for _ in range(3))]
    )
    output = json.loads(run_cli(workbook, "smooth", "--x", "at", "--y", "ok", "--family", "binomial", "--json")[1])
    assert output["changes"][0]["at"] == pytest.approx(0.5)


def test_regress_reports_column_names_and_file_rows(run_cli):
    lines = ["id," + CSV.decode().splitlines()[0]] + [f"r{k},{row}" for k, row in enumerate(CSV.decode().split()[1:])]
    lines[3], lines[9] = "r2,none,2024-01-01,,1", "r8,none,2024-01-01,5,900"
    _, stdout, stderr = run_cli(
        "\n".join(lines).encode(), "regress", "--response", "Y", "--json", "--export", "out.csv"
    )
    output = json.loads(stdout)
    assert (output["n"], output["outliers"], output["coef"]["day"]) == (299, [8], 0)
    assert output["coef"]["x"] == pytest.approx(2, abs=0.05)
    assert all(phrase in stderr for phrase in ("row identifiers: 'id'", "1 row with an empty cell", "in row 10 of"))
    assert pl.read_csv("out.csv")["coef"].to_list() == [output["intercept"], *output["coef"].values()]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 512)
    monkeypatch.setattr(request, "MIN_STREAMED_ROW_COUNT", 100)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_blockwise_text_read_matches_single_read(run_cli, encoding, request):
    rows = [f'"Gävle\r\nnorth";{f"{k},5" if k == 350 else "NA" if k % 50 == 7 else k}' for k in range(400)]
    data = "\r\n".join(["site;x", *rows, "a;1e9", "Total;5", "", ""]).encode(encoding)
    expected = run_cli(data, "histogram", "--json")
    request.getfixturevalue("small_blocks")
    assert run_cli(data, "histogram", "--json") == expected
    assert json.loads(expected[1])["n"] == 393
    assert "are in row 402 " in expected[2]


def test_later_block_resolves_ambiguous_date_order(run_cli, small_blocks):
    days = [f"{day:02}/{month:02}/2024" for month in range(1, 13) for day in range(1, 13)]
    assert "--dates" in run_cli("\n".join(["day", *days]).encode(), "histogram")[2]
    output = json.loads(run_cli("\n".join(["day", *days, "25/12/2024"]).encode(), "intensity", "--json")[1])
    assert output == json.loads(run_cli(None, "intensity", "--json", "--dates", "day-first")[1])


def test_streamed_parquet_files_match_single_file(run_cli, tmp_path, request):
    frame = FRAME.with_columns(x=pl.when(pl.col("x") > 4).then(pl.col("x")).otherwise(None), w=pl.col("y") + 1)
    frame = frame.with_columns(pl.col("day").dt.replace_time_zone("UTC"))
    for k in range(3):
        frame[100 * k : 100 * k + 100].write_parquet(tmp_path / f"part{k}.parquet", row_group_size=30)
    commands = [*COMMANDS[:2], ["histogram", "--column", "x", "--regular", "--weights", "w"]]
    expected = [run_cli(build_parquet_bytes(frame), *command) for command in commands]
    request.getfixturevalue("small_blocks")
    assert [run_cli(None, *command, name="part*.parquet") for command in commands] == expected
    assert "rows with an empty cell" in expected[0][2]


@pytest.mark.parametrize(
    "command", [*COMMANDS, ["select", "--column", "x"], ["regress", "--response", "y", "--by", "site"]]
)
def test_show_reproduces_outputs_of_saved_fit(run_cli, command, tmp_path):
    status, stdout, _ = run_cli(CSV, *command, "--save", "fit.json", "--export", "a.csv", "--plot", "a.svg")
    assert (status, stdout) == run_cli(None, "show", "--export", "b.csv", "--plot", "b.png", name="fit.json")[:2]
    assert run_cli(None, "show", "--json", name="fit.json")[1] == run_cli(CSV, *command, "--json")[1]
    exported = (tmp_path / "a.csv").read_text()
    assert exported == (tmp_path / "b.csv").read_text()
    assert "\n=" not in exported
    assert len(list(tmp_path.iterdir())) == 6


def test_failed_group_does_not_abort_other_groups(run_cli):
    status, stdout, stderr = run_cli(
        CSV + b"lone,2024-01-01,5,5\n", "intensity", "--column", "day", "--by", "site", "--json"
    )
    assert {key: "error" in group_output for key, group_output in json.loads(stdout).items()} == {
        "=1+1": False,
        "Gävle": False,
        "none": False,
        "lone": True,
    }
    assert status == 0
    assert "could not fit the group 'lone'" in stderr


def test_group_error_reports_file_row(run_cli):
    data = b"g,x\n" + b"a,1\nb,2\na,3\nb,4\n" + b"b,-5\n"
    assert "in row 6" in run_cli(data, "histogram", "--by", "g", "--support", "0", "9")[2]


def test_group_outliers_are_reported_by_file_row(run_cli):
    data = FRAME.with_columns(x=FRAME["x"].clone().scatter(7, 1e9)).write_csv().encode()
    expected_note = f"in the group {FRAME['site'][7]!r}, the outliers are in row 9 of the file"
    assert expected_note in run_cli(data, "density", "--column", "x", "--by", "site")[2]


@pytest.mark.parametrize("options", [[], ["--frequencies", "n"]])
def test_streamed_parquet_reports_null_count(run_cli, options, monkeypatch):
    monkeypatch.setattr(request, "MIN_STREAMED_ROW_COUNT", 10)
    FRAME.with_columns(x=FRAME["x"].clone().scatter([3, 9], None), n=5).write_parquet(file := io.BytesIO())
    assert "omitted 2 rows" in run_cli(file.getvalue(), "density", "--column", "x", *options)[2]


def build_oversized_workbook_bytes():
    """Return a workbook whose two cells span the largest possible sheet."""
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "x"
    workbook.active["XFD1048576"] = 1
    workbook.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (FILE_CONTENTS["gzip"][:-30], [], "cannot be decompressed"),
        (FILE_CONTENTS["parquet"][:-30], [], "not a complete Parquet file"),
        (FILE_CONTENTS["xlsx"][:-300], [], "not a workbook that can be read"),
        (build_oversized_workbook_bytes(), [], "cells in a sheet"),
        (CSV, ["--sheet", "1"], "--sheet is for workbooks"),
        (CSV, ["--save", "data"], "would replace the input"),
        (CSV, ["--save", "a.csv", "--export", "a.csv"], "would replace the output of --save"),
        (CSV, ["--export", "no/a.csv"], "directory that exists"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_or_option_is_rejected_without_writing(run_cli, data, options, message, tmp_path):
    status, stdout, stderr = run_cli(data, "density", "--column", "x", *options)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [data]


@pytest.mark.parametrize(
    "limit_name", ["columns in a file", "cells in memory", "unpacked bytes in a workbook", "groups"]
)
def test_exceeded_limit_is_reported(run_cli, limit_name, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, limit_name, 2)
    assert f"{limit_name}, but the limit is 2" in run_cli(FILE_CONTENTS["xlsx"], *COMMANDS[-1])[2]


def test_interrupted_write_preserves_existing_file(run_cli, tmp_path, monkeypatch):
    def write_and_interrupt(self, data, **_):
        self.write_bytes(data[:100].encode())
        raise KeyboardInterrupt

    run_cli(CSV, *COMMANDS[0], "--save", "fit.json")
    monkeypatch.setattr(type(tmp_path), "write_text", write_and_interrupt)
    assert run_cli(CSV, *COMMANDS[1], "--save", "fit.json")[0] == 130
    assert isinstance(rf.load("fit.json"), rf.Histogram)
    assert len(list(tmp_path.iterdir())) == 2
