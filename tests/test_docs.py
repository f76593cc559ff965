"""The documentation agrees with the code: its examples, limits and cited tests."""

import ast
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from matplotlib import pyplot

from rhofit.utils.limits import LIMITS

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documentation_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, namespace)
    pyplot.close("all")
    assert "rf" in namespace


def test_limits_page_matches_limits_table():
    rows = re.findall(r"\| (.*) \| ([\d,]+) \|", (ROOT / "docs" / "limits.md").read_text("utf-8"))
    assert {quantity[0].lower() + quantity[1:]: int(limit.replace(",", "")) for quantity, limit in rows} == LIMITS


def test_benchmark_imports_resolve():
    """The benchmarks need libraries that the tests do not install, so only their imports of rhofit are executed."""
    trees = [ast.parse(path.read_text("utf-8")) for path in (ROOT / "benchmarks").glob("*.py")]
    imports = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    rhofit_imports = [ast.unparse(node) for node in imports if node.module.startswith("rhofit")]
    assert rhofit_imports
    exec("\n".join(rhofit_imports), {})


def list_test_names(path):
    return [node.name for node in ast.parse(path.read_text("utf-8")).body if isinstance(node, ast.FunctionDef)]


def test_tests_cited_in_papers_page_exist():
    """Each cited test name or glob pattern must match a test of the file that was last cited before it."""
    citations = re.findall(r"`(?:tests/)?(test_[^`]+)`", (ROOT / "docs" / "papers.md").read_text("utf-8"))
    assert citations
    test_names = []
    for citation in citations:
        if citation.endswith(".py"):
            test_names = list_test_names(ROOT / "tests" / citation)
        else:
            assert any(fnmatchcase(name, citation) for name in test_names), f"no test matches {citation}"
