"""Saving and loading of fits: round trips, fixtures of each format version, and validation of records."""

import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from example_fits import FIT_BUILDERS, NOISE, PLANE, SAVED_DIRECTORY, X, read_outputs
from scipy import stats

import rhofit as rf
from rhofit.estimation.density import fit_density
from rhofit.reporting.style import build_figure
from rhofit.serialization import document


@pytest.mark.parametrize("kind", FIT_BUILDERS)
def test_saved_and_pickled_fits_reproduce_outputs(kind, tmp_path):
    fit = FIT_BUILDERS[kind]()
    pickled = pickle.loads(pickle.dumps(fit))
    fit.save(tmp_path / "fit.json")
    loaded = rf.load(tmp_path / "fit.json")
    assert type(loaded) is type(fit)
    assert read_outputs(loaded) == read_outputs(pickled) == read_outputs(fit)
    assert loaded.summary() == fit.summary()
    assert build_figure(loaded.plot).axes[0].has_data()
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "fit.json").read_bytes()


@pytest.mark.parametrize(
    "path", sorted(SAVED_DIRECTORY.glob("*/*.json")), ids=lambda path: f"{path.parent.name} {path.stem}"
)
def test_fixture_of_every_version_reproduces_outputs(path):
    expected = json.loads((path.parent / "readings.txt").read_text())[path.stem]
    fit = rf.load(path)
    actual = read_outputs(fit)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-9, atol=1e-12, err_msg=name)
    assert build_figure(fit.plot).axes[0].has_data()


def test_current_version_has_a_fixture_for_each_example_fit():
    assert {path.stem for path in (SAVED_DIRECTORY / f"version{document.FORMAT_VERSION}").glob("*.json")} == set(
        FIT_BUILDERS
    )


def test_saved_fit_is_small_and_contains_no_training_data(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.random(200_000)
    y = np.floor(40 * x) % 3 + rng.normal(size=len(x))
    for fit in (rf.smooth(x, y), rf.histogram(y), rf.intensity(x[y > 1]), rf.regress(x, y)):
        fit.save(tmp_path / "fit.json")
        text = (tmp_path / "fit.json").read_text()
        assert len(text) < 300_000
        assert isinstance(fit, rf.Histogram) or not set(text.split(",")) & set(map(repr, y.tolist()))


def test_custom_noise_distribution_is_saved_as_quantiles(tmp_path):
    noise = stats.rv_histogram(([1, 3], [-2, 0, 1]), density=False)()
    x = np.arange(50.0)
    rf.regress(x, x + noise.rvs(50, random_state=0), noise=noise).save(tmp_path / "fit.json")
    np.testing.assert_allclose(rf.load(tmp_path / "fit.json").noise.ppf([0.1, 0.7]), noise.ppf([0.1, 0.7]), atol=0.01)


def read_saved_document(version, kind):
    return json.loads((SAVED_DIRECTORY / f"version{version}" / f"{kind}.json").read_text())


def replace_keys(saved, **fields):
    """Return the text of the document `saved` with `fields` in its record, and a valid checksum."""
    return replace_record(saved, saved["fit"] | fields)


def replace_record(saved, record):
    return json.dumps(saved | {"fit": record, "sha256": document.compute_checksum(record)})


def load_text(text, directory):
    (directory / "fit.json").write_text(text)
    return rf.load(directory / "fit.json")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda saved: json.dumps(saved)[:-99], "not valid JSON"),
        (lambda saved: json.dumps(saved["fit"]), "not a saved fit"),
        (lambda saved: "[" * 100_000, "nested too deeply"),
        (lambda saved: json.dumps(saved | {"version": 99}), "newer format version 99"),
        (lambda saved: json.dumps(saved | {"version": 3 - saved["version"]}), "damaged"),
        (lambda saved: json.dumps(saved | {"fit": saved["fit"] | {"dimension": 5}}), "checksum"),
        (lambda saved: replace_record(saved, [1]), "key 'fit' must hold dict"),
        (lambda saved: replace_keys(saved, type="os.system"), "unknown result type 'os.system'"),
        (lambda saved: replace_keys(saved, curve=None), "damaged"),
        (lambda saved: replace_keys(saved, name=3), "key 'name' must hold str; found int"),
        (lambda saved: replace_keys(saved, dimension="many"), "key 'dimension' must hold a number"),
        (lambda saved: replace_keys(saved, dimension=json.loads("[" * 50 + "]" * 50)), "levels of nesting"),
        (
            lambda saved: replace_keys(saved, atom_values=saved["fit"]["atom_values"] | {"array": "O", "dtype": "O"}),
            "array of object",
        ),
        (lambda saved: replace_keys(saved, atom_values=saved["fit"]["atom_values"] | {"shape": [1, -1]}), "ndim=1"),
    ],
)
def test_load_rejects_a_damaged_or_newer_file(version, corrupt, message, tmp_path):
    saved = read_saved_document(version, "density")
    assert load_text(json.dumps(saved, indent=2, sort_keys=True), tmp_path).n == 160
    with pytest.raises(ValueError, match=message):
        load_text(corrupt(saved), tmp_path)


