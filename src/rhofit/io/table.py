"""The entry point through which every command reads named columns from a file of any supported format."""

import glob
import lzma
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path

from rhofit.io import delimited, text
from rhofit.io.request import Table, TableRequest
lazy from rhofit.io import parquet


def expand_path_pattern(pattern: str) -> list[str]:
    """Return the sorted paths for `pattern`: a file, "-", a glob pattern, or a directory of Parquet files."""
    if Path(pattern).is_dir():
        paths = sorted(str(path) for path in Path(pattern).rglob("*.parquet") if path.is_file())
        if not paths:
            raise ValueError(f"{pattern} is a directory that contains no Parquet file")
        return paths
    if pattern == "-" or Path(pattern).exists() or not glob.has_magic(pattern):
        return [pattern]
    paths = sorted(path for path in glob.glob(pattern, recursive=True) if Path(path).is_file())
    if not paths:
        raise ValueError(f"no file matches {pattern}")
    return paths


def read_table(paths: list[str], request: TableRequest, stack: ExitStack) -> Table:
    """Return the columns of `paths` that `request` specifies. They are readable until `stack` is closed."""
    file = text.open_binary(paths[0], stack)
    if file.peek(4).startswith(text.PARQUET_SIGNATURE):  # type: ignore[attr-defined]
        return parquet.read_parquet(paths, None if Path(paths[0]).is_file() else file, request)
    if len(paths) > 1:
        raise ValueError(
            f"{len(paths):,} files were given, but only Parquet files can be combined; {paths[0]} is not a Parquet file"
        )
    try:
        source = text.open_text(file, paths[0], request.sheet, request.requested_names, stack)
        return delimited.read_delimited(source, paths[0], request, stack)
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
        raise ValueError(f"{paths[0]} cannot be decompressed: {error}") from None
