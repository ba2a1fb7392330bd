"""One versioned state, of plain values and named arrays, for both pickle and checkpoints."""

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch

from streamvcl import methods
from streamvcl._drift import Moments, Watch
from streamvcl._engine import Progress
from streamvcl._evidence import Basis, Diagonal, Kronecker
from streamvcl._knowledge import Knowledge
from streamvcl._layout import Block
from streamvcl._posterior import Frame, Posterior
from streamvcl._replay import Memory, RecentChunks, Reservoir
from streamvcl._rows import Rows
from streamvcl._settings import Settings
from streamvcl._short_term import ShortTerm
from streamvcl._solver import PaperSolver, Solver

FORMAT = 1

# Every kind of value that a state may hold, under a tag that outlives any renaming.
_KINDS: dict[str, Any] = {
    "basis": Basis,
    "block": Block,
    "diagonal": Diagonal,
    "frame": Frame,
    "knowledge": Knowledge,
    "kronecker": Kronecker,
    "memory": Memory,
    "moments": Moments,
    "paper-solver": PaperSolver,
    "posterior": Posterior,
    "progress": Progress,
    "recent-chunks": RecentChunks,
    "reservoir": Reservoir,
    "rows": Rows,
    "settings": Settings,
    "short-term": ShortTerm,
    "solver": Solver,
    "watch": Watch,
    **methods._BY_NAME,
}
_TAGS = {kind: tag for tag, kind in _KINDS.items()}

State = dict[str, Any]  # "format", "tree" (plain values) and "arrays" (which the tree points into)


def to_state(parts: dict[str, Any]) -> State:
    arrays: dict[str, np.ndarray] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            kind, name = "array", str(len(arrays))
            if isinstance(value, torch.Tensor):
                kind, value = "tensor", value.detach().cpu()
            arrays[name] = np.asarray(value, order="C")
            return {"kind": kind, "name": name}
        if type(value) in _TAGS:
            return {"kind": _TAGS[type(value)], "fields": plain_fields(_fields(value))}
        if isinstance(value, dict):
            return {"kind": "dict", "fields": plain_fields(value)}
        if isinstance(value, list | tuple):
            return {
                "kind": "list" if isinstance(value, list) else "tuple",
                "items": [*map(plain, value)],
            }
        return value

    def plain_fields(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: plain(value) for name, value in fields.items()}

    return {"format": FORMAT, "tree": plain(parts), "arrays": arrays}


def from_state(state: State) -> dict[str, Any]:
    if state["format"] > FORMAT:
        raise ValueError(
            f"the model was saved in format {state['format']} by a newer streamvcl, and this one "
            f"reads up to format {FORMAT}: upgrade streamvcl"
        )

    def rich(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        if kind == "array":
            return state["arrays"][node["name"]].copy()
        if kind == "tensor":
            return torch.tensor(state["arrays"][node["name"]], device="cpu")
        if kind in ("list", "tuple"):
            return (list if kind == "list" else tuple)(map(rich, node["items"]))
        fields = {name: rich(value) for name, value in node["fields"].items()}
        return fields if kind == "dict" else _KINDS[kind](**fields)

    with torch.inference_mode(False):
        return rich(state["tree"])


def write(state: State, path: str | os.PathLike[str]) -> None:
    tree = json.dumps(state["tree"], default=_plain_scalar)
    metadata = {"streamvcl_format": str(state["format"]), "tree": tree}
    write_atomically(safetensors.numpy.save(state["arrays"], metadata), path)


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


def read(path: str | os.PathLike[str]) -> State:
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


def _fields(value: Any) -> dict[str, Any]:
    names = getattr(value, "_fields", None) or getattr(value, "__dataclass_fields__", None)
    return {name: getattr(value, name) for name in names} if names else dict(value)


def _plain_scalar(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise TypeError(
        f"a checkpoint holds labels and feature names that are numbers, strings or tuples of "
        f"them, not {value!r}: use pickle for other types"
    )