@pytest.mark.parametrize("kind", FIT_BUILDERS)
def test_load_rejects_a_record_without_one_of_its_keys(kind, tmp_path):
    saved = read_saved_document(2, kind)
    # The selection of a plane intensity is read from its density.
    for missing_key in saved["fit"].keys() - ({"selection"} if kind == "plane" else set()):
        record = {key: value for key, value in saved["fit"].items() if key != missing_key}
        with pytest.raises(ValueError, match=f"key '{missing_key}' is missing"):
            load_text(replace_record(saved, record), tmp_path)


@pytest.mark.parametrize("index", [-1, 99])
def test_load_rejects_a_transform_index_out_of_range(index, tmp_path):
    saved = read_saved_document(2, "joint")
    saved["fit"]["flow_mixture"]["flows"][0]["transform_indices"][0] = index
    with pytest.raises(ValueError, match="transform_indices must be in range"):
        load_text(replace_keys(saved), tmp_path)


def test_load_rejects_format_1_references_that_expand_beyond_the_size_limit(tmp_path):
    members = [
        [index, {"type": "Groups", "fits": {"pairs": [[key, {"same": index - 1}] for key in (0, 1) if index]}}]
        for index in range(40)
    ]
    with pytest.raises(ValueError, match="bytes in a saved fit"):
        load_text(replace_keys(read_saved_document(1, "groups"), fits={"pairs": members}), tmp_path)


@pytest.mark.parametrize("path", sorted(SAVED_DIRECTORY.glob("version2/*.json")), ids=lambda path: path.stem)
def test_saving_a_loaded_fixture_reproduces_its_record(path):
    assert rf.load(path).encode_record() == json.loads(path.read_text())["fit"]


def test_flows_share_transforms_after_loading(tmp_path):
    fit = rf.density(PLANE)
    flow = fit.mixture.flows[0]
    mixture = replace(
        fit.mixture, flows=(flow, replace(flow, transforms=flow.transforms[:1]), flow), weights=np.full(3, 1 / 3)
    )
    replace(fit, mixture=mixture).save(tmp_path / "fit.json")
    first, prefix, last = rf.load(tmp_path / "fit.json").mixture.flows
    assert list(map(id, first.transforms)) == list(map(id, last.transforms))
    assert prefix.transforms[0] is first.transforms[0]
    assert len(json.loads((tmp_path / "fit.json").read_text())["fit"]["flow_mixture"]["transforms"]) == len(
        flow.transforms
    )


@pytest.mark.parametrize("change", [{"width_factor": 3}, {"degrees_of_freedom": 3}])
def test_band_uses_the_constants_in_the_record(change, tmp_path):
    saved = read_saved_document(2, "weekly")
    low, high = load_text(json.dumps(saved), tmp_path).band(X)
    changed = load_text(replace_keys(saved, band_errors=saved["fit"]["band_errors"] | change), tmp_path)
    changed_low, changed_high = changed.band(X)
    assert np.all(changed_high - changed_low > high - low)


