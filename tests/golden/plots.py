"""Read the data and the style of every artist that a result draws."""

import numpy as np
from matplotlib.collections import Collection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text


def format_colors(*colors):
    return " ".join(to_hex(color, keep_alpha=True) for color in colors)


def read_artist(artist):
    match artist:
        case Line2D():
            vertices = artist.get_xydata()
            style = f"{format_colors(artist.get_color())} {artist.get_linestyle()} {artist.get_marker()}"
        case Collection():
            vertices = np.vstack([np.empty((0, 2)), *(path.vertices for path in artist.get_paths())])
            style = format_colors(*artist.get_facecolor(), *artist.get_edgecolor())
        case Patch():
            vertices = artist.get_patch_transform().transform(artist.get_path().vertices)
            style = format_colors(artist.get_facecolor(), artist.get_edgecolor())
        case Text():
            vertices = np.array([artist.get_position()], dtype=float)
            style = f"{format_colors(artist.get_color())} {artist.get_text()}"
    label = "" if artist.get_label().startswith("_") else artist.get_label()
    return {"style": f"{type(artist).__name__} {style} {label}".strip(), "x": vertices[:, 0], "y": vertices[:, 1]}


def read_plot(result):
    axes = Figure().subplots()
    # Contour labels are positioned in pixels and cut gaps in their lines, so they depend on the font's metrics.
    contour_labels = {}
    axes.clabel = lambda _, fmt, **style: contour_labels.update(levels=list(fmt), texts=list(fmt.values()))
    result.plot(axes)
    legend = axes.get_legend()
    return {
        "labels": [axes.get_title(), axes.get_xlabel(), axes.get_ylabel()],
        "scales": [axes.get_xscale(), axes.get_yscale()],
        "formatters": [type(axis.get_major_formatter()).__name__ for axis in (axes.xaxis, axes.yaxis)],
        "xlim": axes.get_xlim(),
        "ylim": axes.get_ylim(),
        "ytick_labels": [label.get_text() for label in axes.get_yticklabels()],
        "legend": legend and [text.get_text() for text in (legend.get_title(), *legend.get_texts())],
        "contour_labels": contour_labels,
        "artists": [read_artist(artist) for artist in (*axes.lines, *axes.collections, *axes.patches, *axes.texts)],
    }
