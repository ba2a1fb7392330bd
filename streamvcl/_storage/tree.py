"""Objects to and from a document of plain values and arrays, for both pickle and checkpoints."""

import copy
from typing import Any, TypedDict

import numpy as np
import torch

from streamvcl._shared.config import Default
from streamvcl._shared.rows import Kind
from streamvcl._storage import own_methods
from streamvcl._storage.migrations import FORMAT, MIGRATIONS
from streamvcl._storage.records import RECORDS
from streamvcl.methods import Method


class Document(TypedDict):
    format: int
    tree: Any  # plain values, and dicts whose "kind" is a container, an array or a record
    arrays: dict[str, np.ndarray]  # which the tree points into


def to_document(sections: dict[str, Any]) -> Document:
    arrays: dict[str, np.ndarray] = {}
    kinds = {record.build: kind for kind, record in RECORDS.items()}

    def plain(value: Any) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            kind, name = "array", str(len(arrays))
            if isinstance(value, torch.Tensor):
                kind, value = "tensor", value.detach().cpu()
            arrays[name] = np.asarray(value, order="C")
            return {"kind": kind, "name": name}
        if kind := kinds.get(type(value), ""):
            left_out = value._defaults if isinstance(value, Method) else ()
            attributes = [(k, a) for k, a in RECORDS[kind].attributes.items() if a not in left_out]
            return {"kind": kind, "fields": {k: plain(getattr(value, a)) for k, a in attributes}}
        if isinstance(value, dict):
            return {"kind": "dict", "fields": {k: plain(item) for k, item in value.items()}}
        if isinstance(value, list | tuple):
            if type(value).__module__.startswith("streamvcl."):  # it would come back a bare tuple
                raise TypeError(f"{type(value).__name__} has no record")
            kind = "list" if isinstance(value, list) else "tuple"
            return {"kind": kind, "items": [*map(plain, value)]}
        if isinstance(value, Kind):
            return int(value)
        return float(value) if isinstance(value, Default) else value

    return {"format": FORMAT, "tree": plain(sections), "arrays": arrays}


def migrated(document: Document) -> Document:
    if document["format"] > FORMAT:
        raise ValueError(
            f"the model was saved in format {document['format']} by a newer streamvcl, and this "
            f"one reads up to format {FORMAT}: upgrade streamvcl"
        )
    tree, arrays = document["tree"], document["arrays"]
    for migrate in MIGRATIONS[document["format"] - 1 :]:
        tree, arrays = migrate(copy.deepcopy(tree), {**arrays})
    return {"format": FORMAT, "tree": tree, "arrays": arrays}


def read_section(document: Document, name: str, **given: Any) -> Any:
    """Rebuild one of the sections. `given` has what its records need and do not store."""

    def rich(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        if kind == "array":
            return document["arrays"][node["name"]].copy()
        if kind == "tensor":
            return torch.tensor(document["arrays"][node["name"]], device="cpu")
        if kind in ("list", "tuple"):
            return (list if kind == "list" else tuple)(map(rich, node["items"]))
        if kind == own_methods.KIND:
            return own_methods.rebuild(node)
        fields = {key: rich(value) for key, value in node["fields"].items()}
        if kind == "dict":
            return fields
        record = RECORDS[kind]
        stored = {record.attributes[key]: value for key, value in fields.items()}
        return record.build(**stored, **{key: given[key] for key in record.given})

    with torch.inference_mode(False):
        return rich(document["tree"]["fields"][name])
