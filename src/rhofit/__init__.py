"""Estimates that need no tuning, selected by Baraud's Hellinger tests."""

from rhofit.utils.version import __version__ as __version__

# Each name is imported on first use, so that `rhofit --help` does not import Numba.
lazy from rhofit import laws, nets
lazy from rhofit.api.aggregate import aggregate
lazy from rhofit.api.by import by
lazy from rhofit.api.density import density
lazy from rhofit.api.histogram import histogram
lazy from rhofit.api.holdout import holdout
lazy from rhofit.api.intensity import intensity
lazy from rhofit.api.load import load
lazy from rhofit.api.project import project
lazy from rhofit.api.regress import regress
lazy from rhofit.api.select import select
lazy from rhofit.api.smooth import smooth
lazy from rhofit.frameworks.events import Events
lazy from rhofit.frameworks.means import Means
lazy from rhofit.frameworks.responses import Responses
lazy from rhofit.frameworks.sample import Sample
lazy from rhofit.results.density import Density
lazy from rhofit.results.groups import Groups
lazy from rhofit.results.histogram import Histogram
lazy from rhofit.results.intensity import Intensity
lazy from rhofit.results.joint_density import JointDensity
lazy from rhofit.results.mean_curve import MeanCurve
lazy from rhofit.results.plane_intensity import PlaneIntensity
lazy from rhofit.results.regression import Regression
lazy from rhofit.results.selection import Selection
lazy from rhofit.selection.theory import Theory

__all__ = [
    "Density",
    "Events",
    "Groups",
    "Histogram",
    "Intensity",
    "JointDensity",
    "MeanCurve",
    "Means",
    "PlaneIntensity",
    "Regression",
    "Responses",
    "Sample",
    "Selection",
    "Theory",
    "aggregate",
    "by",
    "density",
    "histogram",
    "holdout",
    "intensity",
    "laws",
    "load",
    "nets",
    "project",
    "regress",
    "select",
    "smooth",
]


def __dir__() -> list[str]:
    return __all__
