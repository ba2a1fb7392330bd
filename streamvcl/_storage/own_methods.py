"""A user's own method in a checkpoint: the name of its class, and its fields.

Loading imports nothing and runs nothing from the file. It looks among the classes already defined.
"""

from collections.abc import Iterator
from typing import Any

from streamvcl import methods
from streamvcl.methods import Method

KIND = "own-method"


def describe(method: Method) -> dict[str, Any]:
    kind = type(method)
    try:
        fields = method.model_dump_json(round_trip=True, by_alias=True)
        is_whole = kind.model_validate_json(fields) == method
    except ValueError:
        is_whole = False
    if not is_whole:
        raise TypeError(f"the fields of {method!r} do not come back from JSON: use pickle")
    return {"kind": KIND, "module": kind.__module__, "class": kind.__qualname__, "json": fields}


def rebuild(node: dict[str, Any]) -> Method:
    """Another module's class of that name will do, since a script is `__main__` only when run."""
    by_module = {
        kind.__module__: kind  # a later definition replaces an earlier one, as in a notebook
        for kind in _subclasses(Method)
        if kind.__qualname__ == node["class"] and kind.__module__ != methods.__name__
    }
    found = [by_module[node["module"]]] if node["module"] in by_module else [*by_module.values()]
    if len(found) != 1:
        others = f" It could be that of {' or '.join(by_module)}." if found else ""
        raise ValueError(
            f"the model was saved with the method {node['module']}.{node['class']}: define or "
            f"import that class before loading.{others}"
        )
    return found[0].model_validate_json(node["json"])


def _subclasses(kind: type[Method]) -> Iterator[type[Method]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
