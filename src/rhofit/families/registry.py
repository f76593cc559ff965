"""The families by name, and the parsers of the arguments `family`, `noise` and `link`."""

from typing import Any

from rhofit.data.validation import validate_choice
from rhofit.families.base import Family
from rhofit.families.binomial import BINOMIAL
from rhofit.families.gamma import GAMMA
from rhofit.families.gaussian import GAUSSIAN, KnownNoise
from rhofit.families.links import IDENTITY, LINKS, LOG, SQRT, Link, get_link
from rhofit.families.negative_binomial import NEGATIVE_BINOMIAL
from rhofit.families.poisson import POISSON
from rhofit.families.scipy_interface import is_continuous_univariate

FAMILIES: dict[str, Family] = {}


def register_family(family: Family) -> None:
    """Make `family.name` a valid value of `family=` in `rf.smooth`, `rf.regress` and `rf.Responses`."""
    FAMILIES[family.name] = family


register_family(POISSON)
register_family(BINOMIAL)
register_family(NEGATIVE_BINOMIAL)
register_family(GAMMA)
register_family(GAUSSIAN)


def get_family(name: str) -> Family:
    """Return the family registered as `name`, or raise `ValueError`."""
    validate_choice(name, FAMILIES, "family")
    return FAMILIES[name]


def get_reported_family(name: str) -> Family:
    """Return the variant of the family `name` that results hold, in which a count family may be overdispersed."""
    return get_family(name).get_quasi_family()


def parse_family(name: str, noise: Any) -> Family | None:
    """Return the family that the arguments `family` and `noise` request, or None if it is to be selected."""
    validate_choice(name, ("auto", *FAMILIES), "family")
    family = FAMILIES.get(name)
    if noise is None or (isinstance(noise, str) and noise == "auto"):
        return family
    if not is_continuous_univariate(noise):
        error = ValueError if isinstance(noise, str) else TypeError
        raise error(
            f"noise must be 'auto' or a frozen continuous distribution, such as stats.laplace(scale=2); found {noise!r}"
        )
    if family is not None and not family.is_additive:
        raise ValueError(f"noise applies only to real responses, but family is {name!r}; omit noise or family")
    return KnownNoise(noise)


def parse_links(name: str | None) -> tuple[Link, ...]:
    """Return the links that the argument `link` requests: none for the family's default, and several for "auto"."""
    if name is None:
        return ()
    validate_choice(name, ("auto", *LINKS), "link")
    return (LOG, SQRT, IDENTITY) if name == "auto" else (get_link(name),)
