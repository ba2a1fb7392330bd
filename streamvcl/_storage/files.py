"""A document as one safetensors file: its arrays are the entries, and its tree is metadata."""

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from streamvcl._storage import own_methods
from streamvcl._storage.tree import Document
from streamvcl.methods import Method


def write(document: Document, path: str | os.PathLike[str]) -> None:
    tree = json.dumps(document["tree"], default=_as_json)
    metadata = {"streamvcl_format": str(document["format"]), "tree": tree}
    write_atomically(safetensors.numpy.save(document["arrays"], metadata), path)


def write_atomically(content: bytes, path: str | os.PathLike[str]) -> None:
    """Write beside the file and then rename, so that a crash leaves the old one whole."""
    path = Path(path).resolve()
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "wb") as file:
            if path.exists():  # it holds users' rows, and may have been made private
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Document:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if "streamvcl_format" not in metadata:
                raise ValueError(f"{path} holds safetensors, but not a streamvcl checkpoint")
            return {
                "format": int(metadata["streamvcl_format"]),
                "tree": json.loads(metadata.get("tree", "null")),
                "arrays": {name: file.get_tensor(name) for name in file.offset_keys()},
            }
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is truncated, or is not a streamvcl checkpoint: {error}"
        ) from None


def _as_json(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, Method):
        return own_methods.describe(value)
    raise TypeError(
        f"a checkpoint holds labels and feature names that are numbers, strings or tuples of "
        f"them, not {value!r}: use pickle for other types"
    )
