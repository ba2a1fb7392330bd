"""A document as one safetensors file: its arrays are the entries, and its tree is metadata.

The metadata also has the SHA-256 of the whole file, as it is with zeros in place of that digest.
"""

import hashlib
import json
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from streamvcl._shared.atomic import FilePath, write_atomically
from streamvcl._shared.config import Extensible
from streamvcl._storage import own_methods
from streamvcl._storage.tree import Document

LONGEST_HEADER = 100_000_000  # as in safetensors
PRIVATE = 0o600  # it holds users' rows
UNSIGNED = "0" * 64
FORMAT_1_KEYS = {"streamvcl_format", "tree"}


def write(document: Document, path: FilePath) -> None:
    tree = json.dumps(document["tree"], default=_as_json)
    metadata = {"streamvcl_format": str(document["format"]), "tree": tree, "sha256": UNSIGNED}
    content = safetensors.numpy.save(document["arrays"], metadata)
    content = content.replace(_entry(UNSIGNED), _entry(hashlib.sha256(content).hexdigest()), 1)
    write_atomically(path, lambda file: file.write(content), PRIVATE)


def read(path: FilePath) -> Document:
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder, and a checkpoint is one file")
    with open(path, "rb") as file:  # once, since a save may replace it meanwhile
        metadata = _metadata(file, path)
        file.seek(0)
        content = file.read()
    digest = str(metadata.get("sha256"))
    unsigned = content.replace(_entry(digest), _entry(UNSIGNED), 1)
    if metadata.keys() != FORMAT_1_KEYS and hashlib.sha256(unsigned).hexdigest() != digest:
        raise ValueError(f"{path} is damaged or is truncated: its checksum does not match")
    try:
        return {
            "format": int(metadata["streamvcl_format"]),
            "tree": json.loads(metadata["tree"]),
            "arrays": safetensors.numpy.load(content),
        }
    except (safetensors.SafetensorError, ValueError, KeyError) as error:
        raise ValueError(f"{path} is damaged or is truncated: {error}") from None


def _metadata(file: BinaryIO, path: FilePath) -> dict[str, Any]:
    """From the header, so that a large file of another kind is refused at once."""
    length = int.from_bytes(file.read(8), "little")
    try:
        metadata = dict(json.loads(file.read(length * (length <= LONGEST_HEADER)))["__metadata__"])
    except (ValueError, TypeError, KeyError):
        metadata = {}
    if not metadata.keys() & {"streamvcl_format", "sha256"}:
        raise ValueError(f"{path} is damaged, is truncated, or is not a streamvcl checkpoint")
    return metadata


def _entry(digest: str) -> bytes:
    """Quotes within the tree are escaped, so nothing there looks like this."""
    return f'"sha256":"{digest}"'.encode(errors="replace")


def _as_json(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, Extensible):
        return own_methods.describe(value)
    raise TypeError(
        f"a checkpoint holds labels and feature names that are numbers, strings or tuples of "
        f"them, not {value!r}: use pickle for other types"
    )
