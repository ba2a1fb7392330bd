"""An estimator to and from a document, for both pickle and checkpoints."""

import warnings
from functools import partial
from typing import Any

from torch import nn

from streamvcl._estimators import assembly
from streamvcl._estimators.settings import Settings
from streamvcl._storage import format_1
from streamvcl._storage.tree import Document, migrated, read_section, to_document
from streamvcl._stream.chunks import Pending
from streamvcl._stream.engine import Engine


def document(model: Any) -> Document:
    settings, reader = dict(model._checked_settings), model._reader
    arguments = {name: getattr(model, name) for name in model._ARGUMENTS}
    for passed_again in ("device", "backbone", "augment"):
        del arguments[passed_again], settings[passed_again]
    if module := reader.module:
        arguments["network"] = settings["network"] = None
    state, pending = model._engine.progress
    # These keys are part of the format, as the names in `records` are.
    return to_document(
        {
            "estimator": model._PROBLEM.estimator,
            "arguments": arguments,
            "settings": settings,
            "module": module and module.state(),
            "findings": module.spec if module and reader.has_rows else None,
            "is_augmented": model.augment is not None,
            "encoding": reader,
            "pending": pending.joined(),
            "progress": state,
            "notes": model._notes,
        }
    )


def estimator_of(stored: Document) -> str:
    name: str = read_section(migrated(stored), "estimator")
    return name


def restore(model: Any, stored: Document, network: nn.Module | None, **passed: Any) -> None:
    """Into a model that is not initialised. `passed` has the arguments that are not stored."""
    read, problem = partial(read_section, migrated(stored)), model._PROBLEM
    if (name := read("estimator")) != problem.estimator:
        raise ValueError(f"the model is a {name}: use {name}.load")
    weights = read("module")
    if weights is not None and not isinstance(network, nn.Module):
        raise ValueError("the model was built on a torch.nn.Module: pass one again as network")
    if weights is None and network is not None:
        raise ValueError("the model uses the built-in network, so network must not be passed")
    if read("is_augmented") and passed["augment"] is None:
        warnings.warn(
            "the model had augment, and will learn without it unless it is passed again",
            stacklevel=3,
        )
    passed |= {} if network is None else {"network": network}
    vars(model).update(read("arguments") | passed, _notes=read("notes"))
    model._checked_settings = settings = Settings.of(read("settings") | passed)
    module, frozen = assembly.module(problem, settings), assembly.frozen(settings)
    model._reader = reader = read("encoding", module=module, frozen=frozen)
    if module and stored["format"] == 1:
        format_1.restore_module(module, weights, reader.columns.row_shape)
    elif module:
        module.restore(weights, read("findings"))
    if frozen and not reader.backbone:
        raise ValueError("the model has no backbone, so backbone must not be passed")
    learner = assembly.learner(problem, settings, reader)
    state, pending = read("progress", runtime=learner.runtime), read("pending")
    if stored["format"] < 3 and (kept := getattr(state.snapshot, "held", None)):
        state = state._replace(extremes=state.extremes.plus(kept.x, learner.kinds))
    pending = Pending([pending] if pending else [])
    options = assembly.options(problem, settings)
    model._engine = Engine(options, learner, state.placed(learner), pending)
