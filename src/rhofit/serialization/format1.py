"""The migration from format 1 to format 2, on JSON values only.

Format 1 tags each object with its class name and keys it by field names. Every name and
constant in this file is frozen: it describes files that exist, and must not follow a change to the code.
"""

from collections.abc import Callable
from typing import Any

from rhofit.serialization.format1_components import (
    JsonObject,
    convert_array,
    convert_band_errors,
    convert_coefficient_errors,
    convert_column_encoding,
    convert_curve,
    convert_flow_mixture,
    convert_noise_distribution,
    convert_number,
    convert_numbers,
    convert_plot_range,
    convert_reference_histogram,
    convert_response_distribution,
    convert_season,
)
from rhofit.utils import limits


def migrate_format_1(fit: Any) -> Any:
    """Return the format-2 record for the value of the key "fit" in a format-1 file."""
    return _convert_value(_resolve_references(fit, [])[0])


def _resolve_references(value: Any, objects: list[tuple[JsonObject, int]]) -> tuple[Any, int]:
    """Replace each {"same": n} by the n-th object. Return the value and a lower bound on its expanded size in bytes.

    Objects are numbered in post-order, with the fields of each in alphabetical order of their format-1 names.
    """
    if isinstance(value, list):
        items = [_resolve_references(item, objects) for item in value]
        return [item for item, _ in items], sum(size for _, size in items) + 2
    if not isinstance(value, dict):
        return value, 2
    if "same" in value:
        return objects[value["same"]]
    if "array" in value:
        return value, 2 * len(value["values"]) + 2
    fields = {key: _resolve_references(value[key], objects) for key in sorted(value)}
    resolved = {key: item for key, (item, _) in fields.items()}
    expanded_size = sum(len(key) + size for key, (_, size) in fields.items())
    limits.validate_limit("bytes in a saved fit", expanded_size)
    if "type" in value:
        objects.append((resolved, expanded_size))
    return resolved, expanded_size


def _convert_value(value: Any) -> Any:
    match value:
        case list():
            return [_convert_value(item) for item in value]
        case {"type": class_name}:
            if class_name not in _RESULT_CONVERTERS:
                raise ValueError(f"unknown result type {class_name!r}")
            return _RESULT_CONVERTERS[class_name](value)
        case {"array": _}:
            return {"type": "array", **convert_array(value)}
        case {"pairs": _}:
            return {"type": "mapping", "items": _convert_items(value)}
        case dict():
            ((key, content),) = value.items()
            tag = {"float": "float", "moment": "datetime", "day": "date", "zone": "time_zone"}[key]
            return {"type": tag, "value": content}
    return value


def _convert_items(mapping: JsonObject) -> list[JsonObject]:
    return [{"key": _convert_value(key), "value": _convert_value(value)} for key, value in mapping["pairs"]]


def _convert_axis(axis: JsonObject) -> JsonObject:
    return {"kind": axis["kind"], "origin": _convert_value(axis["origin"]), "time_zone": _convert_value(axis["zone"])}


def _convert_selection(selection: JsonObject) -> JsonObject:
    return {
        "type": "selection",
        "labels": selection["name"],
        "selected_index": convert_number(selection["index"]),
        "dimensions": convert_array(selection["dimension"]),
        "penalties": convert_array(selection["penalty"]),
        "distances": convert_array(selection["distance"]),
        "distances_to_selected": convert_array(selection["to_winner"]),
        "deficits": convert_array(selection["deficit"]),
        "failures": _convert_items(selection["failures"]),
        "notes": selection["notes"],
    }


def _convert_fit(fit: JsonObject, tag: str) -> JsonObject:
    return {
        "type": tag,
        "row_count": convert_number(fit["n"]),
        "selection": _convert_selection(fit["selection"]),
        "dimension": convert_number(fit["dimension"]),
        "notes": fit["notes"],
    }


def _convert_distribution(fit: JsonObject, tag: str) -> JsonObject:
    return _convert_fit(fit, tag) | {
        "name": fit["name"],
        "axis": _convert_axis(fit["axis"]),
        "plot_range": convert_plot_range(fit["view"]),
        "curve": convert_curve(fit["curve"]),
        "mean": convert_number(fit["moments"][0]),
        "standard_deviation": convert_number(fit["moments"][1]),
        "outlier_indices": convert_array(fit["outliers"]),
        "modes": convert_array(fit["peaks"]["computed"]),
        "band_errors": convert_band_errors(fit["spread"]["computed"]),
        "atom_values": convert_array(fit["atom_values"]),
        "atom_masses": convert_array(fit["atom_masses"]),
        "is_periodic": bool(fit["periodic"]),
    }


def _convert_density(fit: JsonObject) -> JsonObject:
    selected_label = fit["selection"]["name"][convert_number(fit["selection"]["index"])]
    return _convert_distribution(fit, "density") | {
        "reference_histogram": convert_reference_histogram(fit["backdrop"]),
        "is_uniform": selected_label == "uniform",
    }


