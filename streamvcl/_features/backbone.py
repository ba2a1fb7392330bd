"""A frozen module in front of the model: images, tokens or texts in, a table of features out."""

import hashlib
import numbers
import pickle
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Self

import narwhals as nw
import numpy as np
import torch
from torch import Tensor, nn

from streamvcl._features import digests, tables
from streamvcl._features.cells import is_missing
from streamvcl._features.columns import Columns
from streamvcl._features.tables import Table
from streamvcl._features.words import NORM
from streamvcl._shared.copies import packed, private_copy
from streamvcl._shared.devices import (
    Embedding,
    checking_ids,
    making_tensors_on,
    remedy_on,
    without_autocast,
)
from streamvcl._shared.matrices import dense

BATCH = 32
MOST_REMEMBERED = 4096  # rows of the last prediction, which are often the next to be learned

Batch = np.ndarray | list[Any]
Arguments = dict[str, Batch]  # one is passed by position, and several by name


class FrozenModule:
    """A private copy, in evaluation mode."""

    def __init__(self, module: nn.Module, device_for: Callable[[int], torch.device]) -> None:
        tensors = [t for t in module.state_dict().values() if isinstance(t, Tensor)]
        if any(map(nn.parameter.is_lazy, tensors)):
            raise ValueError("backbone has lazy parameters: call it once on a batch first")
        self.digest = digests.of_weights(module)
        self.device = device_for(sum(t.numel() for t in tensors))
        self.module = private_copy(module, self.device).eval()
        self.dtype = next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)
        self.reads_ids = any(isinstance(m, Embedding) for m in module.modules())
        self._lock = threading.RLock()  # a tokenizer serves one thread at a time
        self._remembered: dict[bytes, np.ndarray] = {}

    def features(self, arguments: Arguments, count: int, to_learn: bool) -> list[np.ndarray]:
        """Of `count` rows, batch by batch."""
        with self._lock:
            parts, found, known = [], {}, self._remembered if to_learn else {}
            for start in range(0, count, BATCH):
                batch = {name: each[start : start + BATCH] for name, each in arguments.items()}
                key = hashlib.sha1(pickle.dumps(batch), usedforsecurity=False).digest()
                found[key] = known[key] if key in known else self._run(batch)
                parts.append(found[key])
            self._remembered = {} if to_learn or count > MOST_REMEMBERED else found
        return parts

    @cached_property
    def takes_texts(self) -> bool:
        with self._lock, suppress(Exception):  # a user's code may raise anything
            return bool(self._run({"": ["a text"]}).size)
        return False

    def packed(self) -> nn.Module:
        """A copy to pickle. During a pass, the module holds our hooks and may change itself."""
        with self._lock:
            return packed(self.module)

    def _run(self, arguments: Arguments) -> np.ndarray:
        given = {name: self._placed(batch) for name, batch in arguments.items()}
        first = next(iter(given.values()))
        try:
            with (
                torch.inference_mode(),
                without_autocast(),
                making_tensors_on(self.device),
                checking_ids(self.module),
            ):
                call: Any = self.module
                if (
                    isinstance(first, list)
                    and hasattr(call, "tokenizer")
                    and hasattr(call, "encode")
                ):
                    call = partial(call.encode, convert_to_tensor=True)  # a SentenceTransformer
                output = call(first) if len(given) == 1 else call(**given)
        except (RuntimeError, ValueError, TypeError, IndexError, AttributeError) as error:
            rows = f"type {type(first[0]).__name__}, unless they are tokenized or made tensors"
            if isinstance(first, Tensor):
                rows = f"shape {tuple(first.shape[1:])} and {first.dtype}"
            rows += remedy_on(self.device)
            raise ValueError(f"backbone cannot read rows of {rows}: {error}") from error
        features = _pooled(output, given.get("attention_mask"))
        if not isinstance(features, Tensor) or features.shape[:1] != (len(first),):
            raise ValueError(
                f"backbone must return a tensor with features for each row, not this "
                f"{type(features).__name__}. From Hugging Face, load it with AutoModel"
            )
        if not features.isfinite().all():
            raise ValueError("backbone returned NaN or infinity: check the rows for them")
        return features.reshape(len(first), -1).float().cpu().numpy()

    def _placed(self, batch: Batch) -> Any:
        if isinstance(batch, list):
            return batch
        tensor = torch.tensor(np.ascontiguousarray(batch), device=self.device)
        is_whole = tensor.dtype == torch.uint8 or (self.reads_ids and batch.dtype.kind != "f")
        return tensor if is_whole else tensor.to(self.dtype)


