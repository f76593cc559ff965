"""The parser of `models=`."""

from collections.abc import Collection, Mapping, Sequence

from rhofit.data.validation import validate_choice
from rhofit.models.univariate.density_models import DEFAULT_DENSITY_MODELS, DENSITY_MODEL_GROUPS, DENSITY_MODELS


def parse_model_names(
    models: str | Sequence[str] | None,
    default_names: Sequence[str] = DEFAULT_DENSITY_MODELS,
    valid_names: Collection[str] = DENSITY_MODELS,
    groups: Mapping[str, Sequence[str]] = DENSITY_MODEL_GROUPS,
) -> list[str]:
    """Return the distinct names in `models` (or `default`, if it is None), in order and with `groups` expanded.

    Raise ValueError if `models` is empty, or has a name that is in neither `known` nor `groups`.
    """
    requested_names = list(default_names if models is None else [models] if isinstance(models, str) else models)
    if not requested_names:
        raise ValueError(f"models is empty; name at least one of {', '.join(map(repr, valid_names))}")
    for name in requested_names:
        validate_choice(name, [*valid_names, *groups], "models")
    return list(dict.fromkeys(model for name in requested_names for model in groups.get(name, (name,))))
