"""Text formatting for terminals and summaries. Strings from the user are never interpreted."""

import itertools
from collections.abc import Iterable

_MAX_LISTED_ITEM_COUNT = 8


class Text(str):
    """A string whose `repr` has no quotes or escapes, for display at an interactive prompt."""

    def __repr__(self) -> str:
        return str(self)


def escape_control_characters(text: str, preserved_characters: str = "") -> str:
    """Replace unprintable characters, which a terminal would interpret, with their escape sequences."""
    return "".join(
        character
        if character.isprintable() or character in preserved_characters
        else character.encode("unicode_escape").decode()
        for character in text
    )


def format_list(items: Iterable[str], item_count: int | None = None) -> str:
    """Return "a, b and c". A long list is truncated, and ends in "and 5 more".

    If `item_count` is given, at most `_MAX_LISTED_ITEM_COUNT` of `items` are consumed.
    """
    items = list(items if item_count is None else itertools.islice(items, _MAX_LISTED_ITEM_COUNT))
    item_count = item_count or len(items)
    if item_count > _MAX_LISTED_ITEM_COUNT:
        items = [*items[: _MAX_LISTED_ITEM_COUNT - 1], f"{item_count - _MAX_LISTED_ITEM_COUNT + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_count(count: float, noun: str) -> str:
    """Return the rounded `count` with the singular or plural of `noun`, such as "1,200 rows"."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"