class Backbone:
    """`is_settled` says whether rows have been learned, and so have fixed the inputs' names."""

    def __init__(
        self,
        frozen: FrozenModule | None,
        digest: str | None = None,
        columns: Columns | None = None,
        is_for_texts: bool = False,
    ) -> None:
        if frozen is None:
            raise ValueError("the model was built on a backbone: pass it again as backbone")
        if digest not in (None, frozen.digest) and digest != digests.of_format_2(frozen.module):
            raise ValueError(
                "backbone has other weights than the one that the model was saved with. Layers "
                "that a pretrained file lacks, such as a pooler, are drawn anew at each load"
            )
        self.frozen, self.digest, self.columns = frozen, frozen.digest, columns
        self.is_for_texts = is_for_texts  # of a table, whose other columns pass it by

    def embedded(self, texts: list[str], to_learn: bool) -> np.ndarray:
        """All at one length, so that an encoder's scale does not weigh against other columns."""
        parts = self.frozen.features({"": texts}, len(texts), to_learn)
        features = np.concatenate(parts) if parts else np.zeros((0, 0), np.float32)
        return features * (NORM / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-30))

    def suits_texts_of(self, X: Any) -> bool:
        """Whether these first rows are a table that it cannot read whole, beyond one text."""
        are_dicts = isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)
        if not (_are_numbers([*X[0].values()]) if are_dicts else tables.as_frame(X) is not None):
            return False
        if (table := tables.read_rows(X)).odd:
            return len(table.names) > 1
        return self.frozen.takes_texts

    def is_row(self, X: Any) -> bool:
        """A text, or a dict of numbers, of texts or of one text's tokens."""
        if not isinstance(X, Mapping):
            return isinstance(X, str)
        arrays = [tables.as_array(value[:1]) for value in X.values() if _is_array(value)]
        return all(isinstance(item, numbers.Integral) for array in arrays for item in array)

    def include(self, other: Self, is_settled: bool) -> None:
        if is_settled and self.is_for_texts != other.is_for_texts:
            raise ValueError("one's backbone reads whole rows, and another's a table's texts")
        ours, self.is_for_texts = self.columns if is_settled else None, other.is_for_texts
        if ours and other.columns and ours.names != other.columns.names:
            raise ValueError("their backbones were given columns of different names")
        self.columns = ours or other.columns

    def read(self, X: Any, is_settled: bool, to_learn: bool) -> Table:
        if not is_settled:
            self.columns = None
        arguments = self._arguments(X, is_settled)
        lengths = {*map(len, arguments.values())}
        if len(lengths) != 1:
            raise ValueError(f"the parts of X differ in length: {sorted(lengths)}")
        parts = self.frozen.features(arguments, lengths.pop(), to_learn)
        return tables.read_rows(np.concatenate(parts) if parts else [])

    def _arguments(self, X: Any, is_settled: bool) -> Arguments:
        if isinstance(X, Mapping):
            return {name: _batch(rows) for name, rows in X.items()}
        if (frame := tables.as_frame(X)) is not None:
            if frame.schema.dtypes() == [nw.String]:
                return {"": next(frame.iter_columns()).to_list()}
        elif not (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
            return {"": _batch(X)}
        elif not _are_numbers([*X[0].values()]):
            return {name: _batch([_unbatched(name, x[name]) for x in X]) for name in X[0]}
        return {"": self._in_order(tables.read_rows(X), is_settled)}

    def _in_order(self, table: Table, is_settled: bool) -> np.ndarray:
        """Named numbers, as a `network` of the user's gets them."""
        if (columns := self.columns) is None:
            columns = Columns()
            columns.add(columns.changes(table, is_fixed=True), None)
            self.columns = None if is_settled else columns
        table = tables.only_numbers(table, columns)
        return np.nan_to_num(dense(columns.to_predict(table, is_fixed=True)))


def _is_array(value: Any) -> bool:
    return isinstance(value, list) or bool(getattr(value, "ndim", 0))


def _are_numbers(values: list[Any]) -> bool:
    """Of a row's dict. One value may be a text or any object; several may be a CSV's strings."""
    if len(values) == 1:
        return isinstance(values[0], numbers.Number | np.bool_) or is_missing(values[0])
    return not any(map(_is_array, values))


def _unbatched(name: str, value: Any) -> Any:
    """A tokenizer returns one text as a batch of one, and an image processor one image."""
    if name == "pixel_values" and len(value) == 1 and np.ndim(value[0]) == 3:
        return value[0]
    is_batch = isinstance(value, Tensor | np.ndarray) and value.ndim == 2 and len(value) == 1
    return value[0] if is_batch and tables.as_array(value).dtype.kind == "i" else value


def _batch(rows: Any) -> Batch:
    """Numbers as one array, and anything else, such as texts, as a list."""
    if nw.dependencies.is_into_series(rows):
        rows = nw.from_native(rows, series_only=True).to_list()
    if isinstance(rows, Tensor | np.ndarray) and rows.ndim:
        array = tables.as_array(rows)
        return array if array.dtype.kind in "biuf" else _batch(array.tolist())
    if not isinstance(rows, list | tuple):
        raise TypeError(
            "X must be a tensor, an array, a list, a series, a frame of numbers or a tokenizer's "
            f"output, with a row per example, not {type(rows).__name__}"
        )
    if not rows or not isinstance(rows[0], Tensor | np.ndarray | list):
        return list(rows)
    arrays = [tables.as_array(row) if isinstance(row, Tensor) else np.asarray(row) for row in rows]
    if len(shapes := {array.shape for array in arrays}) > 1:
        raise ValueError(f"the rows of X differ in shape: resize or pad them. {sorted(shapes)[:2]}")
    return np.stack(arrays) if arrays[0].dtype.kind in "biuf" else list(rows)


def _pooled(output: Any, mask: Tensor | None) -> Any:
    """A Hugging Face encoder's hidden states are averaged over its tokens, or over the image."""
    if (hidden := getattr(output, "last_hidden_state", None)) is None:
        return output
    if hidden.ndim == 4:
        return hidden.mean((2, 3))
    weights = torch.ones_like(hidden[..., :1]) if mask is None else mask[..., None].to(hidden)
    return (hidden * weights).sum(1) / weights.sum(1)
