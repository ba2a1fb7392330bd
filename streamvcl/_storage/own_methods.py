"""A user's own method or penalty in a checkpoint: the name of its class, and its fields.

Loading imports nothing and runs nothing from the file. It looks among the classes already defined.
"""

from typing import Any

from streamvcl._shared.config import DEFINED, Extensible

KIND = "own-method"


def describe(method: Extensible) -> dict[str, Any]:
    kind = type(method)
    try:
        fields = method.model_dump_json(round_trip=True, by_alias=True, exclude=method._defaults)
        twin = kind.model_validate_json(fields)
        if changed := [name for name, value in method if getattr(twin, name) != value]:
            raise ValueError(f"{', '.join(changed)} would change")
    except ValueError as error:
        raise TypeError(
            f"the fields of {method!r} do not come back from JSON, so use pickle: {error}"
        ) from None
    return {"kind": KIND, "module": kind.__module__, "class": kind.__qualname__, "json": fields}


def rebuild(node: dict[str, Any]) -> Extensible:
    home, name = node["module"], node["class"]
    defined = {
        module: kind
        for (module, qualname), kind in DEFINED.items()
        if qualname == name and not module.startswith("streamvcl.")
    }
    # A script is `__main__` when it is run, and has another name when it is imported.
    modules = [home] if home in defined else [m for m in defined if "__main__" in (m, home)]
    if len(modules) != 1:
        others = f" It could be that of {' or '.join(modules)}." if modules else ""
        raise ValueError(
            f"the model was saved with {home}.{name}: define or import that class "
            f"before loading.{others}"
        )
    return defined[modules[0]].model_validate_json(node["json"])
