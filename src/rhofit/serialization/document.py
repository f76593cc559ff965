"""The file that holds a saved fit: JSON, with a format version and a checksum."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rhofit.serialization.records import Record, Serializable
from rhofit.utils import limits
from rhofit.utils.atomic_write import replace_atomically
from rhofit.utils.progress import show_progress
from rhofit.utils.version import __version__
lazy from rhofit.serialization.format1 import migrate_format_1

FORMAT_VERSION = 2


def write_document(result: Serializable, path: str | os.PathLike[str]) -> None:
    """Write the record of `result` to `path`, atomically."""
    with show_progress(None, "Saving the fit"):
        record = result.encode_record()
    header = {
        "format": "rhofit",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "sha256": compute_checksum(record),
    }
    text = json.dumps({**header, "fit": record}, separators=(",", ":"), allow_nan=False)
    limits.validate_limit("bytes in a saved fit", len(text))
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="ascii")


def read_document[T](path: str | os.PathLike[str], decode: Callable[[Record], T]) -> T:
    """Validate the file at `path`, migrate its record to the current format, and return `decode(record)`.

    An exception from `decode` that malformed data can cause is reported as a ValueError that calls the file damaged.
    """
    document = _parse_document(path)
    version = document.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}; upgrade rhofit, which reads up to {FORMAT_VERSION}"
        )
    try:
        record = document["fit"]
        if version not in range(1, FORMAT_VERSION + 1) or compute_checksum(record) != document["sha256"]:
            raise ValueError("its contents do not match its version and checksum")
        _check_nesting(record)
        if version == 1:
            record = migrate_format_1(record)
        if not isinstance(record, dict):
            raise ValueError(f"key 'fit' must hold dict; found {type(record).__name__}")
        return decode(record)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = (
            str(error)
            if isinstance(error, ValueError)
            else f"a key is missing or its value has the wrong type ({error!r})"
        )
        raise ValueError(f"{path} is damaged: {cause[:200]}") from None


def compute_checksum(record: Any) -> str:
    """Return the SHA-256 of the canonical JSON of `record`, which whitespace and the order of keys do not affect."""
    return hashlib.sha256(json.dumps(record, separators=(",", ":"), sort_keys=True).encode()).hexdigest()


def _parse_document(path: str | os.PathLike[str]) -> Record:
    with Path(path).open("rb") as file:
        limits.validate_limit("bytes in a saved fit", os.fstat(file.fileno()).st_size)
        data = file.read(limits.LIMITS["bytes in a saved fit"])
    try:
        document = json.loads(data)
    except RecursionError:
        raise ValueError(f"{path} is not a saved fit: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{path} is not a saved fit, or it is damaged: it is not valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != "rhofit":
        raise ValueError(f"{path} is not a saved fit; those are written by save() and --save")
    return document


def _check_nesting(value: Any, depth: int = 0) -> None:
    limits.validate_limit("levels of nesting in a saved fit", depth)
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    for child in [child for child in children if type(child) is dict or type(child) is list]:
        _check_nesting(child, depth + 1)
