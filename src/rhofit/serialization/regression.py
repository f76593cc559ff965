"""The records of the components of regressions and of the response distribution of mean curves."""

from rhofit.families.predictive import PredictiveDistribution
from rhofit.families.registry import get_reported_family
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_number, encode_numbers
lazy from rhofit.data.encoding import Encoding
lazy from rhofit.families.named_distribution import NamedDistribution
lazy from rhofit.inference.profile_likelihood import OneSidedBound
lazy from rhofit.inference.regression import RegressionUncertainty
lazy from rhofit.inference.residual_scale import ScaleTerm

_TIME_KINDS = {"M": "date", "m": "duration"}
_DTYPE_KINDS = {time_kind: dtype_kind for dtype_kind, time_kind in _TIME_KINDS.items()}


def encode_column_encoding(encoding: Encoding) -> Record:
    return {
        "names": list(encoding.source_names),
        "has_names": bool(encoding.has_names),
        "factors": [{"name": name, "levels": list(levels)} for name, levels in encoding.levels.items()],
        "time_columns": [{"name": name, "kind": _TIME_KINDS[kind]} for name, kind in encoding.time_kinds.items()],
    }


def decode_column_encoding(record: RecordReader) -> Encoding:
    return Encoding(
        source_names=record.read_strings("names"),
        has_names=record.read_flag("has_names"),
        levels={factor.read_string("name"): factor.read_strings("levels") for factor in record.read_records("factors")},
        time_kinds={
            column.read_string("name"): _DTYPE_KINDS[column.read_string("kind")]
            for column in record.read_records("time_columns")
        },
    )


def encode_coefficient_errors(errors: RegressionUncertainty) -> Record:
    return {
        "estimates": encode_array(errors.estimates),
        "standard_errors": encode_array(errors.standard_errors),
        "degrees_of_freedom": encode_array(errors.degrees_of_freedom),
        "one_sided_bounds": [
            {
                "column_index": bound.column_index,
                "is_upper": bound.is_upper,
                "significance_levels": encode_array(bound.significance_levels),
                "bounds": encode_array(bound.bounds),
            }
            for bound in errors.one_sided_bounds
        ],
        "column_indices": encode_array(errors.column_indices),
        "column_centers": encode_array(errors.centers),
        "column_scales": encode_array(errors.scales),
        "covariance": encode_array(errors.covariance),
        "excess_variance": encode_number(errors.excess_variance),
        "predictor_scale": encode_number(errors.predictor_scale),
    }


def decode_coefficient_errors(record: RecordReader) -> RegressionUncertainty:
    return RegressionUncertainty(
        estimates=record.read_array("estimates"),
        standard_errors=record.read_array("standard_errors"),
        degrees_of_freedom=record.read_array("degrees_of_freedom"),
        one_sided_bounds=tuple(
            OneSidedBound(
                column_index=bound.read_integer("column_index"),
                is_upper=bound.read_flag("is_upper"),
                significance_levels=bound.read_array("significance_levels"),
                bounds=bound.read_array("bounds"),
            )
            for bound in record.read_records("one_sided_bounds")
        ),
        column_indices=record.read_array("column_indices"),
        centers=record.read_array("column_centers"),
        scales=record.read_array("column_scales"),
        covariance=record.read_array("covariance", ndim=2),
        excess_variance=record.read_number("excess_variance"),
        predictor_scale=record.read_number("predictor_scale"),
    )


def encode_scale_term(term: ScaleTerm) -> Record:
    return {
        "column_index": term.column_index,
        "knots": encode_array(term.knots),
        "log_scales": encode_array(term.log_scales),
    }


def decode_scale_term(record: RecordReader) -> ScaleTerm:
    return ScaleTerm(record.read_integer("column_index"), record.read_array("knots"), record.read_array("log_scales"))


def encode_response_distribution(distribution: PredictiveDistribution) -> Record:
    return {
        "family": distribution.family.name,
        "dispersion": encode_number(distribution.dispersion),
        "degrees_of_freedom": encode_number(distribution.degrees_of_freedom),
        "noise_quantiles": encode_array(distribution.noise_quantiles),
        "normal_scores": encode_array(distribution.normal_scores),
        "trial_correlation": encode_number(distribution.trial_correlation),
    }


def decode_response_distribution(record: RecordReader) -> PredictiveDistribution:
    return PredictiveDistribution(
        family=get_reported_family(record.read_string("family")),
        dispersion=record.read_number("dispersion"),
        degrees_of_freedom=record.read_number("degrees_of_freedom"),
        noise_quantiles=record.read_array("noise_quantiles"),
        normal_scores=record.read_array("normal_scores"),
        trial_correlation=record.read_number("trial_correlation"),
    )


def encode_noise_distribution(distribution: NamedDistribution) -> Record:
    return {
        "name": distribution.name,
        "parameters": encode_numbers(distribution.arguments),
        "normal_scores": encode_array(distribution.normal_scores),
    }


def decode_noise_distribution(record: RecordReader) -> NamedDistribution:
    return NamedDistribution(
        name=record.read_string("name"),
        arguments=record.read_numbers("parameters"),
        normal_scores=record.read_array("normal_scores"),
    )
