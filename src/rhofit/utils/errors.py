"""Errors whose references to arguments, options and rows are fields, so that a caller can translate them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
from typing import Any

type Message = str | Template
type MessageToken = str | Argument | Option | Row


@dataclass(frozen=True)
class Argument:
    """The argument that holds the invalid data."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Option:
    """A keyword argument that a message recommends."""

    name: str
    value: str = ""
    placeholder: str = ""  # Python syntax that substitutes for `value`, omitted if the option is renamed

    def __str__(self) -> str:
        return f"{self.name}={self.value or self.placeholder}"


@dataclass(frozen=True)
class Row:
    """The zero-based index of an invalid row."""

    index: int

    def __str__(self) -> str:
        return f"at position {self.index}"


class InputError(ValueError):
    """Invalid input, described by a template string that interpolates `Argument`, `Option` and `Row` fields.

    An interpolated template or `InputError` contributes its own fields.

    Attributes
    ----------
    argument, row_index
        The first `Argument` name and `Row` index in the message, or None.
    options
        The `Option` names in the message.
    """

    def __init__(self, message: Message) -> None:
        self.tokens = tuple(_split_message(message))
        self.argument = next((token.name for token in self.tokens if isinstance(token, Argument)), None)
        self.row_index = next((token.index for token in self.tokens if isinstance(token, Row)), None)
        self.options = tuple(token.name for token in self.tokens if isinstance(token, Option))
        super().__init__("".join(map(str, self.tokens)))

    def __reduce__(self) -> tuple[Any, ...]:
        """Bypass `__init__`, whose signature differs among subclasses."""
        return type(self).__new__, (type(self), *self.args), vars(self)

    def map_rows(self, map_index: Callable[[int], int]) -> InputError:
        """Return a copy without a traceback, in which each row index is replaced by `map_index(index)`."""
        tokens = (Row(map_index(token.index)) if isinstance(token, Row) else token for token in self.tokens)
        return InputError(Template(*map(Interpolation, tokens)))

    def render_message(
        self, argument_names: Mapping[str, str], option_names: Mapping[str, str], format_row: Callable[[int], str]
    ) -> str:
        """Return the message for another interface, such as the command line. Unmapped names are unchanged."""

        def render_token(token: MessageToken) -> str:
            match token:
                case Argument(name) if name in argument_names:
                    return argument_names[name]
                case Option(name, value) if name in option_names:
                    return f"{option_names[name]} {value}".rstrip()
                case Row(index):
                    return format_row(index)
            return str(token)

        return "".join(map(render_token, self.tokens))


class InvalidRowsError(InputError):
    """`row_count` rows of `argument`, the first at `row_index`, hold the values that `description` names."""

    argument: str
    row_index: int

    def __init__(self, argument: str, description: str, row_count: int, row_index: int, remedy: Message) -> None:
        self.description, self.row_count, self.remedy = description, row_count, remedy
        values = f"{description.replace('values', 'value')}," if row_count == 1 else f"{description}, the first"
        super().__init__(t"{Argument(argument)} holds {row_count:,} {values} {Row(row_index)}; {remedy}")

    def map_rows(self, map_index: Callable[[int], int]) -> InvalidRowsError:
        return InvalidRowsError(self.argument, self.description, self.row_count, map_index(self.row_index), self.remedy)

    def merge_later_error(self, later: InvalidRowsError) -> InvalidRowsError:
        """Add the row count of an error from a later chunk, if it reports the same defect."""
        if (self.argument, self.description) != (later.argument, later.description):
            return self
        return InvalidRowsError(
            self.argument, self.description, self.row_count + later.row_count, self.row_index, self.remedy
        )


class CandidateError(InputError):
    """The candidate at `index` cannot be compared on the data. `cause` is a predicate, such as "is negative"."""

    def __init__(self, index: int, cause: Message) -> None:
        self.index, self.cause = index, cause
        super().__init__(t"candidate {index} {cause}")


def format_message(message: Message) -> str:
    """Return `message` as text, with the names of the Python interface."""
    return "".join(map(str, _split_message(message)))


def _split_message(message: Message) -> Iterator[MessageToken]:
    for item in [message] if isinstance(message, str) else message:
        match item:
            case str():
                yield item
            case Interpolation(Argument() | Option() | Row() as field):
                yield field
            case Interpolation(Template() as template):
                yield from _split_message(template)
            case Interpolation(InputError() as error):
                yield from error.tokens
            case _:
                yield format(convert(item.value, item.conversion), item.format_spec)
