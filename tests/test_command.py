"""The command line on CSV input: outputs, dialects, date formats and error reporting."""

import io
import json
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from rhofit.cli.main import main
from rhofit.io.request import TableRequest
from rhofit.io.table import read_table

VALUES = np.round(np.random.default_rng(0).normal(1500, 300, 200), 2)
CLEAN_CSV = "site,depth\n" + "".join(f"Gävle,{value}\n" for value in VALUES)


@pytest.fixture
def run_cli(tmp_path, capsys):
    """Return a function that runs `command` on a file of `text`, and returns (status, stdout, stderr)."""

    def run_command(text, command, *options):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return main([command, str(path), *options]), *capsys.readouterr()

    return run_command


def test_density_prints_summary_and_writes_plot(run_cli, tmp_path):
    status, stdout, _ = run_cli(CLEAN_CSV, "density", "--plot", str(tmp_path / "out.png"))
    assert status == 0
    assert "Density of depth, from 200 values" in stdout
    assert "Selected: " in stdout
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "out.png"]


def build_trial_csv():
    rng = np.random.default_rng(0)
    dose, arm = rng.uniform(0, 4, 300).round(2), rng.choice(["drug", "placebo"], 300, p=[0.7, 0.3])
    outcome = np.where(dose + 2 * (arm == "drug") + rng.logistic(size=300) > 4.5, "relapsed", "stable")
    rows = zip(dose, arm, np.arange(300) // 10, outcome, strict=True)
    return "dose,Arm,site,outcome\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_response_with_a_third_label_is_rejected_with_its_labels(run_cli):
    status, _, stderr = run_cli(build_trial_csv() + "1,drug,0,unknown\n", "regress", "--response", "outcome")
    assert status == 2
    assert "exactly 2 labels" in stderr
    assert "'unknown'" in stderr


def test_smooth_takes_labels_and_a_direction(run_cli):
    options = "--x", "dose", "--y", "outcome", "--monotone", "increasing", "--json"
    result = json.loads(run_cli(build_trial_csv(), "smooth", *options)[1])
    assert result["family"] == "binomial"
    assert np.all(np.diff(result["curve"]["y"]) >= -1e-9)
    assert result["curve"]["y"][-1] > 0.4


def test_regress_takes_labels_clusters_and_reference_levels(run_cli):
    options = "--response", "outcome", "--clusters", "site", "--reference-level", "arm=placebo"
    status, stdout, _ = run_cli(build_trial_csv(), "regress", *options)
    assert status == 0
    for text in ("of 2 columns", "Arm=drug", "probability that outcome is 'relapsed'", "within 30 clusters"):
        assert text in stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reference-level", "placebo"], "COLUMN=LEVEL"),
        (["--reference-level", "Arm=sham"], "not a level of column 'Arm'"),
        (["--clusters", "ward"], "no column 'ward'"),
    ],
)
def test_regress_rejects_invalid_clusters_and_reference_levels(run_cli, options, message):
    status, _, stderr = run_cli(build_trial_csv(), "regress", "--response", "outcome", *options)
    assert status == 2
    assert message in stderr


@pytest.mark.parametrize("command", [["regress", "--response", "y"], ["smooth", "--y", "y"]])
def test_no_exclude_outliers_counts_every_row(run_cli, command):
    text = "x,y\n0,-99999\n" + "".join(f"{index},{value}\n" for index, value in enumerate(VALUES, 1))
    assert json.loads(run_cli(text, *command, "--json")[1])["outliers"] == [0]
    assert json.loads(run_cli(text, *command, "--json", "--no-exclude-outliers")[1])["outliers"] == []


def test_json_output_of_density_histogram_and_select(run_cli):
    density = json.loads(run_cli(CLEAN_CSV, "density", "--json", "--support", "-inf", "9000")[1])
    assert density["quantiles"]["0.5"] == pytest.approx(np.median(VALUES), rel=0.03)
    assert np.trapezoid(density["curve"]["y"], density["curve"]["x"]) == pytest.approx(1, abs=0.02)
    histogram = json.loads(run_cli(CLEAN_CSV, "histogram", "--json", "--regular")[1])
    assert histogram["counts"] == list(np.histogram(VALUES, histogram["edges"])[0])
    selection = json.loads(run_cli(CLEAN_CSV, "select", "--json", "--laws", "norm", "poisson", "cauchy")[1])
    assert (selection["selected"], selection["table"]["distance"][1]) == ("norm", None)
    assert selection["parameters"] == pytest.approx({"loc": 1500, "scale": 300}, rel=0.1)


def test_select_uses_default_distributions_and_writes_plot(run_cli, tmp_path):
    counts = "n\n" + "\n".join(map(str, np.random.default_rng(1).poisson(3, 500)))
    assert "Best fit: poisson" in run_cli(counts, "select", "--plot", str(tmp_path / "law.svg"))[1]
    assert (tmp_path / "law.svg").exists()


