"""Decompression and decoding of any input other than Parquet, into blocks of text that end at row boundaries."""

import codecs
import io
import itertools
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import charset_normalizer
from xopen import xopen

from rhofit.io import workbook
from rhofit.utils import limits, progress

BLOCK_SIZE = 2**23  # bytes
PARQUET_SIGNATURE = b"PAR1"
_RANDOM_ACCESS_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", PARQUET_SIGNATURE)  # zip or xlsx, xls, Parquet
_MAX_QUOTED_LENGTH = 100_000  # in characters; a quotation mark that is unmatched for longer is a literal character


@dataclass(frozen=True)
class TextSource:
    blocks: Iterator[str]
    separator: str | None = None  # None if it must be detected
    notes: Sequence[str] = ()
    get_read_fraction: Callable[[], float] = lambda: 1.0  # the fraction of the file read so far, or 1 if unknown


def open_binary(path: str, stack: ExitStack) -> IO[bytes]:
    """Open `path`, or standard input for "-". A pipe is copied to a temporary file if its format requires seeking."""
    file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    file = file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)
    if not file.seekable() and file.peek(4).startswith(_RANDOM_ACCESS_SIGNATURES):
        temporary_file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, temporary_file)
        temporary_file.seek(0)
        return temporary_file
    return file


def open_text(
    file: IO[bytes], path: str, sheet: str | None, requested_names: Sequence[str], stack: ExitStack
) -> TextSource:
    """Return the text of `file`, which may be compressed, the only member of a zip archive, or a workbook."""
    byte_count = Path(path).stat().st_size if path != "-" else 0
    if file.peek(4).startswith(_RANDOM_ACCESS_SIGNATURES):  # type: ignore[attr-defined]
        archive = stack.enter_context(zipfile.ZipFile(file)) if zipfile.is_zipfile(file) else None
        entry_names = archive.namelist() if archive else []
        member_names = [name for name in entry_names if not name.endswith("/") and "__MACOSX" not in name]
        if archive is None or len(member_names) != 1:
            text, notes = workbook.convert_sheet_to_csv(file, archive, path, sheet, requested_names)
            return TextSource(iter([text]), ",", notes)
        file = stack.enter_context(archive.open(member_names[0]))
        byte_count = archive.getinfo(member_names[0]).file_size
    if sheet is not None:
        raise ValueError(f"--sheet is for workbooks, and {path} is not a workbook")
    decompressed_file = stack.enter_context(xopen(file, "rb", threads=0))
    blocks = _align_blocks_to_rows(_decode_blocks(decompressed_file, file, byte_count, path))
    return TextSource(blocks, get_read_fraction=lambda: file.tell() / byte_count if byte_count else 1.0)


def _decode_blocks(file: IO[bytes], raw_file: IO[bytes], raw_byte_count: int, path: str) -> Iterator[str]:
    """Yield the text of `file` with normalized newlines, in the encoding that is detected from its first block.

    Progress is the offset in `raw_file`, the file before decompression. `raw_byte_count` is its size, or 0 if unknown.
    """
    first_block = file.read(BLOCK_SIZE)
    sample = first_block
    if len(first_block) >= BLOCK_SIZE:  # end at a newline and an even length, so as not to split a character
        sample = first_block[: (first_block.rfind(b"\n") + 1 or BLOCK_SIZE) // 2 * 2]
    charset = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if charset is None:
        raise ValueError(f"{path} is not a text file; save it as CSV")
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(charset.encoding)("backslashreplace"), True)
    with progress.track_stage("Reading the file", raw_byte_count or None) as advance_stage:
        previous_offset = 0
        for block in itertools.chain([first_block], iter(lambda: file.read(BLOCK_SIZE), b""), [b""]):
            text = decoder.decode(block, final=not block).replace("\ufeff", "")
            if "\0" in text:
                raise ValueError(f"{path} is not a text file; save it as CSV")
            yield text
            if raw_byte_count:
                offset = raw_file.tell()
                advance_stage(offset - previous_offset)
                previous_offset = offset


def _align_blocks_to_rows(blocks: Iterator[str]) -> Iterator[str]:
    """Split the text of `blocks` so that each block except the last ends at a newline outside quotation marks."""
    buffer = ""
    for block in blocks:
        buffer += block
        if len(buffer) > BLOCK_SIZE // 2 and (split_index := _find_last_row_boundary(buffer)):
            yield buffer[:split_index]
            buffer = buffer[split_index:]
        elif "\n" not in buffer:
            limits.validate_limit("characters in a line", len(buffer))
    yield buffer


def _find_last_row_boundary(text: str) -> int:
    """Return the last index of `text` at which a row starts, or 0 if `text` has no newline.

    The index precedes the last nonempty line, so that the last block contains the last row of the file.
    """
    last_line_start = text.rfind("\n", 0, len(text.rstrip("\n\t ,;"))) + 1 or text.rfind("\n") + 1
    boundary = last_line_start
    quote_count = text.count('"', 0, boundary)
    while quote_count % 2 and boundary and last_line_start - boundary < _MAX_QUOTED_LENGTH:
        previous_line_start = text.rfind("\n", 0, boundary - 1) + 1
        quote_count -= text.count('"', previous_line_start, boundary)
        boundary = previous_line_start
    # An unmatched quotation mark, such as the symbol for inches, does not open a quoted cell.
    return last_line_start if quote_count % 2 or not boundary else boundary
