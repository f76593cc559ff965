"""Colors, labels and figure construction for Matplotlib. The caller's text is never interpreted as markup."""

from collections.abc import Callable
from typing import Any

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from rhofit.utils.text import escape_control_characters

FIT_COLOR = "#1f4e79"
DATA_COLOR = "#dcdcdc"
ACCENT_COLOR = "#b5482a"
BAND_COLOR = "#3b8fd4"


def escape_mathtext(text: str) -> str:
    """Escape control characters and dollar signs, which delimit mathtext in a Matplotlib label."""
    return escape_control_characters(text).replace("$", r"\$")


def set_axis_labels(ax: Axes, x_label: str, y_label: str) -> None:
    """Set both labels as literal text, and hide the top and right spines."""
    ax.set_xlabel(escape_control_characters(x_label), parse_math=False)
    ax.set_ylabel(escape_control_characters(y_label), parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def build_figure(draw: Callable[[Axes], Any]) -> Figure:
    """Return a figure drawn by `draw`. It is not registered with pyplot, so it opens no window and displays once."""
    figure = Figure(figsize=(7, 4.2), dpi=130, layout="constrained")
    draw(figure.subplots())
    return figure
