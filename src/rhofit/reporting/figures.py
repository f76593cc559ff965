"""Render sections on Matplotlib axes."""

from collections.abc import Iterable

lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

from rhofit.reporting.sections import FigureSection, Section, filter_sections


def render_figure(sections: Iterable[Section], ax: Axes | None) -> Axes:
    """Draw the first figure section on `ax`, or on a new pyplot figure if `ax` is None, and return the axes."""
    if ax is None:
        ax = pyplot.subplots(layout="constrained")[1]
    filter_sections(sections, FigureSection)[0].draw(ax)
    return ax
