"""The format-2 records of the numbers, arrays and model components in a format-1 result.

As in `format1`, every key and constant is frozen: it describes existing files, and must not follow a code change.
"""

from typing import Any

type JsonObject = dict[str, Any]

# Format 1 does not store these constants, on which the bands and intervals of its fits depend.
_BAND_WIDTH_FACTOR = 1.15
_BAND_DEGREES_OF_FREEDOM = 24
_NORMAL_SCORES = {"dtype": "float64", "shape": [101], "values": [index * 0.1 - 5.0 for index in range(101)]}


def convert_array(array: JsonObject) -> JsonObject:
    return {"dtype": array["array"], "shape": array["shape"], "values": array["values"]}


def convert_number(number: Any) -> Any:
    """Format 1 wraps non-finite floats, and stores NumPy scalars other than float64 as arrays."""
    match number:
        case {"float": unwrapped} | {"shape": [], "values": [unwrapped]}:
            return unwrapped
    return number


def convert_numbers(numbers: list[Any]) -> list[Any]:
    return [convert_number(number) for number in numbers]


def convert_curve(curve: JsonObject) -> JsonObject:
    return {
        "knots": convert_array(curve["knots"]),
        "log_values": convert_array(curve["logs"]),
        "tail_lengths": convert_numbers(curve["tails"]),
        "origin": convert_number(curve["origin"]),
        "scale": convert_number(curve["scale"]),
    }


def convert_season(season: JsonObject) -> JsonObject:
    return {
        "period": convert_number(season["period"]),
        "start": convert_number(season["start"]),
        "curve": convert_curve(season["shape"]),
        "dimension": convert_number(season["dimension"]),
        "event_count": convert_number(season["count"]),
    }


def convert_band_errors(errors: JsonObject) -> JsonObject:
    return {
        "coordinates": convert_array(errors["places"]),
        "lower_errors": convert_array(errors["below"]),
        "upper_errors": convert_array(errors["above"]),
        "center_roots": convert_array(errors["roots"]),
        "period": convert_number(errors["period"]),
        "width_factor": _BAND_WIDTH_FACTOR,
        "degrees_of_freedom": _BAND_DEGREES_OF_FREEDOM,
    }


def convert_plot_range(plot_range: JsonObject) -> JsonObject:
    return {
        "low": convert_number(plot_range["low"]),
        "high": convert_number(plot_range["high"]),
        "is_logarithmic": plot_range["logarithmic"],
        "hidden_row_count": convert_number(plot_range["hidden"]),
    }


def convert_reference_histogram(histogram: JsonObject) -> JsonObject:
    return {
        "plot_range": convert_plot_range(histogram["view"]),
        "edges": convert_array(histogram["edges"]),
        "fractions": convert_array(histogram["shares"]),
    }


def convert_flow_mixture(mixture: JsonObject) -> JsonObject:
    # A resolved reference is the same Python object as its target.
    transforms = {id(transform): transform for flow in mixture["flows"] for transform in flow["layers"]}
    indices = {identity: index for index, identity in enumerate(transforms)}
    flows = [
        {
            "transform_indices": [indices[id(transform)] for transform in flow["layers"]],
            "student_mixture": {
                "weights": convert_array(flow["base"]["weights"]),
                "means": convert_array(flow["base"]["means"]),
                "scale_matrices": convert_array(flow["base"]["shapes"]),
                "degrees_of_freedom": convert_number(flow["base"]["freedom"]),
            },
        }
        for flow in mixture["flows"]
    ]
    converted = [_convert_transform(transform) for transform in transforms.values()]
    return {"transforms": converted, "flows": flows, "weights": convert_array(mixture["weights"])}


def _convert_transform(transform: JsonObject) -> JsonObject:
    match transform:
        case {"type": "Scaled", "centre": center, "scale": scale}:
            return {"type": "standardization", "center": convert_array(center), "scale": convert_array(scale)}
        case {"type": "Scores", "curves": curves}:
            return {"type": "normal_scores", "curves": list(map(convert_curve, curves))}
        case {"type": "Polar", "centre": center, "matrix": matrix}:
            return {"type": "polar", "center": convert_array(center), "matrix": convert_array(matrix)}
        case {"type": "Chain", "links": conditionals}:
            return {"type": "conditional_chain", "conditionals": list(map(_convert_conditional, conditionals))}
    raise ValueError(f"unknown or incomplete transform {transform['type']!r}")


def _convert_conditional(conditional: JsonObject) -> JsonObject:
    return {
        "target_index": convert_number(conditional["target"]),
        "location_terms": list(map(_convert_term, conditional["terms"][0])),
        "location_coefficients": convert_array(conditional["coefficients"][0]),
        "log_scale_terms": list(map(_convert_term, conditional["terms"][1])),
        "log_scale_coefficients": convert_array(conditional["coefficients"][1]),
        "log_scale_bounds": convert_numbers(conditional["limits"]),
    }


def _convert_term(term: JsonObject) -> JsonObject:
    column_indices, parameters = convert_numbers(term["of"]), convert_numbers(term["numbers"])
    return {"kind": term["kind"], "column_indices": column_indices, "parameters": parameters}


def convert_column_encoding(encoding: JsonObject) -> JsonObject:
    time_kinds = {"M": "date", "m": "duration"}
    return {
        "names": encoding["sources"],
        "has_names": encoding["named"],
        "factors": [{"name": name, "levels": levels} for name, levels in encoding["levels"]["pairs"]],
        "time_columns": [{"name": name, "kind": time_kinds[kind]} for name, kind in encoding["times"]["pairs"]],
    }


def convert_coefficient_errors(errors: JsonObject, degrees_of_freedom: Any) -> JsonObject:
    count = len(errors["errors"]["values"])
    return {
        "degrees_of_freedom": {
            "dtype": "float64",
            "shape": [count],
            "values": [convert_number(degrees_of_freedom)] * count,
        },
        "one_sided_bounds": [],
        "estimates": convert_array(errors["estimates"]),
        "standard_errors": convert_array(errors["errors"]),
        "column_indices": convert_array(errors["columns"]),
        "column_centers": convert_array(errors["centres"]),
        "column_scales": convert_array(errors["scales"]),
        "covariance": convert_array(errors["covariance"]),
        "excess_variance": convert_number(errors["excess"]),
        "predictor_scale": convert_number(errors["unit"]),
    }


def convert_response_distribution(distribution: JsonObject) -> JsonObject:
    return {
        "family": distribution["family"],
        "dispersion": convert_number(distribution["dispersion"]),
        "degrees_of_freedom": convert_number(distribution["freedom"]),
        "noise_quantiles": convert_array(distribution["quantiles"]),
        "normal_scores": _NORMAL_SCORES,
        "trial_correlation": convert_number(distribution["correlation"]),
    }


def convert_noise_distribution(distribution: JsonObject) -> JsonObject:
    parameters = convert_numbers(distribution["arguments"])
    return {"name": distribution["name"], "parameters": parameters, "normal_scores": _NORMAL_SCORES}