def test_dash_reads_standard_input(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN_CSV.encode())))
    assert main(["histogram", "-", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["n"] == 200


def format_european_number(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


CSV_VARIANTS = {
    "byte order mark": CLEAN_CSV.encode("utf-8-sig"),
    "UTF-16 and tabs": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "carriage return line endings": CLEAN_CSV.replace("\n", "\r"),
    "title and empty rows": "Survey of 2024\n\n" + CLEAN_CSV.replace("\n", "\n,\n", 3) + "\n\n",
    "header in capitals": CLEAN_CSV.replace("site,depth", "Site, DEPTH "),
    "semicolons": "site;depth\n" + "".join(f"a;{format_european_number(value)}\n" for value in VALUES),
    "thousands": "site,depth\n" + "".join(f'a,"{value:,.2f}"\n' for value in VALUES),
    "one column of decimal commas": "depth\n" + "".join(f"{value}\n".replace(".", ",") for value in VALUES),
    "missing cells and a total": CLEAN_CSV + "a,NA\nb,\nc,#N/A\nTotal,300000\n",
}


@pytest.mark.parametrize("name", CSV_VARIANTS)
def test_csv_variant_gives_same_output_as_clean_csv(run_cli, name):
    expected = run_cli(CLEAN_CSV, "histogram", "--json")[1]
    assert run_cli(CSV_VARIANTS[name], "histogram", "--json", "--column", "depth")[1] == expected
    assert run_cli(CSV_VARIANTS[name], "histogram", "--json")[1] == expected


def test_headerless_column_includes_first_value(run_cli):
    assert json.loads(run_cli("\n".join(map(str, VALUES)), "density", "--json")[1])["n"] == 200


def test_skipped_rows_are_reported_on_stderr(run_cli):
    stderr = run_cli(CSV_VARIANTS["missing cells and a total"], "density")[2]
    assert "3 rows with an empty cell" in stderr
    assert "row 205, which is labeled as a total" in stderr


@pytest.mark.parametrize(
    "date_format", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_read_table_parses_date_format(tmp_path, date_format):
    days = np.datetime64("2024-03-01", "us") + np.arange(40) * np.timedelta64(1, "D")
    (tmp_path / "days.csv").write_text("day\n" + "\n".join(day.strftime(date_format) for day in days.tolist()))
    with ExitStack() as stack:
        assert np.array_equal(
            read_table([str(tmp_path / "days.csv")], TableRequest([(None, "values")]), stack).columns[0], days
        )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "is empty"),
        (b"\x89PNG\0\0\xff\x81", [], "not a text file"),
        (CLEAN_CSV, ["--column", "dept"], "nearest are 'depth'"),
        (CLEAN_CSV + "a,12x4\n", [], "'12x4' in row 202"),
        (CLEAN_CSV + "a,1,234.5\n", [], "row 202 has more cells"),
        ("depth\nabout 120\n130\n140\n", [], "'about 120' in row 2"),
        (CLEAN_CSV + "a,inf\n", [], "not finite"),
        (CLEAN_CSV, ["--support", "0", "1000"], "column 'depth' holds"),
        (CLEAN_CSV, ["--plot", "out.bmp"], ".png, .svg or .pdf"),
        (CLEAN_CSV, ["--bins", "3"], "--bins"),
        ("a,b\n1,2\n3,4\n", [], "--column"),
        ('x\n"1,234"\n"2,345"\n', [], "--decimal"),
        ("x\n03/04/2025\n05/06/2025\n", [], "--dates"),
    ],
)
def test_invalid_input_prints_one_error_line_and_exits_with_status_2(run_cli, text, options, message):
    status, stdout, stderr = run_cli(text, "density", *options)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr


def test_missing_file_exits_with_status_2(capsys):
    assert main(["density", "nowhere.csv"]) == 2
    assert capsys.readouterr().err == "rhofit: nowhere.csv: No such file or directory\n"


def test_intensity_accepts_multiple_date_windows(run_cli, tmp_path):
    times = np.datetime64("2024-01-01", "s") + np.random.default_rng(2).integers(0, 4 * 86_400, 960)
    text = "when\n" + "\n".join(map(str, times))
    window_options = ["--window", "2024-01-01", "2024-01-02", "--window", "2024-01-02", "2024-01-05"]
    output = json.loads(run_cli(text, "intensity", "--json", "--unit", "h", *window_options)[1])
    assert (output["changes"], output["curve"]["x"][0][:10]) == ([], "2024-01-01")
    assert output["curve"]["y"] == pytest.approx([10] * len(output["curve"]["y"]))
    assert (
        "constant, at 240 per day"
        in run_cli(text, "intensity", "--plot", str(tmp_path / "rate.pdf"), *window_options)[1]
    )


def test_smooth_reports_change_point_and_invalid_row(run_cli):
    text = "age,cases,years\n" + "".join(f"{age},{cases},10\n" for age, cases in enumerate([20] * 30 + [60] * 30))
    output = json.loads(
        run_cli(text, "smooth", "--x", "age", "--y", "cases", "--exposure", "years", "--family", "poisson", "--json")[1]
    )
    assert [output["changes"][0][key] for key in ("at", "before", "after")] == pytest.approx([29.5, 2, 6])
    assert (
        "column 'cases' holds 1 negative value, in row 62"
        in run_cli(text + "60,-1,10\n", "smooth", "--x", "age", "--y", "cases", "--family", "poisson")[2]
    )