def _convert_projected_density(fit: JsonObject) -> JsonObject:
    return _convert_density(fit) | {
        "type": "projected_density",
        "coefficients": convert_array(fit["coefficients"]),
        "interval": _convert_value(fit["interval"]),
    }


def _convert_histogram(fit: JsonObject) -> JsonObject:
    return _convert_distribution(fit, "histogram") | {
        "edges": convert_array(fit["edges"]),
        "counts": convert_array(fit["counts"]),
        "squared_weight_sums": convert_array(fit["squares"]),
        "floor_curve": convert_curve(fit["floor"]),
    }


def _convert_curve_fit(fit: JsonObject, tag: str) -> JsonObject:
    return _convert_fit(fit, tag) | {
        "axis": _convert_axis(fit["axis"]),
        "curve": convert_curve(fit["curve"]),
        "seasons": list(map(convert_season, fit["seasons"])),
        "change_points": convert_array(fit["jumps"]),
        "band_errors": convert_band_errors(fit["spread"]["computed"]),
    }


def _convert_intensity(fit: JsonObject) -> JsonObject:
    return _convert_curve_fit(fit, "intensity") | {
        "name": fit["name"],
        "time_unit": convert_number(fit["unit"]),
        "window": convert_array(fit["window"]),
        "bin_edges": convert_array(fit["bars"][0]),
        "bin_rates": convert_array(fit["bars"][1]),
    }


def _convert_mean_curve(fit: JsonObject) -> JsonObject:
    return _convert_curve_fit(fit, "mean_curve") | {
        "x_name": fit["names"][0],
        "y_name": fit["names"][1],
        "response_shift": convert_number(fit["lift"]),
        "x_range": convert_numbers(fit["span"]),
        "mean_bounds": convert_numbers(fit["limits"]),
        "is_x_logarithmic": fit["logarithmic"][0],
        "is_y_logarithmic": fit["logarithmic"][1],
        "has_exposure": fit["exposed"],
        "response_distribution": convert_response_distribution(fit["responses"]),
        "relative_dispersion": None if fit["unevenness"] is None else convert_curve(fit["unevenness"]),
        "derivative_errors": None,
        "outlier_indices": convert_array(fit["outliers"]),
    }


def _convert_joint_density(fit: JsonObject) -> JsonObject:
    return _convert_fit(fit, "joint_density") | {
        "names": fit["names"],
        "outlier_indices": convert_array(fit["outliers"]),
        "flow_mixture": convert_flow_mixture(fit["blend"]),
        "support": convert_array(fit["box"]),
        "support_mass": convert_number(fit["inside"]),
        "marginals": list(map(_convert_density, fit["margins"])),
    }


def _convert_plane_intensity(fit: JsonObject) -> JsonObject:
    record = _convert_fit(fit, "plane_intensity") | {"window": convert_array(fit["window"]), "density": None}
    if fit["shape"] is None:
        return record
    return record | {"selection": None, "density": _convert_joint_density(fit["shape"])}


def _convert_regression(fit: JsonObject) -> JsonObject:
    return _convert_fit(fit, "regression") | {
        "name": fit["name"],
        "column_encoding": convert_column_encoding(fit["encoding"]),
        "coefficients": convert_array(fit["coef"]),
        "intercept": convert_number(fit["intercept"]),
        "selected_indices": convert_array(fit["columns"]),
        "link": fit["link"],
        "noise_distribution": None if fit["law"] is None else convert_noise_distribution(fit["law"]),
        "outlier_indices": convert_array(fit["outliers"]),
        "coefficient_errors": convert_coefficient_errors(fit["uncertainty"], fit["responses"]["freedom"]),
        "scale_terms": [],
        "response_distribution": convert_response_distribution(fit["responses"]),
        "has_exposure": fit["exposed"],
    }


def _convert_best_distribution(fit: JsonObject) -> JsonObject:
    return _convert_fit(fit, "best_distribution") | {
        "name": fit["name"],
        "parameters": _convert_items(fit["parameters"]),
        "reference_histogram": convert_reference_histogram(fit["backdrop"]),
        "plot_points": convert_array(fit["drawn"]),
    }


def _convert_groups(groups: JsonObject) -> JsonObject:
    members, failures = _convert_items(groups["fits"]), _convert_items(groups["failures"])
    return {"type": "groups", "name": groups["name"], "members": members, "failures": failures}


_RESULT_CONVERTERS: dict[str, Callable[[JsonObject], JsonObject]] = {
    "BestLaw": _convert_best_distribution,
    "Density": _convert_density,
    "Groups": _convert_groups,
    "Histogram": _convert_histogram,
    "Intensity": _convert_intensity,
    "JointDensity": _convert_joint_density,
    "MeanCurve": _convert_mean_curve,
    "PlaneIntensity": _convert_plane_intensity,
    "ProjectedDensity": _convert_projected_density,
    "Regression": _convert_regression,
    "Selection": _convert_selection,
}
