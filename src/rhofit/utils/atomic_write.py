"""Atomic file writes: the target is either replaced completely or unchanged."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block raises no exception.

    An existing file keeps its permissions. An OSError is reported with `path`, not the temporary path.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        description = "a directory" if target.is_dir() else "not a regular file"
        raise ValueError(f"{path} is {description}; pass the path of a file to write")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".rhofit-") as temporary_directory:
            temporary_path = Path(temporary_directory, Path(path).name)
            yield temporary_path
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            os.replace(temporary_path, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
