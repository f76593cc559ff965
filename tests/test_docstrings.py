"""Every public function, class and released method is listed in docs/reference.md and has a NumPy-style docstring."""

import annotationlib
import doctest
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from scipy import stats
from sklearn.base import BaseEstimator

import rhofit as rf
import rhofit.sklearn

REFERENCE = (Path(__file__).parents[1] / "docs" / "reference.md").read_text("utf-8")
DIRECTIVE_PATTERN = r"^\.\. auto(?:function|class):: (?:rhofit\.)?([\w.]+).*(?:\n +:members: (.+))?"


def list_reference_names():
    """Return the names in the reference, relative to `rhofit`, such as "density" and "Density.pdf"."""
    names = []
    for name, members in re.findall(DIRECTIVE_PATTERN, REFERENCE, re.MULTILINE):
        names += [name, *(f"{name}.{member}" for member in re.findall(r"\w+", members))]
    return names


def resolve_name(name):
    return pkgutil.resolve_name(f"rhofit.{name}")


def parse_sections(member):
    """Return the body of each docstring section, by title. A class does not inherit its docstring."""
    docstring = inspect.cleandoc(member.__doc__ or "") if inspect.isclass(member) else inspect.getdoc(member) or ""
    _, *titles_and_bodies = re.split(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", docstring, flags=re.MULTILINE)
    return dict(zip(titles_and_bodies[::2], titles_and_bodies[1::2], strict=True))


def parse_entry_names(section):
    """Return the names that a Parameters or Attributes section documents. One entry may hold several."""
    entries = re.findall(r"^(\S[^:\n]*)", section, re.MULTILINE)
    return [name for entry in entries for name in re.findall(r"\w+", entry)]


def is_result_class(member):
    return inspect.isclass(member) and member.__module__.startswith("rhofit.results.")


def list_parameter_names(member):
    if is_result_class(member):  # its constructor is not public
        return []
    if inspect.isclass(member) and issubclass(member, stats.rv_continuous):
        return [*re.findall(r"\w+", member().shapes or ""), "loc", "scale"]
    parameters = inspect.signature(member, annotation_format=annotationlib.Format.STRING).parameters
    return [name for name in parameters if name != "self"]


def list_required_sections(name):
    member = resolve_name(name)
    titles = ["Examples"]
    if inspect.isclass(member):
        if is_result_class(member) or issubclass(member, BaseEstimator):
            titles.append("Attributes")
        return titles
    if annotationlib.get_annotations(member, format=annotationlib.Format.STRING)["return"] != "None":
        titles.append("Returns")
    # Every top-level function validates its input, and every method validates `level`.
    has_raise_statement = re.search(r"^ +raise \w+\(", inspect.getsource(member), re.MULTILINE)
    if name in rf.__all__ or "level" in list_parameter_names(member) or has_raise_statement:
        titles.append("Raises")
    return titles


REFERENCE_NAMES = list_reference_names()


@pytest.mark.parametrize("module", [rf, rf.nets, rf.laws, rhofit.sklearn], ids=lambda module: module.__name__)
def test_reference_lists_every_public_name(module):
    listed_members = list(map(resolve_name, REFERENCE_NAMES))
    for name in module.__all__:
        member = getattr(module, name)
        if not inspect.ismodule(member):
            assert (type(member) if isinstance(member, stats.rv_continuous) else member) in listed_members


@pytest.mark.parametrize("name", REFERENCE_NAMES)
def test_docstring_has_required_sections(name):
    sections = parse_sections(resolve_name(name))
    assert [title for title in list_required_sections(name) if not sections.get(title, "").strip()] == []


@pytest.mark.parametrize("name", REFERENCE_NAMES)
def test_docstring_documents_exactly_the_parameters(name):
    member = resolve_name(name)
    documented_names = parse_entry_names(parse_sections(member).get("Parameters", ""))
    assert sorted(documented_names) == sorted(list_parameter_names(member))


@pytest.mark.parametrize("name", REFERENCE_NAMES)
def test_docstring_has_example_with_expected_output(name):
    examples = doctest.DocTestParser().get_examples(parse_sections(resolve_name(name)).get("Examples", ""))
    assert any(example.want for example in examples)


@pytest.mark.parametrize("name", [name for name in REFERENCE_NAMES if is_result_class(resolve_name(name))])
def test_documented_result_attributes_exist(name):
    result_class = resolve_name(name)
    attribute_names = {*dir(result_class), *getattr(result_class, "__dataclass_fields__", ())}
    assert set(parse_entry_names(parse_sections(result_class)["Attributes"])) <= attribute_names
