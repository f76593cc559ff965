"""The public signatures, without annotations, and the options of the command."""

import inspect
import re

import rhofit as rf
import rhofit.sklearn

from ..outputs import run_command
from ..registry import register_case

FIT_METHODS = "summary plot save"
TABLE_METHODS = f"{FIT_METHODS} to_dict to_table"
DISTRIBUTION_METHODS = f"{TABLE_METHODS} band pdf logpdf cdf sf ppf rvs mean std to_scipy"
# The constructors of results are not public.
METHODS_BY_CLASS = {
    "Density": DISTRIBUTION_METHODS,
    "Histogram": f"{DISTRIBUTION_METHODS} values variances",
    "JointDensity": f"{FIT_METHODS} pdf logpdf rvs marginal",
    "Intensity": f"{TABLE_METHODS} band rate expected simulate",
    "PlaneIntensity": f"{FIT_METHODS} rate expected simulate",
    "MeanCurve": f"{TABLE_METHODS} band predict predict_interval",
    "Regression": f"{TABLE_METHODS} intervals predict predict_interval strongest",
    "Groups": TABLE_METHODS,
    "Selection": f"{FIT_METHODS} leaders ranking verdict",
    **dict.fromkeys(["Sample", "Events", "Means", "Responses"], "__init__ test hellinger2"),
    **dict.fromkeys(["Lattice", "lattice", "P1", "P2"], "__init__ nearest points"),
    **dict.fromkeys(["Theory", "Points"], "__init__"),
    "RhoDensity": "__init__ fit score_samples score sample",
    "RhoBinner": "__init__ fit transform get_feature_names_out",
    **dict.fromkeys(["RhoSmoother", "RhoRegressor"], "__init__ fit predict"),
}


def format_signature(function):
    signature = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(inspect.Signature(parameters))


def read_signatures(name, member):
    if inspect.isclass(member):
        return {method: format_signature(getattr(member, method)) for method in METHODS_BY_CLASS[name].split()}
    return "module" if inspect.ismodule(member) else format_signature(member)


@register_case
def run_signatures(_):
    signatures = {
        module.__name__: {name: read_signatures(name, getattr(module, name)) for name in sorted(module.__all__)}
        for module in (rf, rf.nets, rhofit.sklearn)
    }
    return signatures | {"rhofit.laws": {name: getattr(rf.laws, name).shapes for name in sorted(rf.laws.__all__)}}


@register_case
def run_command_options(_):
    """Record each option with its choices and default, but not its description."""
    options = {}
    for command in ("density", "histogram", "intensity", "smooth", "regress", "select", "show"):
        help_text = run_command(command, "--help", columns=400)[1]
        options[command] = sorted(
            " ".join([match[1], *re.findall(r"\[(?:choices|default|required)[^]]*]", line)])
            for line in help_text.splitlines()
            if (match := re.match(r"\W*?(--[a-z-]+)", line))
        )
    return options
