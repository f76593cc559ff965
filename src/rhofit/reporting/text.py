"""Render sections as a plain-text summary."""

from collections.abc import Iterable

from rhofit.reporting.sections import Section, TableSection, TextSection
from rhofit.utils.text import Text


def render_text(sections: Iterable[Section]) -> Text:
    """Return the text sections, and the tables that have a text form, each after an empty line."""
    lines: list[str] = []
    for section in sections:
        if isinstance(section, TextSection):
            lines += section.build_lines()
        elif isinstance(section, TableSection) and section.format_lines is not None:
            lines += ["", *section.format_lines()]
    return Text("\n".join(lines))
