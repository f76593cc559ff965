"""Results describe themselves in sections, and each renderer evaluates only the sections that it shows."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from example_fits import NOISE, SAVED_DIRECTORY, X
from scipy import stats

import rhofit as rf
from rhofit.cli.main import main
from rhofit.reporting.notebook import render_notebook_html
from rhofit.reporting.sections import ExportSection, FigureSection, TableSection, TerminalChartSection, TextSection
from rhofit.reporting.style import build_figure
from rhofit.reporting.terminal import render_terminal
from rhofit.reporting.text import render_text
from rhofit.utils.deferred import Deferred


def fail_if_called(*_):
    pytest.fail("a value that is not displayed was computed")


def test_text_renderer_evaluates_only_text():
    sections = [
        TextSection(lambda: ["a", "b"]),
        FigureSection(fail_if_called),
        TableSection("without a text form", fail_if_called),
        TableSection("with a text form", fail_if_called, lambda: ["c"]),
        TerminalChartSection(fail_if_called),
        ExportSection(fail_if_called, fail_if_called),
    ]
    assert render_text(sections) == "a\nb\n\nc"


@pytest.mark.parametrize(("encoding", "expected"), [("UTF-8", "a\n\n█│38"), ("ascii", "a\n\n#|38")])
def test_terminal_renderer_appends_the_chart(encoding, expected):
    chart = TerminalChartSection(lambda width: f"█│{width}")
    assert render_terminal([TextSection(lambda: ["a"]), FigureSection(fail_if_called), chart], 40, encoding) == expected


def test_notebook_renderer_escapes_text_and_tables():
    table = TableSection("<i>", lambda: {"<u>": ["<s>", 0.12345]}, fail_if_called)
    html = render_notebook_html([TextSection(lambda: ["<b>"]), table, TerminalChartSection(fail_if_called)])
    assert ">&lt;b&gt;</pre><details><summary>&lt;i&gt;</summary>" in html
    assert "<tr><th>&lt;u&gt;</th></tr><tr><td>&lt;s&gt;</td></tr><tr><td>0.123</td></tr>" in html


@pytest.mark.parametrize("kind", ["density", "histogram", "intensity", "curve"])
def test_summary_does_not_compute_the_band(kind):
    fit = rf.load(SAVED_DIRECTORY / "version2" / f"{kind}.json")
    assert replace(fit, band_errors=Deferred(fail_if_called)).summary() == fit.summary()


def test_groups_of_different_result_types_plot_their_selected_labels():
    fits = {kind: rf.load(SAVED_DIRECTORY / "version2" / f"{kind}.json") for kind in ("density", "regression")}
    (ax,) = build_figure(rf.Groups("kind", fits, {}).plot).axes
    assert [bar.get_width() for bar in ax.patches] == [1, 1]


def test_groups_use_the_summary_of_a_foreign_object():
    class ForeignFit:
        def __init__(self, values):
            self.row_count = len(values)

        def summary(self):
            return f"{self.row_count} rows"

    assert rf.by(["a"] * 3, ForeignFit, np.arange(3)).summary().endswith("group = a\n3 rows")


def test_show_rejects_json_for_groups_without_tables(tmp_path, capsys):
    groups = rf.by(X < 0.5, lambda values: rf.select([stats.norm(), stats.laplace()], values), NOISE)
    groups.save(tmp_path / "fit.json")
    assert main(["show", str(tmp_path / "fit.json"), "--json"]) == 2
    assert "holds a Groups, which has no curve or table to write" in capsys.readouterr().err


def test_histogram_counts_stay_callable_and_read_only_after_pickling():
    fit = pickle.loads(pickle.dumps(rf.load(SAVED_DIRECTORY / "version2" / "histogram.json")))
    np.testing.assert_array_equal(fit.counts(), fit.values())
    assert not fit.counts.flags.writeable


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_help_does_not_import_numpy():
    code = "import sys; from rhofit.cli.main import main; main(['--help']); print('numpy' in sys.modules)"
    assert run_python(code).endswith("False\n")


def test_star_import_resolves_every_public_name():
    code = "from rhofit import *; import rhofit; print(*(eval(name).__name__ for name in dir(rhofit)))"
    assert [name.removeprefix("rhofit.") for name in run_python(code).split()] == sorted(rf.__all__)
