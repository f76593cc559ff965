"""The records of the components of fits along one axis."""

from rhofit.data.axis import Axis
from rhofit.inference.bands import BandStandardErrors
from rhofit.models.univariate.curve import Curve
from rhofit.models.univariate.seasons import Season
from rhofit.reporting.plot_data import PlotRange, ReferenceHistogram
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_number, encode_numbers, encode_value


def encode_axis(axis: Axis) -> Record:
    return {"kind": axis.kind, "origin": encode_value(axis.origin), "time_zone": encode_value(axis.time_zone)}


def decode_axis(record: RecordReader) -> Axis:
    match kind := record.read_string("kind"):
        case "number" | "integer" | "date" | "duration":
            return Axis(kind=kind, origin=record.read_value("origin"), time_zone=record.read_value("time_zone"))
    raise ValueError(f"unknown axis kind {kind!r}")


def encode_curve(curve: Curve) -> Record:
    return {
        "knots": encode_array(curve.knots),
        "log_values": encode_array(curve.log_values),
        "tail_lengths": encode_numbers(curve.tail_lengths),
        "origin": encode_number(curve.origin),
        "scale": encode_number(curve.scale),
    }


def decode_curve(record: RecordReader) -> Curve:
    return Curve(
        knots=record.read_array("knots"),
        log_values=record.read_array("log_values"),
        tail_lengths=record.read_pair("tail_lengths"),
        origin=record.read_number("origin"),
        scale=record.read_number("scale"),
    )


def encode_season(season: Season) -> Record:
    return {
        "period": encode_number(season.period),
        "start": encode_number(season.start),
        "curve": encode_curve(season.shape),
        "dimension": encode_number(season.dimension),
        "event_count": encode_number(season.event_count),
    }


def decode_season(record: RecordReader) -> Season:
    return Season(
        period=record.read_number("period"),
        start=record.read_number("start"),
        shape=decode_curve(record.read_record("curve")),
        dimension=record.read_number("dimension"),
        event_count=record.read_number("event_count"),
    )


def encode_band_errors(errors: BandStandardErrors) -> Record:
    return {
        "coordinates": encode_array(errors.coordinates),
        "lower_errors": encode_array(errors.lower_errors),
        "upper_errors": encode_array(errors.upper_errors),
        "center_roots": encode_array(errors.center_roots),
        "period": None if errors.period is None else encode_number(errors.period),
        "width_factor": encode_number(errors.width_factor),
        "degrees_of_freedom": encode_number(errors.degrees_of_freedom),
    }


def decode_band_errors(record: RecordReader) -> BandStandardErrors:
    return BandStandardErrors(
        coordinates=record.read_array("coordinates"),
        lower_errors=record.read_array("lower_errors"),
        upper_errors=record.read_array("upper_errors"),
        center_roots=record.read_array("center_roots"),
        period=None if record.is_null("period") else record.read_number("period"),
        width_factor=record.read_number("width_factor"),
        degrees_of_freedom=record.read_number("degrees_of_freedom"),
    )


def encode_plot_range(plot_range: PlotRange) -> Record:
    return {
        "low": encode_number(plot_range.low),
        "high": encode_number(plot_range.high),
        "is_logarithmic": bool(plot_range.is_logarithmic),
        "hidden_row_count": int(plot_range.hidden_row_count),
    }


def decode_plot_range(record: RecordReader) -> PlotRange:
    return PlotRange(
        low=record.read_number("low"),
        high=record.read_number("high"),
        is_logarithmic=record.read_flag("is_logarithmic"),
        hidden_row_count=record.read_integer("hidden_row_count"),
    )


def encode_reference_histogram(histogram: ReferenceHistogram) -> Record:
    return {
        "plot_range": encode_plot_range(histogram.plot_range),
        "edges": encode_array(histogram.edges),
        "fractions": encode_array(histogram.fractions),
    }


def decode_reference_histogram(record: RecordReader) -> ReferenceHistogram:
    return ReferenceHistogram(
        plot_range=decode_plot_range(record.read_record("plot_range")),
        edges=record.read_array("edges"),
        fractions=record.read_array("fractions"),
    )
