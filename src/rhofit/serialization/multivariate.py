"""The records of the components of a joint density."""

from rhofit.models.multivariate.chains import Chain, Conditional, Term
from rhofit.models.multivariate.flows import (
    Flow,
    FlowMixture,
    NormalScoreTransform,
    PolarTransform,
    Standardization,
    Transform,
)
from rhofit.models.multivariate.student_mixture import StudentMixture
from rhofit.serialization.records import Record, RecordReader, encode_array, encode_number, encode_numbers
from rhofit.serialization.univariate import decode_curve, encode_curve


def encode_flow_mixture(mixture: FlowMixture) -> Record:
    """Encode each distinct transform once, in a table that the flows index.

    The mixture evaluates a sequence of transforms once for all the flows that share it, which it detects by identity.
    """
    transforms = {id(transform): transform for flow in mixture.flows for transform in flow.transforms}
    indices = {identity: index for index, identity in enumerate(transforms)}
    return {
        "transforms": [_encode_transform(transform) for transform in transforms.values()],
        "flows": [
            {
                "transform_indices": [indices[id(transform)] for transform in flow.transforms],
                "student_mixture": _encode_student_mixture(flow.base_mixture),
            }
            for flow in mixture.flows
        ],
        "weights": encode_array(mixture.weights),
    }


def decode_flow_mixture(record: RecordReader) -> FlowMixture:
    transforms = [_decode_transform(transform) for transform in record.read_records("transforms")]
    flows = tuple(_decode_flow(flow, transforms) for flow in record.read_records("flows"))
    return FlowMixture(flows=flows, weights=record.read_array("weights"))


def _decode_flow(record: RecordReader, transforms: list[Transform]) -> Flow:
    indices = record.read_integers("transform_indices")
    if not all(0 <= index < len(transforms) for index in indices):
        raise ValueError(f"transform_indices must be in range({len(transforms)}); found {indices}")
    return Flow(
        transforms=tuple(transforms[index] for index in indices),
        base_mixture=_decode_student_mixture(record.read_record("student_mixture")),
    )


def _encode_student_mixture(mixture: StudentMixture) -> Record:
    return {
        "weights": encode_array(mixture.weights),
        "means": encode_array(mixture.means),
        "scale_matrices": encode_array(mixture.scale_matrices),
        "degrees_of_freedom": encode_number(mixture.degrees_of_freedom),
    }


def _decode_student_mixture(record: RecordReader) -> StudentMixture:
    return StudentMixture(
        weights=record.read_array("weights"),
        means=record.read_array("means", ndim=2),
        scale_matrices=record.read_array("scale_matrices", ndim=3),
        degrees_of_freedom=record.read_number("degrees_of_freedom"),
    )


def _encode_transform(transform: Transform) -> Record:
    match transform:
        case Standardization():
            center, scale = encode_array(transform.center), encode_array(transform.scale)
            return {"type": "standardization", "center": center, "scale": scale}
        case NormalScoreTransform():
            return {"type": "normal_scores", "curves": [encode_curve(curve) for curve in transform.curves]}
        case PolarTransform():
            return {"type": "polar", "center": encode_array(transform.center), "matrix": encode_array(transform.matrix)}
        case Chain():
            return {"type": "conditional_chain", "conditionals": list(map(_encode_conditional, transform.conditionals))}
    raise TypeError(f"a {type(transform).__name__} cannot be saved")


def _decode_transform(record: RecordReader) -> Transform:
    match tag := record.read_string("type"):
        case "standardization":
            return Standardization(center=record.read_array("center", ndim=2), scale=record.read_array("scale", ndim=2))
        case "normal_scores":
            return NormalScoreTransform(curves=tuple(map(decode_curve, record.read_records("curves"))))
        case "polar":
            return PolarTransform(
                center=record.read_array("center", ndim=2), matrix=record.read_array("matrix", ndim=2)
            )
        case "conditional_chain":
            return Chain(conditionals=tuple(map(_decode_conditional, record.read_records("conditionals"))))
    raise ValueError(f"unknown transform type {tag!r}")


def _encode_conditional(conditional: Conditional) -> Record:
    """Omit the training loss, which only the search for a chain reads."""
    return {
        "target_index": int(conditional.target_index),
        "location_terms": [_encode_term(term) for term in conditional.terms[0]],
        "location_coefficients": encode_array(conditional.coefficients[0]),
        "log_scale_terms": [_encode_term(term) for term in conditional.terms[1]],
        "log_scale_coefficients": encode_array(conditional.coefficients[1]),
        "log_scale_bounds": encode_numbers(conditional.log_scale_bounds),
    }


def _decode_conditional(record: RecordReader) -> Conditional:
    return Conditional(
        target_index=record.read_integer("target_index"),
        terms=(
            tuple(map(_decode_term, record.read_records("location_terms"))),
            tuple(map(_decode_term, record.read_records("log_scale_terms"))),
        ),
        coefficients=(record.read_array("location_coefficients"), record.read_array("log_scale_coefficients")),
        log_scale_bounds=record.read_pair("log_scale_bounds"),
    )


def _encode_term(term: Term) -> Record:
    return {
        "kind": term.kind,
        "column_indices": list(map(int, term.coordinate_indices)),
        "parameters": encode_numbers(term.parameters),
    }


def _decode_term(record: RecordReader) -> Term:
    return Term(
        kind=record.read_string("kind"),
        coordinate_indices=record.read_integers("column_indices"),
        parameters=record.read_numbers("parameters"),
    )