def test_prediction_interval_uses_the_normal_scores_in_the_record(tmp_path):
    saved = read_saved_document(2, "weekly")
    low, high = load_text(json.dumps(saved), tmp_path).predict_interval(X)
    scores = saved["fit"]["response_distribution"]["normal_scores"]
    scores["values"] = [score / 2 for score in scores["values"]]
    changed_low, changed_high = load_text(replace_keys(saved), tmp_path).predict_interval(X)
    assert np.all(changed_high - changed_low > high - low)


def test_summary_uses_the_uniform_flag_and_not_the_label(tmp_path):
    rf.density(np.linspace(0, 1, 200), support=(0, 1), models="irregular").save(tmp_path / "fit.json")
    saved = json.loads((tmp_path / "fit.json").read_text())
    assert "It is flat." not in load_text(replace_keys(saved, is_uniform=False), tmp_path).summary()
    selection = saved["fit"]["selection"]
    selection["labels"][selection["selected_index"]] = "renamed"
    assert "It is flat." in load_text(replace_keys(saved), tmp_path).summary()


NON_RESULT_MEMBERS = {
    "text": None,
    2**70: (1, 2.5, -np.inf, True),
    ("a", 1): {"type": "density", 3: np.float32(0.5)},
    date(2024, 3, 1): datetime(2024, 3, 1, 12, tzinfo=UTC),
    np.datetime64("2024-03-02", "ns"): ZoneInfo("Europe/Oslo"),
    np.timedelta64(3, "h"): np.uint64(2**63),
}


def test_groups_with_non_result_members_round_trip(tmp_path):
    rf.Groups("key", NON_RESULT_MEMBERS, {0.5: "too few rows"}).save(tmp_path / "fit.json")
    loaded = rf.load(tmp_path / "fit.json")
    assert repr(loaded.fits) == repr(NON_RESULT_MEMBERS)
    assert loaded.failures == {0.5: "too few rows"}


def test_groups_with_nested_results_round_trip(tmp_path):
    def select_noise(values):
        return rf.select([stats.norm(), stats.laplace()], values), len(values)

    groups = rf.by(X < 0.5, select_noise, NOISE)
    groups.save(tmp_path / "fit.json")
    assert rf.load(tmp_path / "fit.json").summary() == groups.summary()


def test_save_rejects_a_member_of_unknown_type_and_writes_nothing(tmp_path):
    with pytest.raises(TypeError, match="a set cannot be saved"):
        rf.by(X < 0.5, set, X).save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())


def collect_tags_and_keys(value):
    if isinstance(value, list):
        return set().union(*map(collect_tags_and_keys, value))
    if isinstance(value, dict):
        tags = {value[key] for key in ("type", "kind") if key in value}
        return tags.union(value, *map(collect_tags_and_keys, value.values()))
    return set()


def test_format_page_documents_every_tag_and_key():
    page = (Path(__file__).parents[1] / "docs" / "saved-format.md").read_text("utf-8")
    records = [read_saved_document(document.FORMAT_VERSION, kind) for kind in FIT_BUILDERS]
    names = collect_tags_and_keys([*records, rf.Groups("key", NON_RESULT_MEMBERS, {}).encode_record()])
    assert {"polar", "conditional_chain", "time_zone", "event_count"} <= names
    assert not names - set(re.findall(r"`(\w+)`", page))


def test_loading_a_density_imports_no_fitting_pipeline():
    code = "import sys, rhofit; rhofit.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, SAVED_DIRECTORY / "version2" / "density.json"]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert rf.Density.__module__ in modules
    assert not modules & {rf.Regression.__module__, rf.JointDensity.__module__, fit_density.__module__}
    assert not modules & {"scipy.stats", "matplotlib"}
