"""Render sections as an HTML fragment for a notebook. All text is escaped."""

import base64
import html
import io
from collections.abc import Iterable

from rhofit.reporting.sections import FigureSection, Section, TableSection, TextSection
from rhofit.reporting.style import build_figure
from rhofit.utils.text import escape_control_characters


def render_notebook_html(sections: Iterable[Section]) -> str:
    # The last two classes keep MathJax from typesetting dollar signs.
    return f'<div class="rhofit tex2jax_ignore mathjax_ignore">{"".join(map(_render_section, sections))}</div>'


def _render_section(section: Section) -> str:
    match section:
        case TextSection():
            return f'<pre style="white-space:pre-wrap">{html.escape("\n".join(section.build_lines()))}</pre>'
        case FigureSection():
            return _render_image(section)
        case TableSection():
            return _render_table(section)
    return ""


def _render_image(section: FigureSection) -> str:
    png = io.BytesIO()
    build_figure(section.draw).savefig(png, format="png")
    return f'<img alt="The fit" width="640" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def _render_table(section: TableSection) -> str:
    columns = section.build_columns()
    rows = [_render_row("th", columns), *(_render_row("td", row) for row in zip(*columns.values(), strict=True))]
    return f"<details><summary>{html.escape(section.caption)}</summary><table>{''.join(rows)}</table></details>"


def _render_row(tag: str, cells: Iterable[object]) -> str:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    return (
        "<tr>" + "".join(f"<{tag}>{html.escape(escape_control_characters(text))}</{tag}>" for text in texts) + "</tr>"
    )
